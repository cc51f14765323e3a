//! Testing circuits and apps without making a proof.
//!
//! An app's author starts with a [`Kit`], which runs requests and says where the app misuses the
//! API. Beneath it, a [`Rehearsal`] is a service in memory, whose operator may cheat, and
//! [`Matrices`] holds a circuit's compiled constraints, and says which rules a witness breaks.
//! [`forgery`] makes proofs under development keys without a prover.

mod finding;
pub mod forgery;
mod kit;
mod matrices;
mod mechanical;
mod rehearsal;

pub use finding::{Fault, Finding};
pub use kit::Kit;
pub use matrices::{Attempt, Cheat, Findings, Matrices};
pub use mechanical::{Examined, costs, examine, pins, published_pins};
pub use rehearsal::{Rehearsal, test_key};
