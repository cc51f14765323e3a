//! Records and seals, and their bytes in the database.

use serde::{Deserialize, Serialize};

use crate::{Entry, Result, StoreError};

/// A record's key. Keys are audited in the order of their bytes.
pub type Key = [u8; 32];

/// The unit of a service's state, which is stored under a [`Key`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The sequence number of the last request that touched the record.
    pub time: u64,
    /// The record's value. If every byte is zero, the record is deleted.
    pub value: Vec<u8>,
}

impl Record {
    /// Whether the record counts as stored once every request up to `last_seal` is sealed. The audit
    /// drops a deleted record with its epoch, whenever it leaves the disk.
    pub fn outlives(&self, last_seal: u64) -> bool {
        self.time > last_seal || self.value.iter().any(|&byte| byte != 0)
    }

    pub(crate) fn encode(time: u64, value: &[u8]) -> Vec<u8> {
        [&time.to_be_bytes(), value].concat()
    }

    pub(crate) fn under_key(entry: Result<Entry>) -> Result<(Key, Self)> {
        let (key, value) = entry?;
        let key = key.try_into().map_err(|_| StoreError::Damaged("a malformed key"))?;
        Ok((key, Self::decode(&value)?))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let (time, value) =
            bytes.split_first_chunk().ok_or(StoreError::Damaged("a short record"))?;
        Ok(Self { time: u64::from_be_bytes(*time), value: value.to_vec() })
    }
}

/// The end of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The epoch's number, counted from 1.
    pub epoch: u64,
    /// The epoch's last sequence number.
    pub last: u64,
    /// When the epoch was sealed, in seconds since 1970.
    pub sealed_at: u64,
}

impl Seal {
    pub(crate) fn encode(&self) -> Vec<u8> {
        [self.last.to_be_bytes(), self.sealed_at.to_be_bytes()].concat()
    }

    pub(crate) fn decode(epoch: u64, bytes: &[u8]) -> Result<Self> {
        let (&[last, sealed_at], []) = bytes.as_chunks() else {
            return Err(StoreError::Damaged("a malformed seal"));
        };
        Ok(Self { epoch, last: u64::from_be_bytes(last), sealed_at: u64::from_be_bytes(sealed_at) })
    }
}
