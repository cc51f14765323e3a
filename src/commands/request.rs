//! `keygen` and `sign`, and what every command that sends a request shares.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use sumac_auditor::setup::find_app;
use sumac_framework::app::{Registry, Terms};
use sumac_host::{output::lost, remark, say, secret::Secret, text};
use sumac_protocol::{name::Name, receipt::Status, signature::SecretKey};
use sumac_sdk::{self, Client, ClientError, Delivered, Options, Wallet};
use sumac_wire::ReceiptReport;

use super::connection::{Connection, read_key};
use crate::output;

/// The exit status of a request that ran and was refused.
const REFUSED: u8 = 3;

#[derive(clap::Args)]
pub struct Keygen {
    /// The file to write. It must not exist
    file: PathBuf,
    /// Write nothing, and print the public key of the file that is there
    #[arg(long)]
    show: bool,
}

pub fn keygen(Keygen { file, show }: &Keygen) -> Result<()> {
    if !show {
        make_key(file)?;
    }
    say!("{}", read_key(file)?.public());
    Ok(())
}

/// Writes a new secret to a file that does not exist.
pub fn make_key(file: &Path) -> Result<()> {
    require_key_file(file)?;
    Secret::random().write(file).with_context(|| file.display().to_string())
}

/// Fails if `file` stands for standard output, where a secret could end up in a log.
pub fn require_key_file(file: &Path) -> Result<()> {
    let is_output = sumac_host::output::is_stdout(file) || file == "/dev/stdout";
    ensure!(!is_output, "a secret key is kept only in a file: name one");
    Ok(())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub struct TermsArguments {
    /// Your own name for the request. Sent again with it, the request runs only once
    #[arg(long)]
    reference: Option<Name>,
    /// Free text, which is signed too
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    memo: String,
    /// The nonce [default: the next one, which the service is asked for]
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

    /// The same terms, for a call that chooses its own nonces.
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
            return Ok(Answer::Sent(vec![client.submit(&client.sign(
                operation,
                self.terms(),
                key,
            )?)?]));
        }
        answer(
            client.run_named(self.reference.as_ref(), |_| Ok(vec![(operation, self.terms(), key)])),
        )
    }
}

/// Receipts that are still to be shown.
pub enum Answer {
    /// Of requests whose nonces the user has chosen.
    Sent(Vec<ReceiptReport>),
    /// Of requests that stay in the outbox until then.
    Delivered(Delivered),
}

/// The answer to a call through the outbox. If its outcome is unknown, the error says the way on.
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

/// An operation's JSON: `argument` itself, or standard input if that is `-`.
pub fn operation_json(argument: &str) -> Result<String> {
    if argument != "-" {
        return Ok(argument.to_owned());
    }
    text::read("-".as_ref(), 1).context("standard input")
}

/// The words for a fact on a receipt: `present`, or `past` if the receipt is an old one.
pub fn tense<'w>(report: &ReceiptReport, present: &'w str, past: &'w str) -> &'w str {
    if report.repeat { past } else { present }
}

#[derive(clap::Args)]
pub struct Sign {
    /// The operation as JSON, or `-` for standard input
    operation: String,
    /// The signing key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The service's app. With this, --service and --nonce, the service is not called
    #[arg(long, requires_all = ["service", "nonce"])]
    app: Option<String>,
    #[command(flatten)]
    terms: TermsArguments,
    #[command(flatten)]
    connection: Connection,
}

pub fn sign(
    Sign { operation, key, app, terms, connection }: &Sign,
    registry: &Registry,
) -> Result<()> {
    let (json, key) = (operation_json(operation)?, read_key(key)?);
    let request = if let (Some(app), Some(service)) = (app, connection.service) {
        sumac_sdk::sign(find_app(registry, app)?, service, &json, terms.terms(), &key)?
    } else {
        let client = connection.client(registry)?;
        let sign = match terms {
            TermsArguments { nonce: Some(_), .. } => Client::sign,
            // The outbox gives a reference the same nonce each time.
            TermsArguments { reference: Some(_), .. } => Client::prepare,
            _ => Client::sign_next,
        };
        sign(&client, &client.app.parse(&json)?.to_json(), terms.terms(), &key)?
    };
    say!("{}", serde_json::to_string(&request)?);
    Ok(())
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Wait {
    Executed,
    Proven,
    Final,
}

impl From<Wait> for Status {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Executed => Self::Executed,
            Wait::Proven => Self::Proven,
            Wait::Final => Self::Final,
        }
    }
}

/// How to sign and send one request.
#[derive(clap::Args)]
pub struct Sending {
    /// The signing key [default: the seed's key for the signer, or the admin's key]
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
    pub fn wallet(&self) -> Result<Wallet> {
        self.connection.wallet(self.seed.as_deref())
    }

    pub fn reference(&self) -> Option<&Name> {
        self.terms.reference.as_ref()
    }

    /// The key given; or else what `derive` makes of the seed; or else the admin's.
    pub fn key(&self, derive: Option<impl FnOnce(&Wallet) -> SecretKey>) -> Result<SecretKey> {
        match (&self.key, derive) {
            (None, Some(derive)) => Ok(derive(&self.wallet()?)),
            (key, _) => self.connection.admin_key(key.as_deref(), "--key"),
        }
    }

    /// Sends `operation`. `describe` says whether it was done, and what came of it.
    pub fn send(
        &self,
        client: &Client,
        operation: &impl Serialize,
        key: &SecretKey,
        describe: impl Fn(&ReceiptReport) -> Result<(bool, String)>,
    ) -> Result<ExitCode> {
        let client = &client.reading_as(client.home_of(operation)?, key);
        self.showing.show(client, self.terms.run(client, operation, key)?, describe)
    }
}

/// When and how to show receipts.
#[derive(clap::Args)]
pub struct Showing {
    /// Wait until the receipt has this status
    #[arg(long, default_value = "executed")]
    wait: Wait,
    /// Print the receipt and its evidence as JSON, or for a group a list of them
    #[arg(long)]
    json: bool,
}

impl Showing {
    /// Shows the receipt of a request, or those of a group, and then waits for the status wanted.
    /// `describe` makes no call, so that nothing can fail between a payment and its receipt.
    ///
    /// A command that fails here leaves its request in the outbox, so to run it again is a repeat.
    pub fn show(
        &self,
        client: &Client,
        answer: Answer,
        describe: impl Fn(&ReceiptReport) -> Result<(bool, String)>,
    ) -> Result<ExitCode> {
        let mut reports = match &answer {
            Answer::Sent(reports) | Answer::Delivered(Delivered { reports, .. }) => reports.clone(),
        };
        let (wanted, mut all_done) = (Status::from(self.wait), true);
        for report in &reports {
            let (done, mut description) = describe(report)?;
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
                *report = super::receipt::wait(client, report, wanted)?;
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

/// A receipt in one line.
pub fn summary(ReceiptReport { receipt, status, .. }: &ReceiptReport) -> String {
    format!("request {} is {status}: {}", receipt.seq, receipt.id)
}
