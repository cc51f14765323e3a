//! Whether a trace has an epoch, and an end mark with a plausible time. See "The end mark" in
//! `docs/protocol.md`, and "What is left to check" in `docs/auditing.md`.

use std::time::{Duration, SystemTime};

use crate::{Examined, Verdict};

/// How far an operator's clock may be from the auditor's.
pub(crate) const CLOCK_SKEW_SECONDS: u64 = 300;

/// The first second of the year 10000, from which on a time has no date.
const END_OF_DATES: u64 = 253_402_300_800;

/// The time, in seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

/// Formats a time in seconds since 1970 as a date in GMT.
pub fn date(seconds: u64) -> String {
    if seconds < END_OF_DATES {
        httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
    } else {
        format!("{seconds} seconds after 1970")
    }
}

impl Examined {
    /// Returns what is wrong with the trace's ending, if anything is. The end mark may not be dated
    /// before `oldest`, which is in seconds since 1970.
    pub fn ending(&self, oldest: u64) -> Option<Verdict> {
        let gap = match (self.report.ended_at, now()) {
            (None, _) => "the trace is cut short before the operator's end mark".to_owned(),
            _ if !self.report.is_complete() => "the trace has no epoch".to_owned(),
            (Some(at), now) if at > now.saturating_add(CLOCK_SKEW_SECONDS) => {
                format!("the end mark is dated {}, which is still to come by this clock", date(at))
            }
            (Some(at), _) if at.saturating_add(CLOCK_SKEW_SECONDS) < self.sealed_at => {
                format!("the end mark is dated {}, before its last epoch was sealed", date(at))
            }
            (Some(at), now) if at < oldest => {
                format!("the operator ended the trace {} seconds ago", now.saturating_sub(at))
            }
            _ => return None,
        };
        Some(Verdict::incomplete(gap))
    }
}
