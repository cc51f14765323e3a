//! `verify-receipt`: an exported receipt, checked offline. It shows nothing that it has not checked.

mod file;
mod origin;
mod wording;

use std::{
    cell::Cell,
    io::{self, BufRead, Read},
    path::PathBuf,
};

use serde_json::{Value, json};
use sumac_apps::payments::Network;
use sumac_framework::app::{AnyApp, ReceiptReport, Registry};
use sumac_protocol::{
    receipt::Status,
    signature::PublicKey,
    trace::{Entry, EpochStatement, checkpoint::Checkpoint, upgrade::Upgrade},
    verifier::{Authority, Bookmark, Check, Rejection, Trust},
};
use sumac_verdict::{
    Examined, Level, ReadQueue, Source, Verdict, epoch_of, examine, network, tame,
};

use self::file::Header;
use crate::arguments::{Chain, TrustArguments, trust_for};

pub(crate) use self::file::read_report;
pub use self::{file::write, origin::asset_of};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// A file from `sumac receipt --export`
    file: PathBuf,
    #[command(flatten)]
    trust: TrustArguments,
    /// Count it as invalid unless this key has signed the request
    #[arg(long, value_name = "KEY")]
    signer: Option<PublicKey>,
    /// The trace or the URL of another bank, whose notes the receipt's bank has taken
    #[arg(long, value_name = "TRACE")]
    with: Vec<String>,
    #[command(flatten)]
    chain: Chain,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn verify(
    arguments: &Arguments,
    registry: &Registry,
    read: Option<ReadQueue>,
) -> Result<Verdict, Verdict> {
    let (trusts, (header, mut trace)) =
        (arguments.trust.read_each()?, file::open(&arguments.file)?);
    let report = &header.report;
    let trust = &trust_for(&trusts, 1 + arguments.with.len(), report.receipt.service);
    let (mut examined, network, epochs) = read_history(&header, &mut trace, trust, registry)?;
    let app = examined.app;
    let is_final = |report: &ReceiptReport| epoch_of(report).is_some_and(|e| epochs.contains(e));

    let later = [&header.upgrades[..], &file::upgrades_in(trace)?].concat();
    examined.authority = signing_authority(&header, &examined, &later, trust)?;
    report.check(&examined.authority, app).map_err(Verdict::invalid)?;
    if let Some(key) = arguments.signer.filter(|key| report.request.signer != Some(*key)) {
        return Err(Verdict::invalid(format!("the request does not carry a signature by {key}")));
    }
    let asset = asset_of(app, report);
    let decimals = origin::decimals(&header.origin, asset.as_ref(), &examined);
    // Until the asset's creation is final too, its outcome is only the operator's word.
    let is_proved = !is_final(report) || header.origin.iter().all(is_final);
    let decimals = decimals.map_err(Verdict::invalid)?.filter(|_| is_proved);

    let mut left = match epoch_of(report) {
        Some(_) if is_final(report) => Vec::new(),
        Some(claimed) if claimed.number <= examined.report.progress.epochs => {
            let message = "the trace has another epoch than the receipt's: see `sumac evidence`";
            return Err(Verdict::invalid(message));
        }
        Some(_) => vec![Verdict::incomplete("the trace stops before the epoch of the request")],
        None => vec![Verdict::incomplete("it is not final, so its outcome is the operator's word")],
    };
    let mut grounds = arguments.chain.grounds(read);
    for trace in &arguments.with {
        let (service, _) = network::open(Source(trace).compact_trace(0)?, &mut Vec::new())?;
        grounds.banks.push((trace.clone(), trust_for(&trusts, 1 + arguments.with.len(), service)));
    }
    left.extend(grounds.left_to_check(&examined, trust, network, registry)?);

    let unverified = Status::best_unverified(examined.authority.keys.protocol());
    let status = if is_final(report) { Status::Final } else { report.status.min(unverified) };
    let signer = arguments.signer;
    Checked { report, app, status, decimals, has_asset: asset.is_some(), signer }.verdict(left)
}

/// Verifies the file's trace, but no further than the receipt's epoch, because nothing later undoes the
/// receipt. Also returns a bank's notes, and the epochs that both the header and the trace have.
fn read_history(
    header: &Header,
    trace: impl BufRead,
    trust: &Trust,
    registry: &Registry,
) -> Result<(Examined, Network, Vec<EpochStatement>), Verdict> {
    let last = epoch_of(&header.report).map_or(0, |epoch| epoch.number);
    let claimed: Vec<_> =
        header.origin.iter().chain([&header.report]).filter_map(epoch_of).collect();
    let (mut network, mut epochs, is_done) = (Network::default(), Vec::new(), Cell::new(false));
    let input = Until { input: trace, is_done: &is_done };
    let examined = examine(input, trust, registry, None, &mut |standing, entry| {
        network::note(&mut network, &standing.bookmark, entry);
        if let Entry::Epoch(epoch) = entry {
            epochs.extend(Some(epoch.statement()).filter(|found| claimed.contains(&found)));
        }
        is_done.set(standing.bookmark.progress.epochs == last);
    })?;
    Ok((examined, network, epochs))
}

/// The keys at the trace's end, carried through as many `later` upgrades as the receipts need.
///
/// Those upgrades prove no epoch here, so their proving keys do not have to be pinned.
fn signing_authority(
    header: &Header,
    examined: &Examined,
    later: &[Upgrade],
    trust: &Trust,
) -> Result<Authority, Verdict> {
    let Bookmark { genesis, upgrades, progress, .. } = &examined.standing.bookmark;
    let (mut authority, mut upgrades) = (examined.authority.clone(), upgrades.clone());
    let trust = Trust { takeovers: trust.takeovers.clone(), ..Trust::operator_keys_unchecked() };
    for upgrade in later {
        let mut reports = header.origin.iter().chain([&header.report]);
        if reports.all(|report| report.check(&authority, examined.app).is_ok()) {
            break;
        }
        upgrades.push(upgrade.clone());
        let reject = |fault| Rejection { epoch: progress.epochs + 1, check: Check::Entry, fault };
        authority = Authority::new(genesis, &upgrades, &trust).map_err(reject)?;
        // Without the new key's own signature, an operator could name the user as its successor.
        Checkpoint::open(&upgrade.checkpoint, authority.service, &authority.operator)
            .map_err(|error| reject(error.into()))?;
    }
    Ok(authority)
}

/// A report, and all that has been established about it.
struct Checked<'a> {
    report: &'a ReceiptReport,
    app: &'a dyn AnyApp,
    status: Status,
    decimals: Option<u8>,
    has_asset: bool,
    /// The key that the user expected, which has signed. No other is shown: a receipt does not bind
    /// its signer's key, so anyone can put their own signature on its request.
    signer: Option<PublicKey>,
}

impl Checked<'_> {
    fn verdict(&self, left: Vec<Verdict>) -> Result<Verdict, Verdict> {
        let Self { report, app, status, decimals, has_asset, signer } = *self;
        let ReceiptReport { receipt, request, outcome, .. } = report;
        let left = Verdict::worst(left);
        let level = left.as_ref().map_or(Level::Valid, |left| left.level);
        let left = match left {
            Some(fault) if level != Level::Incomplete => return Err(fault),
            gap => gap.map(|gap| gap.message),
        };

        // The operation is shown as the app has read it, which is what the id is the hash of.
        let parsed = app.parse(request.operation.get()).map_err(anyhow::Error::from)?;
        let operation: Value = json!(parsed.to_json());
        let refusal = app.refusal(outcome);
        let result =
            refusal.as_ref().map_or("done".to_owned(), |why| format!("refused ({})", tame(why)));
        let what = wording::describe(&operation, request, decimals);
        let mut lines = vec![
            format!("{result}: {what}, at the {} service {}", app.name(), receipt.service),
            format!("request {} is {status}", receipt.seq),
        ];
        lines.extend(left.iter().map(|left| format!("left to check: {left}")));
        if has_asset && decimals.is_none() {
            let caution =
                "the file does not show the asset's decimals, so amounts count its smallest unit";
            lines.push(caution.to_owned());
        }
        lines.extend(signer.map(|key| format!("the key {key} has signed the request")));
        lines.extend([&operation, outcome].map(|json| tame(&json.to_string())));

        let details = json!({
            "service": receipt.service, "seq": receipt.seq, "status": status,
            "operation": operation, "memo": request.memo, "reference": request.reference,
            "outcome": outcome, "refusal": refusal, "decimals": decimals, "signer": signer,
        });
        Ok(Verdict { details, ..Verdict::new(level, lines.join("\n")) })
    }
}

/// A reader that ends once it is told to, and leaves the rest of its input unread.
struct Until<'a, R> {
    input: R,
    is_done: &'a Cell<bool>,
}

impl<R: BufRead> Read for Until<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_done.get() { Ok(0) } else { self.input.read(buffer) }
    }
}

impl<R: BufRead> BufRead for Until<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.is_done.get() { Ok(&[]) } else { self.input.fill_buf() }
    }

    fn consume(&mut self, length: usize) {
        self.input.consume(length);
    }
}
