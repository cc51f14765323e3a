//! Showing a verdict.

use std::process::ExitCode;

use sumac_host::{remark, say};
use sumac_verdict::{Level, Verdict, tame};

/// Prints `verdict` as a line or as an object, and returns its exit status.
pub(crate) fn print(verdict: &Verdict, as_json: bool) -> ExitCode {
    if as_json {
        say!("{}", tame(&verdict.to_json().to_string()));
    } else if matches!(verdict.level, Level::Valid | Level::Incomplete) {
        say!("{verdict}");
    } else {
        remark!("{verdict}");
    }
    ExitCode::from(verdict.level as u8)
}
