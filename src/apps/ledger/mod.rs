//! The ledger's commands and demo, and the import of a file of payments.

mod account_statement;
pub(super) mod balances;
mod commands;
pub(super) mod demo;
mod group;
mod holds;
pub mod import;
pub(super) mod request;

use sumac_apps::ledger::Ledger;
use sumac_framework::app::App;

use crate::commands::Extension;

pub(crate) const EXTENSION: Extension =
    Extension::new::<commands::Command>(&[Ledger::NAME], demo::run);
