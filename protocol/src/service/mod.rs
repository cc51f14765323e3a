//! A service: its id, its salts and blindings, and what the verifier knows of its app.
//!
//! See docs/protocol.md#services.

mod blinder;
mod charter;
mod rules;

pub use blinder::{Blinder, EpochNumber, Place};
pub use charter::{Charter, Identity, Mode, ServiceId};
pub use rules::{AppRules, NothingPublished, Publication};
