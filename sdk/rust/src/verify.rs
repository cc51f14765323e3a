//! Full verification: a whole trace, and receipts within it.

use std::{
    collections::HashSet,
    io::{BufReader, Read},
};

use sumac_auditor::verify::describe;
use sumac_circuits::app::{ReceiptReport, Registry};
use sumac_protocol::{
    trace::Entry,
    verifier::{AppRules, Report, Trust, follow_trace},
};

use crate::{Client, ClientError, Result};

/// Verifies a trace from genesis to its end mark, as `sumac verify` does, and that each of
/// `receipts` is final in it. Only then does a receipt carry the promise of soundness.
pub fn verify(
    trace: impl Read,
    trust: &Trust,
    registry: &Registry,
    receipts: &[ReceiptReport],
) -> Result<Report> {
    let (mut authority, mut epochs) = (None, HashSet::new());
    let rules = |name: &str| registry.find(name).map(|app| app as &dyn AppRules);
    let report =
        follow_trace(BufReader::new(trace), trust, rules, None, &mut |verifier, entry, _| {
            match entry {
                Entry::Epoch(epoch) => _ = epochs.insert(epoch.statement().leaf().0),
                _ => authority = Some(verifier.authority().clone()),
            }
        })?;
    let Some((authority, app)) =
        authority.zip(registry.find(&report.app)).filter(|_| report.is_complete())
    else {
        let so_far = describe(&report);
        return Err(ClientError::NotCovered(format!("the trace is incomplete, after {so_far}")));
    };
    for receipt in receipts {
        receipt.check(&authority, app)?;
        let epoch = receipt.batch.as_ref().and_then(|batch| batch.epoch.as_ref());
        if !epoch.is_some_and(|epoch| epochs.contains(&epoch.statement.leaf().0)) {
            let seq = receipt.receipt.seq;
            return Err(ClientError::NotCovered(format!(
                "request {seq} is not final in this trace"
            )));
        }
    }
    Ok(report)
}

impl Client {
    /// Fetches the service's trace, and does [`verify`].
    pub fn verify(
        &self,
        trust: &Trust,
        registry: &Registry,
        receipts: &[ReceiptReport],
    ) -> Result<Report> {
        let report = verify(self.api.trace(false)?, trust, registry, receipts)?;
        match report.service {
            own if own == self.service => Ok(report),
            other => Err(ClientError::OtherService(other)),
        }
    }
}
