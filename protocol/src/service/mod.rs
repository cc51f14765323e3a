//! A service: its id and keys, the requests that it runs, and its salts and blindings.
//!
//! See docs/protocol.md#services.

mod blinder;
mod charter;
pub mod keys;
pub mod receipt_tree;
pub mod request;
mod rules;

pub use blinder::{Blinder, EpochNumber, Place};
pub use charter::{Charter, Identity, Mode, ServiceId};
pub use rules::{AppRules, NothingPublished, Publication};
