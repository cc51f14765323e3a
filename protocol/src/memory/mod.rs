//! Memory checks, each of which shows that every read of a record returned the last write to it.
//!
//! See docs/protocol.md#records-and-accesses.

pub mod epoch_sum;
pub mod set_hash;
