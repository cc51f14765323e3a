//! Why an import stops.

/// The most rows that one error lists.
const MAX_LISTED: usize = 20;

/// Why a file cannot be imported.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ImportError {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it has no header row with the columns asset and amount (and op, from, to, reference)")]
    NoHeader,
    #[error("line {line}: {reason}")]
    Line { line: u64, reason: String },
    #[error("{0}")]
    Lines(String),
}

/// Rows that stop an import for reasons of one kind.
#[derive(Default)]
pub(super) struct Findings {
    listed: Vec<String>,
    pub count: usize,
}

impl Findings {
    pub fn add(&mut self, line: u64, reason: impl std::fmt::Display) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(format!("line {line}: {reason}"));
        }
    }

    /// Fails if any row was found. The error lists the rows, and then says what to do.
    pub fn stop(self, way_on: &str) -> Result<(), ImportError> {
        match self.count {
            0 => Ok(()),
            _ => Err(ImportError::Lines(format!("{}\nNothing was sent. {way_on}", self.list()))),
        }
    }

    pub fn list(mut self) -> String {
        let more = self.count - self.listed.len();
        self.listed.extend((more > 0).then(|| format!("and {more} more")));
        self.listed.join("\n")
    }
}
