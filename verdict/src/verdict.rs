//! What an auditor's command concludes, and its exit status. See "What is left to check" in
//! `docs/auditing.md`.

use std::{fmt, io, process::ExitCode};

use serde_json::{Value, json};
use sumac_host::{remark, say};
use sumac_protocol::verifier::{Fault, Rejection, TraceError};

/// The kind of a verdict, which is also its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Nothing is left to check.
    Valid = 0,
    /// A check has failed.
    Invalid = 1,
    /// Some input cannot be read or fetched.
    Unreadable = 2,
    /// No check has failed so far, but something is left to check.
    Incomplete = 3,
}

impl Level {
    /// Returns the level that prevails among `verdicts`: invalid, then unreadable, then incomplete.
    pub fn worst<'a>(verdicts: impl IntoIterator<Item = &'a Verdict> + Clone) -> Self {
        let is_found = |level: &Self| verdicts.clone().into_iter().any(|v| v.level == *level);
        let worst = [Self::Invalid, Self::Unreadable, Self::Incomplete].into_iter().find(is_found);
        worst.unwrap_or(Self::Valid)
    }
}

/// What a check concludes.
#[derive(Debug)]
pub struct Verdict {
    /// The kind of verdict, which decides the exit status.
    pub level: Level,
    /// The word that is printed for the verdict, such as `valid`.
    pub result: &'static str,
    /// For a file, the date of its end mark. The verdict says nothing about later events.
    pub as_of: Option<String>,
    /// What was found.
    pub message: String,
    /// An object of further facts, for `--json`.
    pub details: Value,
}

impl Verdict {
    /// Creates a verdict of this kind, with no further facts.
    pub fn new(level: Level, message: impl ToString) -> Self {
        let result = ["valid", "invalid", "unreadable", "incomplete"][level as usize];
        Self { level, result, as_of: None, message: message.to_string(), details: json!({}) }
    }

    /// Creates the verdict that a check has failed.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Level::Invalid, message)
    }

    /// Creates the verdict that something is left to check.
    pub fn incomplete(message: impl ToString) -> Self {
        Self::new(Level::Incomplete, message)
    }

    /// Joins the verdicts of the level that prevails into one. Returns `None` if all are valid.
    pub fn worst(verdicts: Vec<Self>) -> Option<Self> {
        let level = Level::worst(&verdicts);
        let decisive = verdicts.into_iter().filter(|verdict| verdict.level == level);
        let messages: Vec<_> = decisive.map(|verdict| verdict.message).collect();
        (level != Level::Valid).then(|| Self::new(level, messages.join("; ")))
    }

    /// Adds to the message the name of the other trace that this verdict is about.
    pub fn about(self, trace: &str) -> Self {
        Self { message: format!("in {trace}, {}", self.message), ..self }
    }

    /// Returns the object that `--json` prints.
    pub fn to_json(&self) -> Value {
        let mut object = self.details.clone();
        (object["result"], object["message"]) = (self.result.into(), self.message.as_str().into());
        object
    }

    /// Prints the verdict as a line or as an object, and returns its exit status.
    pub fn print(&self, as_json: bool) -> ExitCode {
        if as_json {
            say!("{}", tame(&self.to_json().to_string()));
        } else if matches!(self.level, Level::Valid | Level::Incomplete) {
            say!("{self}");
        } else {
            remark!("{self}");
        }
        ExitCode::from(self.level as u8)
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

/// Escapes every control or invisible character in a line of JSON. The JSON's value does not change.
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

/// Makes an error short and safe to print, because it may quote what someone else wrote.
pub fn printable(error: &anyhow::Error) -> String {
    format!("{error:#}").chars().filter(|c| !c.is_control()).take(600).collect()
}

impl From<Rejection> for Verdict {
    fn from(rejection: Rejection) -> Self {
        let advise = |advice: &str| Self::invalid(format!("{rejection}. {advice}"));
        let Rejection { epoch, check, fault } = &rejection;
        let verdict = match fault {
            Fault::DevelopmentKeys => advise("To check it anyway, pass --allow-dev-keys"),
            Fault::Unpinned { .. } if *epoch == 0 => {
                advise("See `sumac pin FILE --service ID --keys KEYS`")
            }
            Fault::Unpinned { .. } => Self::incomplete(format!(
                "valid up to epoch {}, after which the service changes its keys: {fault}. To go on, \
                 add them with `sumac pin FILE --keys KEYS`, where FILE is your pin file and KEYS \
                 is the keys.json that you made or verified",
                epoch - 1
            )),
            Fault::LastRequest { claimed, verified: 0 } => Self::incomplete(format!(
                "the service was taken over after request {claimed}, and its trace lacks those \
                 requests. If it is a token that was rebuilt from its contract, only the contract \
                 can vouch for it"
            )),
            Fault::Takeover(_) => advise("If that is who should run it now, see --accept-takeover"),
            _ => Self::invalid(&rejection),
        };
        Self { details: json!({ "epoch": epoch, "check": *check as u8 }), ..verdict }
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
        Self::new(Level::Unreadable, printable(&error))
    }
}

impl From<io::Error> for Verdict {
    fn from(error: io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}
