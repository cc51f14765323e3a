//! Waiting for a receipt to reach a status. No report leaves here as `final` on the operator's word.

use std::time::Duration;

use sumac_protocol::{encoding::Element, receipt::Status};
use sumac_verdict::epoch_of;
use sumac_wire::{Code, ReceiptReport};

use crate::{Client, ClientError, Result, deadline::TICK};

/// How long one question about a receipt's status stays open.
const POLL_SECONDS: u64 = 5;

impl Client {
    /// Waits without limit until the request `id` has the status `wanted`, and returns its receipt. The
    /// timeout applies to each query to the service.
    ///
    /// Waiting for `final` verifies the epochs that this user has not yet verified, up to the receipt's.
    /// Protocol 2 has no `proven` receipts, so there a wait for `proven` is a wait for `final`.
    pub fn receipt(&self, id: Element, wanted: Status) -> Result<ReceiptReport> {
        self.receipt_watched(id, wanted, &mut || ())
    }

    /// Waits as [`Client::receipt`] does, and calls `on_pause` each time that proving pauses.
    pub fn receipt_watched(
        &self,
        id: Element,
        wanted: Status,
        on_pause: &mut dyn FnMut(),
    ) -> Result<ReceiptReport> {
        let needs_epoch = wanted > Status::best_unverified(self.protocol());
        let (wanted, mut is_paused) = (if needs_epoch { Status::Final } else { wanted }, false);
        let mut until_claimed = || {
            // The first question does not wait, so that a pause is noticed at once.
            let (waiting, mut seconds) = (format!("the receipt is not yet {wanted}"), 0);
            loop {
                let report = self.ask(id, wanted, seconds)?;
                if report.status >= wanted {
                    return Ok(report);
                }
                let health = self.api.health()?;
                health.halted.map_or(Ok(()), |reason| Err(Code::Halted.because(reason)))?;
                if health.paused && !is_paused {
                    on_pause();
                }
                is_paused = health.paused;
                self.api.deadline.pause(TICK, &waiting)?;
                let left = self.api.deadline.left(&waiting)?;
                seconds = left.map_or(POLL_SECONDS, |left| POLL_SECONDS.min(left.as_secs() / 2));
            }
        };
        match until_claimed() {
            Ok(report) if wanted == Status::Final => self.confirm(report),
            Ok(report) => Ok(self.vouch(report)),
            Err(ClientError::Timeout(reason)) if is_paused => {
                Err(ClientError::Timeout(format!("{reason}, and proving is paused")))
            }
            Err(error) => Err(error),
        }
    }

    /// Waits up to `timeout` for `held` to reach the status `wanted`, and returns the new receipt.
    pub fn wait(
        &self,
        held: &ReceiptReport,
        wanted: Status,
        timeout: Duration,
    ) -> Result<ReceiptReport> {
        same_as(held, self.with_timeout(timeout).begin().receipt(held.receipt.id, wanted)?)
    }

    /// Fetches the current state of the receipt `held`, and verifies its epoch if that is closed.
    pub fn settle(&self, held: &ReceiptReport) -> Result<ReceiptReport> {
        same_as(held, self.confirm(self.ask(held.receipt.id, Status::Executed, 0)?)?)
    }

    /// Lowers the status of a report that has passed [`Client::check`] to what this user has verified.
    ///
    /// This makes no call. Unless the state folder shows that the report's epoch was verified, `final`
    /// becomes `proven`, and the epoch's evidence is dropped so that the report still passes the check.
    /// Under protocol 2 a batch's proof shows nothing without its epoch, so `final` becomes `executed`.
    #[must_use]
    pub fn vouch(&self, mut report: ReceiptReport) -> ReceiptReport {
        // If this fails, a wait for `final` tries again and reports why.
        _ = self.note_first_keys();
        if epoch_of(&report).is_some_and(|epoch| self.has_verified(epoch).unwrap_or(false)) {
            return report;
        }
        report.status = report.status.min(Status::best_unverified(self.protocol()));
        if report.status == Status::Executed {
            report.batch = None;
        } else {
            report.batch.iter_mut().for_each(|batch| batch.epoch = None);
        }
        report
    }

    /// Verifies the epoch that a checked report names, if it names one.
    pub(crate) fn confirm(&self, report: ReceiptReport) -> Result<ReceiptReport> {
        epoch_of(&report).map_or(Ok(()), |epoch| self.verify_up_to(epoch))?;
        Ok(report)
    }

    /// The checked report on `id`, for whose status `wanted` the service waits up to `seconds`.
    pub(crate) fn ask(&self, id: Element, wanted: Status, seconds: u64) -> Result<ReceiptReport> {
        let query = [("wait", &*wanted.to_string()), ("timeout", &seconds.to_string())];
        let report = self.api.get(&format!("/receipts/{id}"), &query)?;
        self.check(&report)?;
        (report.receipt.id == id).then_some(report).ok_or(ClientError::WrongReceipt)
    }
}

/// `report`, if it is a later one on the receipt `held`.
fn same_as(held: &ReceiptReport, report: ReceiptReport) -> Result<ReceiptReport> {
    let same = report.receipt.leaf == held.receipt.leaf;
    same.then_some(ReceiptReport { repeat: held.repeat, ..report }).ok_or(ClientError::WrongReceipt)
}
