//! The ledger's commands and demo, and the import of a file of payments.

pub(crate) mod account_statement;
pub(crate) mod commands;
pub(crate) mod demo;
pub mod import;
