//! Waiting for a receipt to reach a status.

use std::time::Duration;

use sumac_protocol::{encoding::Element, receipt::Status};
use sumac_wire::{Code, ReceiptReport};

use crate::{Client, ClientError, Result, patience::TICK};

/// How long one question about a receipt's status stays open.
const POLL_SECONDS: u64 = 5;

impl Client {
    /// The receipt of the request `id`, once it has the status `wanted`, however long that takes.
    /// The timeout is for each question to the service.
    pub fn receipt(&self, id: Element, wanted: Status) -> Result<ReceiptReport> {
        let waiting = format!("the receipt is not yet {wanted}");
        loop {
            let left = self.api.patience.left(&waiting)?;
            let seconds = left.map_or(POLL_SECONDS, |left| POLL_SECONDS.min(left.as_secs() / 2));
            let query = [("wait", &*wanted.to_string()), ("timeout", &seconds.to_string())];
            let report = self.api.get(&format!("/receipts/{id}"), &query)?;
            self.check(&report)?;
            if report.receipt.id != id {
                return Err(ClientError::WrongReceipt);
            }
            if report.status >= wanted {
                return Ok(report);
            }
            self.api.health()?.halted.map_or(Ok(()), |reason| Err(Code::Halted.because(reason)))?;
            self.api.patience.pause(TICK, &waiting)?;
        }
    }

    /// The same receipt, once it has the status `wanted`, if that takes no longer than `timeout`.
    pub fn wait(
        &self,
        held: &ReceiptReport,
        wanted: Status,
        timeout: Duration,
    ) -> Result<ReceiptReport> {
        let report = self.with_timeout(timeout).begin().receipt(held.receipt.id, wanted)?;
        let same = report.receipt.leaf == held.receipt.leaf;
        same.then_some(report).ok_or(ClientError::WrongReceipt)
    }
}
