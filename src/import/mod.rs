//! Importing a table of ledger operations.

mod rows;
mod send;

pub use rows::{ImportError, MAX_FILE_BYTES, Movement, Row, Table};
pub use send::{Keys, Summary, send};
