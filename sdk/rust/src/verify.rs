//! Full verification: a whole trace, and receipts within it.

use std::{
    collections::HashSet,
    io::{self, BufReader, Read},
};

use sumac_apps::payments::Network;
use sumac_framework::app::{ReceiptReport, Registry};
use sumac_host::state::StateFolder;
use sumac_protocol::{
    trace::Entry,
    verifier::{Report, Trust},
};
use sumac_verdict::{Examined, Grounds, Verdict, Visit, describe, epoch_of, examine, network};

use crate::{Client, ClientError, Result, api::Call};

/// The longest checkpoint that is read.
const MAX_NOTE_BYTES: u64 = 1 << 20;

/// Verifies a trace from genesis to its end mark, and that each of `receipts` is final in it.
///
/// It succeeds only where `sumac verify` would say `valid`, as of the report's `ended_at`. So the
/// user must have pinned the keys with `sumac pin`, or be the operator. A token with deposits, or a
/// bank with notes from other banks, needs [`verify_with`].
pub fn verify(
    trace: impl Read,
    trust: &Trust,
    registry: &Registry,
    receipts: &[ReceiptReport],
) -> Result<Report> {
    verify_with(trace, trust, &Grounds::default(), registry, receipts)
}

/// Does what [`verify`] does, with a token's chain or other banks' traces as further evidence.
pub fn verify_with(
    trace: impl Read,
    trust: &Trust,
    grounds: &Grounds,
    registry: &Registry,
    receipts: &[ReceiptReport],
) -> Result<Report> {
    audit(trace, None, trust, grounds, registry, receipts)
}

impl Client {
    /// Fetches the service's checkpoint and then its trace, and runs [`verify`]. As in `sumac verify`,
    /// the trace has to be recent, and to extend every checkpoint that this user has seen.
    pub fn verify(
        &self,
        trust: &Trust,
        registry: &Registry,
        receipts: &[ReceiptReport],
    ) -> Result<Report> {
        self.verify_with(trust, Grounds::default(), registry, receipts)
    }

    /// Does what [`Client::verify`] does, and also checks a token's chain or other banks' traces.
    pub fn verify_with(
        &self,
        trust: &Trust,
        mut grounds: Grounds,
        registry: &Registry,
        receipts: &[ReceiptReport],
    ) -> Result<Report> {
        let note = self.api.body(Call::get("/checkpoint", ()))?;
        let note = io::read_to_string(note.take(MAX_NOTE_BYTES));
        let note = note.map_err(|error| self.api.unreachable(error.into()))?;
        let visit = Visit::begin(note).map_err(|error| ClientError::Answer(error.to_string()))?;
        let visit = visit.remembered_in(self.state.clone()).map_err(ClientError::State)?;

        grounds.state = grounds.state.or(self.state.path().parent().map(StateFolder::new));
        let trust = &Trust {
            takeovers: [&trust.takeovers[..], &self.shared.takeovers].concat(),
            ..trust.clone()
        };
        let trace = self.api.trace_to_verify(false, 0)?;
        audit(trace, Some((self, visit)), trust, &grounds, registry, receipts)
    }
}

/// Verifies the trace of a file, or of the `live` service that a client is visiting.
fn audit(
    trace: impl Read,
    mut live: Option<(&Client, Visit)>,
    trust: &Trust,
    grounds: &Grounds,
    registry: &Registry,
    receipts: &[ReceiptReport],
) -> Result<Report> {
    let (mut epochs, mut banks) = (HashSet::new(), Network::default());
    let examined =
        examine(BufReader::new(trace), trust, registry, None, &mut |standing, entry| {
            live.iter_mut().for_each(|(_, visit)| visit.observe(standing));
            network::note(&mut banks, &standing.bookmark, entry);
            if let Entry::Epoch(epoch) = entry {
                epochs.insert(epoch.statement().leaf());
            }
        })?;
    let Examined { report, authority, app, .. } = &examined;

    let refuse = |verdict: Verdict| {
        ClientError::NotCovered(format!("after {}, the trace is {verdict}", describe(report)))
    };
    let mut left = match live {
        Some((client, _)) if client.service != report.service => {
            return Err(ClientError::OtherService(report.service));
        }
        Some((_, visit)) => visit.conclude(&examined, None).map_err(refuse)?,
        None => Vec::from_iter(examined.ending(0)),
    };
    left.extend(grounds.left_to_check(&examined, trust, banks, registry).map_err(refuse)?);
    Verdict::worst(left).map(refuse).map_or(Ok(()), Err)?;

    for receipt in receipts {
        receipt.check(authority, *app)?;
        let seq = receipt.receipt.seq;
        return Err(ClientError::NotCovered(match epoch_of(receipt) {
            Some(epoch) if epochs.contains(&epoch.leaf()) => continue,
            Some(_) => format!("request {seq} is not final in this trace"),
            None => format!(
                "the receipt for request {seq} is from before its epoch closed: pass the one that \
                 `wait_final` returns"
            ),
        }));
    }
    Ok(examined.report)
}
