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
use sumac_verdict::{Examined, Grounds, Verdict, Visit, describe, examine, network};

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

/// Like [`verify`], with more evidence than the trace: a token's chain, or other banks' traces.
pub fn verify_with(
    trace: impl Read,
    trust: &Trust,
    grounds: &Grounds,
    registry: &Registry,
    receipts: &[ReceiptReport],
) -> Result<Report> {
    Audit { trust, grounds, registry, receipts }.run(trace, None)
}

impl Client {
    /// Fetches the service's checkpoint and then its trace, and does [`verify`]. As in `sumac verify`,
    /// the trace has to be fresh, and to extend every checkpoint that this user has seen.
    pub fn verify(
        &self,
        trust: &Trust,
        registry: &Registry,
        receipts: &[ReceiptReport],
    ) -> Result<Report> {
        self.verify_with(trust, Grounds::default(), registry, receipts)
    }

    /// Like [`Client::verify`], with a token's chain or other banks' traces as further evidence.
    pub fn verify_with(
        &self,
        trust: &Trust,
        mut grounds: Grounds,
        registry: &Registry,
        receipts: &[ReceiptReport],
    ) -> Result<Report> {
        let note = self.api.body(&Call::get("/checkpoint", ()))?;
        let note = io::read_to_string(note.take(MAX_NOTE_BYTES));
        let note = note.map_err(|error| self.api.unreachable(error.into()))?;
        let visit = Visit::begin(note).map_err(|error| ClientError::Answer(error.to_string()))?;
        let visit = visit.remembered_in(self.state.clone()).map_err(ClientError::State)?;

        grounds.state = grounds.state.or(self.state.path().parent().map(StateFolder::new));
        let trust = &Trust {
            takeovers: [&trust.takeovers[..], &self.shared.takeovers].concat(),
            ..trust.clone()
        };
        Audit { trust, grounds: &grounds, registry, receipts }
            .run(self.api.trace_to_verify(false, 0)?, Some((self, visit)))
    }
}

struct Audit<'a> {
    trust: &'a Trust,
    grounds: &'a Grounds,
    registry: &'a Registry,
    receipts: &'a [ReceiptReport],
}

impl Audit<'_> {
    /// Verifies a file's trace, or that of the service which a client is visiting.
    fn run(&self, trace: impl Read, mut live: Option<(&Client, Visit)>) -> Result<Report> {
        let Self { trust, grounds, registry, receipts } = *self;
        let (mut epochs, mut banks) = (HashSet::new(), Network::default());
        let examined =
            examine(BufReader::new(trace), trust, registry, None, &mut |standing, entry| {
                live.iter_mut().for_each(|(_, visit)| visit.observe(standing));
                network::note(&mut banks, standing, entry);
                if let Entry::Epoch(epoch) = entry {
                    epochs.insert(epoch.statement().leaf());
                }
            })?;
        let Examined { report, authority, .. } = &examined;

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

        let app = registry.find(&report.app).expect("the trace was read with its rules");
        for receipt in receipts {
            receipt.check(authority, app)?;
            let epoch = receipt.batch.as_ref().and_then(|batch| batch.epoch.as_ref());
            if !epoch.is_some_and(|epoch| epochs.contains(&epoch.statement.leaf())) {
                let seq = receipt.receipt.seq;
                let message = match epoch {
                    Some(_) => format!("request {seq} is not final in this trace"),
                    None => format!(
                        "the receipt for request {seq} is from before its epoch closed: pass the one \
                         that `wait_final` returns"
                    ),
                };
                return Err(ClientError::NotCovered(message));
            }
        }
        Ok(examined.report)
    }
}
