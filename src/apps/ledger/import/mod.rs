//! Importing a table of ledger operations.
//!
//! A [`Table`] is a file that has been read and found well formed. A [`Plan`] is that table checked
//! against a service, and [`send`] carries one out. So any error before that means that nothing was sent.

mod cells;
pub(crate) mod command;
mod error;
mod layout;
mod names;
mod plan;
mod repeats;
mod row;
mod send;
mod summary;
mod table;

pub use error::ImportError;
pub use plan::{Keys, Plan, Settings};
pub use row::{Movement, Row};
pub use send::send;
pub use summary::Summary;
pub use table::Table;
