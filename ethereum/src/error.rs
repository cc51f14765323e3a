//! What can go wrong between here and a chain.

use alloy_primitives::{Address, B256};

/// A result whose error is a [`ChainError`].
pub type Result<T, E = ChainError> = std::result::Result<T, E>;

/// Why something could not be read from a chain, or done there.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ChainError {
    #[error("the Ethereum node cannot be reached: {0}")]
    Unreachable(String),
    #[error("the Ethereum node says: {0}")]
    Refused(String),
    #[error("the contract says: {0}")]
    Reverted(String),
    #[error("the Ethereum node sent {0} that cannot be read")]
    Malformed(&'static str),
    #[error("transaction {0} was mined, and failed")]
    Failed(B256),
    #[error("transaction {0} is not mined yet. It still may be, so look before you send another")]
    Unmined(B256),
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
