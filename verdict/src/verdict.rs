//! What an auditor's command concludes: a line or an object to print, and an exit status.

use std::fmt;

use serde_json::{Value, json};
use sumac_protocol::verifier::{Fault, Rejection, TraceError};

/// The kind of a verdict, which is also its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Nothing is left to check.
    Valid = 0,
    /// Something is false.
    Invalid = 1,
    /// Some input cannot be read, or cannot be had.
    Unreadable = 2,
    /// Nothing is false so far, and something is left to check.
    Incomplete = 3,
}

impl Level {
    /// The level that decides among `verdicts`.
    pub fn worst<'a>(verdicts: impl IntoIterator<Item = &'a Verdict> + Clone) -> Self {
        let is_found = |level: &Self| verdicts.clone().into_iter().any(|v| v.level == *level);
        let worst = [Self::Invalid, Self::Unreadable, Self::Incomplete].into_iter().find(is_found);
        worst.unwrap_or(Self::Valid)
    }
}

/// What a check concludes.
#[derive(Debug)]
pub struct Verdict {
    /// Its kind.
    pub level: Level,
    /// The word for it, such as `valid`.
    pub result: &'static str,
    /// For a file, the date up to which the verdict speaks.
    pub as_of: Option<String>,
    /// What was found.
    pub message: String,
    /// An object of further facts, for `--json`.
    pub details: Value,
}

impl Verdict {
    /// A verdict of this kind, with no further facts.
    pub fn new(level: Level, message: impl ToString) -> Self {
        let result = ["valid", "invalid", "unreadable", "incomplete"][level as usize];
        Self { level, result, as_of: None, message: message.to_string(), details: json!({}) }
    }

    /// The verdict that something is left to check.
    pub fn incomplete(message: impl ToString) -> Self {
        Self::new(Level::Incomplete, message)
    }

    /// The verdicts of the deciding level as one, unless all are valid.
    pub fn worst(verdicts: Vec<Self>) -> Option<Self> {
        let level = Level::worst(&verdicts);
        let decisive = verdicts.into_iter().filter(|verdict| verdict.level == level);
        let messages: Vec<_> = decisive.map(|verdict| verdict.message).collect();
        (level != Level::Valid).then(|| Self::new(level, messages.join("; ")))
    }

    /// This verdict, with the name of the other trace that it is about.
    pub fn about(self, trace: &str) -> Self {
        Self { message: format!("in {trace}, {}", self.message), ..self }
    }

    /// The object that `--json` prints.
    pub fn to_json(&self) -> Value {
        let mut object = self.details.clone();
        (object["result"], object["message"]) = (self.result.into(), self.message.as_str().into());
        object
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.as_of {
            Some(date) => write!(f, "{} as of {date}: {}", self.result, self.message),
            None => write!(f, "{}: {}", self.result, self.message),
        }
    }
}

/// JSON on one line, with every control or invisible character escaped. It is still the same JSON.
pub fn tame(json: &str) -> String {
    // After a letter, `escape_debug` leaves a combining mark as it is.
    let is_visible = |c: char| format!("a{c}").escape_debug().count() == 2;
    let mut text = String::new();
    for c in json.chars() {
        if c.is_ascii_graphic() || is_visible(c) {
            text.push(c);
        } else {
            text.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    text
}

impl From<Rejection> for Verdict {
    fn from(rejection: Rejection) -> Self {
        let verdict = match rejection.fault {
            Fault::DevelopmentKeys => Self::new(
                Level::Invalid,
                format!("{rejection}. To check it anyway, pass --allow-dev-keys"),
            ),
            Fault::Unpinned { .. } if rejection.epoch == 0 => {
                Self::new(Level::Invalid, format!("{rejection}. See `sumac pin`"))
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
            Fault::LastRequest { claimed, verified: 0 } => Self::new(
                Level::Incomplete,
                format!(
                    "the service was taken over after request {claimed}, and its trace lacks those \
                     requests. If it is a token that was rebuilt from its contract, only the \
                     contract can vouch for it"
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
