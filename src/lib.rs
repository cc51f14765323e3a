//! The `sumac` command as a library. [`run`] is the whole appliance, over any registry of apps.

pub mod client;
mod commands;
pub mod decimal;
pub mod import;
mod output;
pub mod wallet;

pub use commands::run;
