//! What can go wrong, and which errors may pass without the operator.

use rocksdb::ErrorKind;

use crate::layout::FORMAT;

/// The result of a call to the store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store could not do something. No message of an error that [halts](Self::halts) has a path.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("RocksDB: {0}")]
    Database(rocksdb::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("another process is using the store: stop the service's daemon first")]
    InUse,
    #[error("the store has format {0}, and this build reads formats up to {FORMAT}")]
    Format(u32),
    #[error("it was written under another secrets/blinding.key: is it another service's?")]
    OtherKey,
    #[error("the store is damaged: {0}. Stop the daemon, and run `sumac rebuild`")]
    Damaged(&'static str),
    #[error(
        "the store's journal is damaged: {0}. `sumac rebuild` can mend it only from an archive: \
         otherwise, run `sumac restore`"
    )]
    Journal(&'static str),
    #[error("this copy of the journal is damaged: {0}")]
    Copy(&'static str),
    #[error("another process is writing to it: is a copy of this service running?")]
    CopyInUse,
    #[error(
        "it holds another history than the store: two copies of the service have taken requests"
    )]
    Forked,
    #[error(
        "request {0} has run, and has been pruned to the service's archive, which cannot show it. \
         It may be in the operator's backups"
    )]
    Pruned(u64),
    #[error(
        "the store has been pruned of its requests up to {0}, and no archive that is at hand holds \
         them. `sumac archive start DIR --from BACKUPS` makes one that does. If the store is \
         damaged too, run `sumac restore` instead"
    )]
    PrunedElsewhere(u64),
    #[error("a store is pruned only to its archive, and this one has none")]
    NoArchive,
    #[error("its store is pruned, and reads the pruned requests here, so none can be removed")]
    Claimed,
    /// The store is sound, but something outside it forbids writes.
    #[error("{0}")]
    Held(String),
}

impl StoreError {
    /// Whether the operator has to act. Other errors, such as a full disk, may pass.
    pub fn halts(&self) -> bool {
        !matches!(self, Self::Database(_) | Self::Io(_) | Self::Pruned(_))
    }

    /// Copies an error that halts, for the next caller.
    pub(crate) fn again(&self) -> Self {
        match *self {
            Self::Damaged(what) => Self::Damaged(what),
            Self::Journal(what) => Self::Journal(what),
            _ => Self::Held(self.to_string()),
        }
    }
}

impl From<rocksdb::Error> for StoreError {
    fn from(error: rocksdb::Error) -> Self {
        // RocksDB has no kind of error for a file that has gone.
        if error.kind() == ErrorKind::Corruption || error.as_ref().contains("No such file") {
            tracing::warn!(%error, "RocksDB cannot read a file");
            return Self::Damaged("one of its files is corrupt or missing");
        }
        Self::Database(error)
    }
}
