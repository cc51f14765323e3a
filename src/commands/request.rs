//! What every command that sends a request shares.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use sumac_framework::app::Terms;
use sumac_host::{output::lost, remark, say};
use sumac_protocol::{
    encoding::Element,
    name::Name,
    receipt::Status,
    signature::{PublicKey, SecretKey},
};
use sumac_sdk::{Client, ClientError, Delivered, Options, Wallet};
use sumac_wire::ReceiptReport;

use super::{Connection, flags, read_key};
use crate::output;

/// The exit status of a request that ran and was refused.
const REFUSED: u8 = 3;

/// Says whether the request of a receipt was done, and in words what came of it. It makes no call, so
/// that nothing can fail between a payment and the showing of its receipt.
pub type Describe<'a> = &'a dyn Fn(&Client, &ReceiptReport) -> Result<(bool, String)>;

#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub struct TermsArguments {
    /// Your own name for the request. A request that is sent again under the same name runs only once
    #[arg(long)]
    pub reference: Option<Name>,
    /// Free text, which is signed with the request
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    memo: String,
    /// The request's nonce [default: the signer's next one, according to the service]
    #[arg(long)]
    pub nonce: Option<u64>,
    /// The last sequence number at which the request may run
    #[arg(long, value_name = "SEQ")]
    valid_until: Option<u64>,
}

impl TermsArguments {
    pub fn terms(&self) -> Terms {
        let (reference, memo) = (self.reference.clone(), self.memo.clone());
        Terms { nonce: self.nonce.unwrap_or(0), valid_until: self.valid_until, reference, memo }
    }

    /// The terms, for a call that chooses its own nonces.
    pub fn options(&self) -> Options {
        let mut options = Options::default().memo(&self.memo);
        options.reference = self.reference.as_ref().map(Name::to_string);
        options.valid_until = self.valid_until;
        options
    }

    /// Signs and sends `operation`: through the outbox, unless the user has chosen its nonce.
    pub fn run(
        &self,
        client: &Client,
        operation: &impl Serialize,
        key: &SecretKey,
    ) -> Result<Answer> {
        if self.nonce.is_some() {
            let request = client.sign(operation, self.terms(), key)?;
            return Ok(Answer::Sent(vec![client.submit(&request)?]));
        }
        let reference = self.reference.as_ref();
        answer(client.run_named(reference, |_| Ok(vec![(operation, self.terms(), key)])))
    }
}

/// Receipts that are still to be shown.
pub enum Answer {
    /// The receipts of requests whose nonces the user has chosen.
    Sent(Vec<ReceiptReport>),
    /// The receipts of requests that stay in the outbox until the receipts are shown.
    Delivered(Delivered),
}

/// The answer to a call through the outbox. If its outcome is unknown, the error says what to do.
pub fn answer(result: Result<Delivered, ClientError>) -> Result<Answer> {
    match result {
        Err(ClientError::OutcomeUnknown { requests, cause }) => {
            let reference = requests[0].reference.as_ref().map_or("", Name::as_str);
            let name =
                reference.strip_suffix("/0").filter(|_| requests.len() > 1).unwrap_or(reference);
            Err(anyhow!(
                "{cause}. The request may have run. Run the same command again, which cannot make \
                 it run twice. Its reference is {name}"
            ))
        }
        result => Ok(Answer::Delivered(result?)),
    }
}

/// The words for a fact on a receipt: `present`, or `past` if the receipt is an old one.
pub fn tense<'w>(report: &ReceiptReport, present: &'w str, past: &'w str) -> &'w str {
    if report.repeat { past } else { present }
}

/// How to sign and send one request.
#[derive(clap::Args)]
pub struct Sending {
    /// The signing key [default: the signer's key derived from the seed, or the admin's key]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The seed from which keys are derived [default: the one in the service's folder]
    #[arg(long, env = "SUMAC_SEED", value_name = "FILE")]
    seed: Option<PathBuf>,
    #[command(flatten)]
    pub showing: Showing,
    #[command(flatten)]
    pub terms: TermsArguments,
    #[command(flatten)]
    pub connection: Connection,
}

impl Sending {
    fn wallet(&self) -> Result<Wallet> {
        self.connection.wallet(self.seed.as_deref())
    }

    /// The public key `given`, or else that of the key which `derive` makes of the seed.
    pub fn owner(
        &self,
        given: Option<PublicKey>,
        derive: impl FnOnce(&Wallet) -> SecretKey,
    ) -> Result<PublicKey> {
        given.map_or_else(|| Ok(derive(&self.wallet()?).public()), Ok)
    }

    /// The key in `--key`, or else the admin's key.
    pub fn admin_key(&self) -> Result<SecretKey> {
        self.connection.admin_key(self.key.as_deref(), "--key")
    }

    /// The key in `--key`, or else the one that `derive` makes of the seed.
    pub fn key(&self, derive: impl FnOnce(&Wallet) -> SecretKey) -> Result<SecretKey> {
        self.key.as_deref().map_or_else(|| Ok(derive(&self.wallet()?)), read_key)
    }

    /// Signs and sends `operation`, and shows its receipt.
    pub fn send(
        &self,
        client: &Client,
        operation: &impl Serialize,
        key: &SecretKey,
        describe: Describe<'_>,
    ) -> Result<ExitCode> {
        let client = &client.reading_as(client.home_of(operation)?, key);
        self.showing.show(client, self.terms.run(client, operation, key)?, describe)
    }

    /// Sends `operation`, which gives the key `owner` to `whom`, and says whether it did.
    pub fn rotate(
        &self,
        client: &Client,
        (operation, key): (&impl Serialize, &SecretKey),
        (whom, owner): (&str, PublicKey),
    ) -> Result<ExitCode> {
        self.send(client, operation, key, &|client, report| {
            let has = tense(report, "now has", "got");
            Ok(match client.app.refusal(&report.outcome) {
                Some(reason) => (false, format!("refused: {reason}; {whom} keeps its key")),
                None => (true, format!("done; {whom} {has} the key {owner}")),
            })
        })
    }
}

/// When and how to show receipts.
#[derive(clap::Args)]
pub struct Showing {
    /// Wait until the receipt has this status
    #[arg(long, default_value = "executed", value_parser = flags::status())]
    wait: Status,
    /// Print the receipt and its evidence as JSON. For a group, print a list of receipts
    #[arg(long)]
    json: bool,
}

impl Showing {
    /// Shows the receipt of a request, or those of a group, and then waits for the status wanted.
    ///
    /// A command that fails here leaves its request in the outbox, so to run it again is a repeat.
    pub fn show(
        &self,
        client: &Client,
        answer: Answer,
        describe: Describe<'_>,
    ) -> Result<ExitCode> {
        let mut reports = match &answer {
            Answer::Sent(reports) | Answer::Delivered(Delivered { reports, .. }) => reports.clone(),
        };
        let (wanted, mut all_done) = (self.wait, true);
        for report in &reports {
            let (done, mut description) = describe(client, report)?;
            all_done &= done;
            if report.repeat {
                let end = description.find('\n').unwrap_or(description.len());
                description.insert_str(end, " (a repeat: it had run before, and nothing ran now)");
            }
            if !self.json {
                say!("{description}\n{}", summary(report));
            } else if report.status < wanted {
                remark!("{}", summary(report));
            }
        }

        let waited =
            reports.iter_mut().filter(|report| report.status < wanted).try_for_each(|report| {
                *report = wait(client, report, wanted)?;
                if !self.json {
                    say!("{}", summary(report));
                }
                anyhow::Ok(())
            });
        match &reports[..] {
            _ if !self.json => {}
            [report] => output::json(report),
            legs => output::json(&legs),
        }
        waited.with_context(|| format!("it has run, but is not known to be {wanted}"))?;
        if let (Answer::Delivered(delivered), None) = (answer, lost()) {
            delivered.acknowledge();
        }
        Ok(ExitCode::from(if all_done { 0 } else { REFUSED }))
    }
}

/// The receipt `held`, once it has the status `wanted`, however long that takes.
fn wait(client: &Client, held: &ReceiptReport, wanted: Status) -> Result<ReceiptReport> {
    let held = client.vouch(held.clone());
    if held.status >= wanted {
        return Ok(held);
    }
    let report = watch(client, held.receipt.id, wanted)?;
    ensure!(report.receipt.leaf == held.receipt.leaf, ClientError::WrongReceipt);
    Ok(ReceiptReport { repeat: held.repeat, ..report })
}

/// Waits for a receipt with the status `wanted`, and tells the user if proving is paused.
pub fn watch(client: &Client, id: Element, wanted: Status) -> Result<ReceiptReport> {
    Ok(client.receipt_watched(id, wanted, &mut || remark!("{}", output::PAUSED))?)
}

/// A receipt in one line.
pub fn summary(ReceiptReport { receipt, status, .. }: &ReceiptReport) -> String {
    format!("request {} is {status}: {}", receipt.seq, receipt.id)
}
