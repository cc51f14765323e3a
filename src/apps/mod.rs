//! The commands and the demo of each built-in app. The apps' rules are in `sumac-apps`.

pub(crate) mod exchange;
pub(crate) mod kv;
pub mod ledger;
pub(crate) mod payments;
pub mod token;
