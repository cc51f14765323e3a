//! Importing a table of ledger operations.
//!
//! A [`Table`] is a file that has been read and found well formed. A [`Plan`] is that table checked
//! against a service, and [`send`] carries one out. So any error before that means that nothing was sent.

mod cells;
pub(crate) mod command;
mod layout;
mod names;
mod plan;
mod repeats;
mod row;
mod send;
mod table;

pub use plan::{Keys, Plan, Settings};
pub use row::{Movement, Row};
pub use send::{Summary, send};
pub use table::Table;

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
struct Findings {
    listed: Vec<String>,
    count: usize,
}

impl Findings {
    fn add(&mut self, line: u64, reason: impl std::fmt::Display) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(format!("line {line}: {reason}"));
        }
    }

    /// Fails if there are any, with the rows and then the way on.
    fn stop(self, way_on: &str) -> Result<(), ImportError> {
        match self.count {
            0 => Ok(()),
            _ => Err(ImportError::Lines(format!("{}\nNothing was sent. {way_on}", self.list()))),
        }
    }

    fn list(mut self) -> String {
        let more = self.count - self.listed.len();
        self.listed.extend((more > 0).then(|| format!("and {more} more")));
        self.listed.join("\n")
    }
}
