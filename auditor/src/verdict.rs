//! What an auditor's command concludes: a line or an object to print, and an exit status.

use std::process::ExitCode;

use serde_json::{Value, json};
use sumac_protocol::verifier::{Fault, Rejection, TraceError};

use crate::{remark, say};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Valid = 0,
    Invalid = 1,
    Unreadable = 2,
    Incomplete = 3,
}

pub(crate) struct Verdict {
    pub level: Level,
    /// The word for it, such as `valid`.
    pub result: &'static str,
    pub message: String,
    /// An object of further facts, for `--json`.
    pub details: Value,
}

impl Verdict {
    pub fn new(level: Level, message: impl ToString) -> Self {
        let result = ["valid", "invalid", "unreadable", "incomplete"][level as usize];
        Self { level, result, message: message.to_string(), details: json!({}) }
    }

    pub fn to_json(&self) -> Value {
        let mut object = self.details.clone();
        (object["result"], object["message"]) = (self.result.into(), self.message.as_str().into());
        object
    }

    pub fn print(&self, as_json: bool) -> ExitCode {
        if as_json {
            say!("{}", self.to_json());
        } else if matches!(self.level, Level::Valid | Level::Incomplete) {
            say!("{}: {}", self.result, self.message);
        } else {
            remark!("{}: {}", self.result, self.message);
        }
        ExitCode::from(self.level as u8)
    }
}

impl From<Rejection> for Verdict {
    fn from(rejection: Rejection) -> Self {
        let verdict = match rejection.fault {
            Fault::DevelopmentKeys => Self::new(
                Level::Invalid,
                format!("{rejection}. To check it anyway, pass --allow-dev-keys"),
            ),
            Fault::Unpinned { .. } if rejection.epoch == 0 => {
                Self::new(Level::Invalid, format!("{rejection}. Pass --pins: see `sumac pin`"))
            }
            Fault::Unpinned { .. } => Self::new(
                Level::Incomplete,
                format!(
                    "valid up to epoch {}, after which the service changes its keys: {}. To go on, \
                     add them with `sumac pin`",
                    rejection.epoch - 1,
                    rejection.fault
                ),
            ),
            Fault::Takeover(_) => Self::new(
                Level::Invalid,
                format!("{rejection}. If that is who should run it now, see --accept-takeover"),
            ),
            _ => Self::new(Level::Invalid, &rejection),
        };
        Self {
            details: json!({ "epoch": rejection.epoch, "check": rejection.check as u8 }),
            ..verdict
        }
    }
}

impl From<TraceError> for Verdict {
    fn from(error: TraceError) -> Self {
        match error {
            TraceError::Invalid(rejection) => rejection.into(),
            TraceError::Unreadable { .. } => Self::new(Level::Unreadable, error),
        }
    }
}

impl From<anyhow::Error> for Verdict {
    fn from(error: anyhow::Error) -> Self {
        // It may quote a file or an answer that someone else wrote.
        let message: String =
            format!("{error:#}").chars().filter(|c| !c.is_control()).take(600).collect();
        Self::new(Level::Unreadable, message)
    }
}
