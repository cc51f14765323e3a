//! Testing circuits and apps without making a proof.
//!
//! A [`Rehearsal`] is a service in memory, whose operator may cheat. [`Matrices`] holds a circuit's
//! compiled constraints, and says which rules a witness breaks.

mod matrices;
mod rehearsal;

pub use matrices::{Attempt, Cheat, Findings, Matrices};
pub use rehearsal::{Rehearsal, test_key};
