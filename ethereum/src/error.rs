//! What can go wrong between here and a chain.

use alloy_primitives::{Address, B256, U256};

/// A result whose error is a [`ChainError`].
pub type Result<T, E = ChainError> = std::result::Result<T, E>;

/// Why something could not be read from a chain, or done there.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ChainError {
    #[error("the Ethereum node cannot be reached: {0}")]
    Unreachable(String),
    #[error("the Ethereum node gave no answer: {0}")]
    Unanswered(String),
    #[error("the Ethereum node is limiting the rate of calls")]
    RateLimited,
    #[error("the Ethereum node lacks {0}: use one that keeps all since the bridge was deployed")]
    Pruned(String),
    #[error("the Ethereum node says: {0}")]
    Refused(String),
    #[error("the contract says: {0}")]
    Reverted(String),
    #[error("the Ethereum node sent {0} that cannot be read")]
    Malformed(&'static str),
    #[error("transaction {0} was mined, and failed")]
    Failed(B256),
    #[error(
        "transaction {0} is not mined yet, and still may be. Run the same command again: it offers more for the same nonce"
    )]
    Unmined(B256),
    #[error(
        "the nonce of transaction {0} is used, but the node has no receipt for it: either another transaction replaced it, or the node has pruned the receipt"
    )]
    Unaccounted(B256),
    #[error(
        "a transaction of {0} that was sent from elsewhere waits to be mined. Wait for it, or replace it with --replace"
    )]
    Busy(Address),
    #[error("the journal of the wallet's transactions cannot be used: {0}")]
    Journal(std::io::Error),
    #[error("{holder} has only {balance} of the token")]
    Funds { holder: Address, balance: U256 },
    #[error("the base fee is above the {0} wei that the settler may pay for a unit of gas")]
    BaseFee(u128),
    #[error("not an Ethereum key: it has to be from 1 to the order of secp256k1")]
    Key,
    #[error("the service is for chain {wanted}, and the node is on chain {found}")]
    OtherChain { wanted: u64, found: u64 },
    #[error("nothing is deployed at {0}")]
    NotDeployed(Address),
    #[error("{0} is not the service's bridge: {1}")]
    NotBridge(Address, String),
    #[error("the service cannot have a bridge: {0}")]
    Unfit(String),
    #[error("a timeout of {0} s could leave nobody able to settle: it has to be at least a day")]
    Timeout(u64),
    #[error("epoch {0} cannot be put to the contract: it is malformed")]
    Epoch(u64),
    #[error(
        "the chain has settled another epoch {0} than this service's: go on from it with `sumac bridge take-over`"
    )]
    Diverged(u64),
    #[error("{0}")]
    Host(String),
}
