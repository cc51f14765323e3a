//! What a sender tells its user.

use alloy_primitives::B256;

use crate::ChainError;

/// Something that a user should hear while a transaction is under way.
#[derive(Debug, strum::Display)]
pub enum Notice<'a> {
    /// This transaction is signed, and may be mined from now on.
    #[strum(to_string = "Waiting for transaction {0}")]
    Sent(B256),
    /// The node gave no usable answer, so the sender goes on asking.
    #[strum(to_string = "Still waiting, though {0}")]
    Trouble(&'a ChainError),
    /// A transaction that the journal does not list waits to be mined, and has to go first.
    #[strum(to_string = "Waiting for a transaction that was sent from elsewhere")]
    Behind,
    /// This earlier transaction, for another call, has been replaced and will not be mined.
    #[strum(to_string = "An earlier command's transaction {0} is replaced, and will not run")]
    Replaced(B256),
    /// This earlier transaction, for another call, was mined first.
    #[strum(to_string = "An earlier command's transaction {0} was mined first")]
    Overtaken(B256),
}
