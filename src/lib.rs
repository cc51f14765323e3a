//! The `sumac` command as a library. [`run`] is the whole appliance, over any registry of apps.
//!
//! An app of your own needs [`prelude`], and its tests [`testkit`]: see `docs/apps.md`.

pub mod client;
mod commands;
pub mod decimal;
pub mod import;
mod output;
mod relay;
pub mod wallet;

pub use commands::run;
pub use sumac_circuits::{self as circuits, prelude, testkit};
pub use sumac_protocol as protocol;
