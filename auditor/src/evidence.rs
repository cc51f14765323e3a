//! `evidence`: whether the operator has signed two things that cannot both be true.
//!
//! Only signatures matter here, so no key has to be pinned. A contradiction that is found stands
//! whoever supplied the files.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use serde_json::json;
use sumac_circuits::app::Registry;
use sumac_protocol::{
    checkpoint::Checkpoint,
    encoding::Element,
    receipt::{Receipt, ReceiptError},
    trace::{Entry, Epoch},
    verifier::Trust,
};

use crate::{
    receipt::read_report,
    source::{self, Source, Takeovers, read_text},
    verdict::{Level, Verdict},
};

/// The arguments.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("signed").required(true).multiple(true))]
pub struct Arguments {
    /// A full trace, or a service's URL. For two checkpoints of one size, its first line is enough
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
    json: bool,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry) -> ExitCode {
    weigh(arguments, registry).unwrap_or_else(|verdict| verdict).print(arguments.json)
}

fn weigh(arguments: &Arguments, registry: &Registry) -> Result<Verdict, Verdict> {
    let reports =
        arguments.receipt.iter().map(|path| read_report(path)).collect::<Result<Vec<_>, _>>()?;
    let mut notes =
        arguments.checkpoint.iter().map(|path| read_text(path)).collect::<Result<Vec<_>, _>>()?;
    notes.extend(
        reports.iter().filter_map(|r| Some(r.batch.as_ref()?.epoch.as_ref()?.checkpoint.clone())),
    );

    let (mut authority, mut roots, mut leaves) = (None, Vec::new(), vec![None; reports.len()]);
    let input = Source(&arguments.trace).trace(0)?;
    let trust =
        Trust { takeovers: arguments.takeovers.accept_takeover.clone(), ..Trust::whatever() };
    source::follow(input, &trust, registry, None, &mut |verifier, entry, _| {
        roots.resize(verifier.progress().log.size() as usize, verifier.progress().log.root());
        match entry {
            Entry::Epoch(epoch) => {
                for (leaf, report) in leaves.iter_mut().zip(&reports) {
                    *leaf = leaf.or(leaf_of(epoch, report.receipt.seq));
                }
            }
            _ => authority = Some(verifier.authority().clone()),
        }
    })
    .context("the trace does not verify, so it shows nothing")?;
    let authority = authority.expect("genesis was accepted");

    let mut findings = Vec::new();
    for (index, (report, leaf)) in reports.iter().zip(leaves).enumerate() {
        let Receipt { seq, leaf: signed, .. } = report.receipt;
        let verify = |key| report.receipt.verify(authority.service, key);
        let under_any =
            authority.all_keys().map(verify).fold(Err(ReceiptError::Signature), Result::or);
        under_any.with_context(|| format!("request {seq}"))?;
        if !authority.receipt_keys(seq).any(|key| verify(key).is_ok()) {
            let signer = authority.all_keys().find(|key| verify(key).is_ok());
            let undone = signer.is_some_and(|key| authority.was_taken_over(key));
            findings.push(disowned(&format!("the receipt for request {seq}"), undone));
            continue;
        }
        let twice = reports[..index]
            .iter()
            .any(|other| other.receipt.seq == seq && other.receipt.leaf != signed);
        findings.push(match leaf {
            _ if twice => {
                (Level::Invalid, format!("the operator signed two receipts for request {seq}"))
            }
            Some(leaf) if leaf == signed => {
                (Level::Valid, format!("the trace has the receipt for request {seq}"))
            }
            Some(_) => (
                Level::Invalid,
                format!("the trace has another request {seq} than the operator signed for"),
            ),
            None => (
                Level::Incomplete,
                format!("the trace has no leaf for request {seq}: it is compact, or ends before"),
            ),
        });
    }

    let mut checkpoints = Vec::new();
    for note in &notes {
        let under_any = authority
            .all_keys()
            .find_map(|key| Some((key, Checkpoint::open(note, authority.service, key).ok()?)));
        match (authority.open(note), under_any) {
            (Err(_), Some((key, Checkpoint { size, .. }))) => {
                let what = format!("a checkpoint of size {size}");
                findings.push(disowned(&what, authority.was_taken_over(key)));
            }
            (opened, _) => checkpoints.push(opened.context("a checkpoint")?),
        }
    }
    for (index, &Checkpoint { size, root }) in checkpoints.iter().enumerate() {
        let twice =
            checkpoints[..index].iter().any(|other| other.size == size && other.root != root);
        findings.push(match size.checked_sub(1).and_then(|last| roots.get(last as usize)) {
            _ if twice => {
                (Level::Invalid, format!("the operator signed two checkpoints of size {size}"))
            }
            Some(found) if *found == root => {
                (Level::Valid, format!("the trace has the checkpoint of size {size}"))
            }
            Some(_) => (
                Level::Invalid,
                format!("the trace has another history than the checkpoint of size {size}"),
            ),
            None => {
                (Level::Incomplete, format!("the trace ends before the checkpoint of size {size}"))
            }
        });
    }
    Ok(conclude(&findings, Element(authority.service)))
}

/// A key that signed for its own end has signed something later too. Rotating a key erases no receipt.
fn disowned(what: &str, taken_over: bool) -> (Level, String) {
    if taken_over {
        let finding = format!("{what} was undone by a takeover, which is no fault of its signer");
        return (Level::Incomplete, finding);
    }
    let cause = "the operator has rewritten its history, or that key was stolen";
    (
        Level::Invalid,
        format!("{what} is signed by a former key, past the point where it was replaced: {cause}"),
    )
}

/// The leaf of request `seq`, which the verifier has tied to a signed root.
fn leaf_of(epoch: &Epoch, seq: u64) -> Option<Element> {
    let batch = epoch.batches.iter().rfind(|batch| batch.statement.first <= seq)?;
    batch.leaves.as_ref()?.get((seq - batch.statement.first) as usize).copied()
}

fn conclude(findings: &[(Level, String)], service: Element) -> Verdict {
    let any = |level| findings.iter().any(|finding| finding.0 == level);
    let (level, result) = match (any(Level::Invalid), any(Level::Incomplete)) {
        (true, _) => (Level::Invalid, "contradiction"),
        (false, true) => (Level::Incomplete, "undecided"),
        (false, false) => (Level::Valid, "consistent"),
    };
    let reasons: Vec<_> =
        findings.iter().filter(|finding| finding.0 == level).map(|finding| &*finding.1).collect();
    let message = format!("{}; service {service}", reasons.join("; "));
    Verdict { level, result, message, details: json!({ "service": service, "findings": reasons }) }
}
