//! What a sender holds, how it is set up, and what it tells its user.

use alloy_primitives::{Address, B256};
use sumac_host::state::StateFolder;

use super::journal::Journal;
use crate::{ChainError, Node, Result, Wallet};

/// A wallet at a node, with the transactions that it has under way.
pub struct Sender {
    pub(super) node: Node,
    pub(super) wallet: Wallet,
    pub(super) journal: Journal,
    pub(super) replaces_unlisted: bool,
    pub(super) tell: fn(Notice),
    /// Every nonce below this has been seen used, though a node that lags may say otherwise.
    pub(super) used: u64,
}

impl Sender {
    /// Creates a sender that remembers its transactions only while it lives.
    pub fn new(node: &Node, wallet: &Wallet) -> Self {
        let (node, wallet, journal) = (node.clone(), wallet.clone(), Journal::default());
        Self { node, wallet, journal, replaces_unlisted: false, tell: |_| {}, used: 0 }
    }

    /// Keeps the wallet's journal in `folder`, and takes up what an earlier sender has left there.
    /// It fails while another sender has the same wallet and folder.
    pub fn with_journal(self, folder: StateFolder) -> Result<Self> {
        let journal = Journal::open(folder, self.address()).map_err(ChainError::Journal)?;
        Ok(Self { journal, ..self })
    }

    /// Says whether to replace a waiting transaction that the journal does not list. By default the
    /// sender waits for it, since another program may have sent it.
    #[must_use]
    pub fn replacing_unlisted(self, replaces_unlisted: bool) -> Self {
        Self { replaces_unlisted, ..self }
    }

    /// Hands each [`Notice`] to `tell`.
    #[must_use]
    pub fn telling(self, tell: fn(Notice)) -> Self {
        Self { tell, ..self }
    }

    /// Returns the address of the sender's wallet.
    pub fn address(&self) -> Address {
        self.wallet.address()
    }
}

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
