//! The memory check: the argument that every read of a record returned the last write to it.
//!
//! A slot only lists its accesses. A [`Memory`] turns them into the value that a batch's proof commits
//! to, and the circuits that audit an epoch check those values against the stored records.
//! [`set_hash`] is protocol 1's check, and [`epoch_sum`] is protocol 2's.
//! See docs/protocol.md#records-and-accesses.

pub mod epoch_sum;
pub mod set_hash;

use crate::{
    api::Num,
    slot::{Access, Due},
};

/// One batch's part in a memory check. The methods are called in the order in which they are listed.
pub(crate) trait Memory<'c> {
    /// What the prover keeps of the batch, to use in the audit.
    type Opening;

    /// Takes over the step that the previous batch left due at the sequence number `seq`, if any.
    fn due_before(&mut self, seq: Num<'c>, due: &Due<'c>);

    /// Accounts for an access by the request at `seq`: a read, and the write that follows it.
    fn access(&mut self, seq: Num<'c>, access: &Access<'c>);

    /// Hands to the next batch the step that is due at `seq`, if any.
    fn due_after(&mut self, seq: Num<'c>, due: &Due<'c>);

    /// Returns the batch's public commitment, if the check has one, and its opening.
    fn finish(self) -> (Option<Num<'c>>, Self::Opening);
}
