//! Protocol 2's memory check: one sum for each epoch, over the records that the epoch touched.
//!
//! Every proof first commits to the tuples that it adds and subtracts. Two challenges are then drawn
//! for the whole epoch, each tuple becomes a fraction, and the fractions must add up to zero. Between
//! epochs the records rest in a Merkle tree. `verifier/epoch_sum.rs` has the checks.
//!
//! | Module | Holds |
//! |---|---|
//! | [`terms`] | The challenges, and the fraction that stands for a tuple |
//! | [`tree`] | The tree of records, and the commitment to its root |
//! | [`audit`] | What an epoch publishes about the changes to that tree |
//! | [`hiding`] | The secrets that hide each proof's commitment and sum |
//!
//! See docs/protocol-2.md.

pub mod audit;
pub mod hiding;
pub mod terms;
pub mod tree;
