//! `evidence`: whether an operator has signed two things that cannot both be true.
//!
//! Only signatures matter here, so no key has to be pinned. A contradiction that is found stands
//! whoever supplied the files. What a takeover has undone is set aside before anything is compared.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use sumac_apps::{
    kv::{Kv, Kv1, Kv4},
    ledger::Ledger,
    payments::Payments,
};
use sumac_framework::app::{AnyApp, App, ReceiptReport, Registry};
use sumac_host::text::read_text;
use sumac_protocol::{
    F,
    encoding::{Element, Hash},
    operator::OperatorKey,
    receipt::{Receipt, ReceiptError},
    request::Message,
    trace::{Entry, Epoch, checkpoint::Checkpoint},
    verifier::{Authority, Trust},
};
use sumac_verdict::{Examined, Level, Source, Verdict, examine};

use crate::{arguments::Takeovers, receipt::read_report};

/// The arguments.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("signed").required(true).multiple(true))]
pub struct Arguments {
    /// A full trace, or a service's URL. For two files that contradict each other, its first line is enough
    trace: String,
    /// A receipt, as the API returned it or as `sumac receipt` wrote it
    #[arg(long, value_name = "FILE", group = "signed")]
    receipt: Vec<PathBuf>,
    /// A checkpoint
    #[arg(long, value_name = "FILE", group = "signed")]
    checkpoint: Vec<PathBuf>,
    #[command(flatten)]
    takeovers: Takeovers,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn weigh(arguments: &Arguments, registry: &Registry) -> Result<Verdict, Verdict> {
    let reports =
        arguments.receipt.iter().map(|path| read_report(path)).collect::<Result<Vec<_>, _>>()?;
    let notes = arguments.checkpoint.iter().map(|path| Ok(read_text(path)?));
    let mut notes = notes.collect::<Result<Vec<_>>>()?;
    let epochs = reports.iter().filter_map(|report| report.batch.as_ref()?.epoch.as_ref());
    notes.extend(epochs.map(|epoch| epoch.checkpoint.clone()));

    let (mut roots, mut leaves) = (Vec::new(), vec![None; reports.len()]);
    let input = Source(&arguments.trace).trace(0)?;
    let takeovers = arguments.takeovers.accept_takeover.clone();
    let trust = Trust { takeovers, ..Trust::operator_keys_unchecked() };
    let examined = examine(input, &trust, registry, None, &mut |standing, entry| {
        let log = &standing.bookmark.progress.log;
        roots.resize(log.size() as usize, log.root());
        if let Entry::Epoch(epoch) = entry {
            for (leaf, report) in leaves.iter_mut().zip(&reports) {
                *leaf = leaf.or(leaf_of(epoch, report.receipt.seq));
            }
        }
    })
    .context("the trace does not verify, so it shows nothing")?;

    let (receipts, checkpoints, findings) = Default::default();
    let Examined { authority, app, report, .. } = examined;
    let closed = report.progress.requests;
    let mut case = Case { authority: &authority, app, closed, receipts, checkpoints, findings };
    reports.iter().zip(leaves).try_for_each(|(report, leaf)| case.weigh_receipt(report, leaf))?;
    notes.iter().try_for_each(|note| case.weigh_checkpoint(note, &roots))?;
    Ok(case.conclude())
}

/// A receipt that counts in the trace's history.
struct Counted<'a> {
    receipt: &'a Receipt,
    key: OperatorKey,
    /// The home and the nonce that it has used, if its request shows that.
    spent: Option<(F, u64)>,
}

/// What has been found so far.
struct Case<'a> {
    authority: &'a Authority,
    app: &'static dyn AnyApp,
    /// The last request of the trace's last epoch.
    closed: u64,
    /// The receipts and the checkpoints that have been weighed, and count in the trace's history.
    receipts: Vec<Counted<'a>>,
    checkpoints: Vec<(Checkpoint, OperatorKey)>,
    findings: Vec<Verdict>,
}

impl<'a> Case<'a> {
    /// Compares a receipt with the trace's `leaf` for its request, and with the earlier receipts.
    fn weigh_receipt(&mut self, report: &'a ReceiptReport, leaf: Option<Element>) -> Result<()> {
        let (authority, receipt, seq) = (self.authority, &report.receipt, report.receipt.seq);
        let under = |key: &OperatorKey| receipt.verify(authority.service, key).map(|()| *key);
        let key = authority.all_keys().map(under).fold(Err(ReceiptError::Signature), Result::or);
        let key = key.with_context(|| format!("request {seq}"))?;
        let is_undone = authority.has_undone(&key, seq);
        if is_undone || !authority.receipt_keys(seq).any(|counts| *counts == key) {
            self.disowned(&format!("the receipt for request {seq}"), &key, is_undone);
            return Ok(());
        }

        let message = report.request.message(self.app).ok();
        let message = message.filter(|message| message.id(authority.service) == receipt.id.0);
        if message.is_none() {
            let finding = format!("the receipt for request {seq} comes with another request");
            self.findings.push(Verdict::new(Level::Unreadable, finding));
        }
        let spent = message.filter(|message| !may_be_forced(self.app, report, message));
        let spent = spent.map(|message| (message.home, message.nonce));

        for other in self.receipts.iter().filter(|other| other.receipt.leaf != receipt.leaf) {
            let (who, other_seq) = (self.who(&other.key, &key), other.receipt.seq);
            if other_seq == seq {
                let finding = format!("{who} signed two receipts for request {seq}");
                self.findings.push(Verdict::invalid(finding));
            } else if let Some((home, nonce)) = spent.filter(|_| other.spent == spent) {
                self.findings.push(Verdict::invalid(format!(
                    "{who} signed receipts for requests {other_seq} and {seq}, which both use the \
                     nonce {nonce} of the home {}",
                    Element(home)
                )));
            }
        }
        let who = self.who(&key, &key);
        self.findings.push(match leaf {
            Some(leaf) if leaf == receipt.leaf => {
                Verdict::new(Level::Valid, format!("the trace has the receipt for request {seq}"))
            }
            Some(_) => Verdict::invalid(format!(
                "the trace has another request {seq} than {who} signed for"
            )),
            None if seq > self.closed => Verdict::incomplete(format!(
                "the trace has no leaf for request {seq}: that request's epoch is not closed yet, or \
                 the trace is old. Fetch the trace again once the receipt is final"
            )),
            None => Verdict::incomplete(format!(
                "the trace has no leaf for request {seq}, because the trace is compact"
            )),
        });
        self.receipts.push(Counted { receipt, key, spent });
        Ok(())
    }

    /// Compares a checkpoint with the trace's `roots`, and with the earlier checkpoints.
    fn weigh_checkpoint(&mut self, note: &str, roots: &[Hash]) -> Result<()> {
        let authority = self.authority;
        let under = |key: &OperatorKey| {
            Checkpoint::open(note, authority.service, key).map(|opened| (opened, *key))
        };
        let signed = authority.all_keys().map(under).reduce(Result::or);
        let (checkpoint, key) = signed.expect("there is a key").context("a checkpoint")?;
        let Checkpoint { size, root } = checkpoint;
        if authority.open(note).is_err() {
            let what = format!("a checkpoint of size {size}");
            self.disowned(&what, &key, authority.was_taken_over(&key));
            return Ok(());
        }

        let rival =
            self.checkpoints.iter().find(|(other, _)| other.size == size && other.root != root);
        if let Some((_, other_key)) = rival {
            let finding =
                format!("{} signed two checkpoints of size {size}", self.who(other_key, &key));
            self.findings.push(Verdict::invalid(finding));
        }
        let (who, what) = (self.who(&key, &key), format!("the checkpoint of size {size}"));
        self.findings.push(match size.checked_sub(1).and_then(|last| roots.get(last as usize)) {
            Some(found) if *found == root => {
                Verdict::new(Level::Valid, format!("the trace has {what}"))
            }
            Some(_) => Verdict::invalid(format!(
                "the trace has another history than {what} that {who} signed"
            )),
            None => Verdict::incomplete(format!("the trace ends before {what}")),
        });
        self.checkpoints.push((checkpoint, key));
        Ok(())
    }

    /// Who answers for what these two keys have signed. After a takeover there are several operators.
    fn who(&self, first: &OperatorKey, second: &OperatorKey) -> String {
        if !self.authority.all_keys().any(|key| self.authority.was_taken_over(key)) {
            "the operator".to_owned()
        } else if first == second {
            format!("the operator with the key {}", first.0)
        } else {
            format!("the keys {} and {}, of which one may be honest, have", first.0, second.0)
        }
    }

    /// Notes something that `key` signed past the point where it was replaced.
    fn disowned(&mut self, what: &str, key: &OperatorKey, is_undone: bool) {
        if is_undone {
            let finding =
                format!("{what} was undone by a takeover, which is no fault of its signer");
            return self.findings.push(Verdict::incomplete(finding));
        }
        // The key signed for its own end, and rotating a key erases no receipt.
        self.findings.push(Verdict::invalid(format!(
            "{what} is signed by a former key, past the point where it was replaced: {} has \
             rewritten its history, or that key was stolen",
            self.who(key, key)
        )));
    }

    fn conclude(&self) -> Verdict {
        let (level, service) =
            (Level::worst(&self.findings), Element::from(self.authority.service));
        let result = ["consistent", "contradiction", "unreadable", "undecided"][level as usize];
        let decisive = self.findings.iter().filter(|finding| finding.level == level);
        let reasons: Vec<_> = decisive.map(|finding| &*finding.message).collect();
        let message = format!("{}; service {service}", reasons.join("; "));
        let details = json!({ "service": service, "findings": reasons });
        Verdict { result, details, ..Verdict::new(level, message) }
    }
}

/// Whether a request has the form of a forced step, which uses no nonce. Its signature cannot tell,
/// because anyone can add one. The apps that are named here have no such steps.
fn may_be_forced(app: &dyn AnyApp, report: &ReceiptReport, message: &Message) -> bool {
    if [Ledger::NAME, Payments::NAME, Kv::NAME, Kv4::NAME, Kv1::NAME].contains(&app.name()) {
        return false;
    }
    let request = &report.request;
    message.nonce == report.receipt.seq && request.reference.is_none() && request.memo.is_empty()
}

/// The leaf of request `seq`, which the verifier has tied to a signed root.
fn leaf_of(epoch: &Epoch, seq: u64) -> Option<Element> {
    let batch = epoch.batches.iter().rfind(|batch| batch.statement.first <= seq)?;
    batch.leaves.as_ref()?.get((seq - batch.statement.first) as usize).copied()
}
