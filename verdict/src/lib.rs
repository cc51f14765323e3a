//! Judging a whole trace. The auditor's commands and the SDK both reach their verdicts here.
//!
//! `sumac-protocol` verifies a trace's entries. This crate checks what those entries cannot show: who
//! made the keys ([`Grounds`]), whether the trace is whole and recent, whether it extends what the user
//! saw before ([`Visit`]), and what it cites at other banks ([`network`]) or on a chain.

mod cited;
mod ending;
mod examine;
mod grounds;
mod memory;
pub mod network;
pub mod pinned;
mod reading;
mod source;
mod verdict;
mod visit;

pub use cited::Cited;
pub use ending::date;
pub use examine::{Examined, Standing, describe, epoch_of, examine};
pub use grounds::{Grounds, ReadQueue, key_sets};
pub use memory::{Checkpoints, Held};
pub use reading::Reading;
pub use source::{Source, follow};
pub use verdict::{Level, Verdict, printable, tame};
pub use visit::Visit;
