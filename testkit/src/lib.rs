//! Testing circuits and apps without making a proof.
//!
//! An app's author starts with a [`Kit`], which runs requests and says where the app misuses the
//! API. Beneath it, a [`Rehearsal`] is a service in memory, whose operator may cheat, and
//! [`Matrices`] holds a circuit's compiled constraints, and says which rules a witness breaks.
//! With the feature `simulator`, `forgery` makes proofs without a prover, and a `Simulator` whole epochs.

mod costs;
mod finding;
#[cfg(feature = "simulator")]
pub mod forgery;
mod kit;
mod matrices;
mod mechanical;
mod rehearsal;
mod rounds;
mod sealed;
#[cfg(feature = "simulator")]
mod simulator;
#[cfg(feature = "bellman")]
mod synthesis;

pub use costs::{Costs, SumCosts};
pub use finding::{Fault, Finding};
pub use kit::Kit;
pub use matrices::{Attempt, Cheat, Findings, Matrices};
pub use mechanical::{Examined, costs, examine, pins, published_pins, sum_pins};
pub use rehearsal::{Rehearsal, test_key};
pub use rounds::RoundFault;
pub use sealed::{Sealed, Sealer};
#[cfg(feature = "simulator")]
pub use simulator::Simulator;
#[cfg(feature = "bellman")]
pub use synthesis::Synthesis;
