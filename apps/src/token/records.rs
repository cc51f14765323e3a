//! The token's records, whose keys are Ethereum addresses.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | An account | Its address, never 0 | owner, nonces, balance |
//! | The queue | 0 | 0, 0, the number of its entries that have run |
//!
//! See docs/ethereum.md#layouts-version-1.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_protocol::{
    F,
    encoding::{Bytes, DecodeError},
    field::from_be_bytes,
};
use utoipa::ToSchema;

pub(super) const ADDRESS_BITS: usize = 160;

/// The key of the queue's record.
pub(super) const QUEUE: F = ADMIN_KEY;

/// An Ethereum address. It is printed with `0x`. Parsing accepts either case, and `0x` is optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, pattern = "^(0[xX])?[0-9a-fA-F]{40}$")]
pub struct Address(pub [u8; 20]);

impl Address {
    /// The key of the account record for this address.
    pub fn to_field(self) -> F {
        from_be_bytes(&self.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{}", Bytes(self.0))
    }
}

impl FromStr for Address {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        text.parse().map(|Bytes(bytes)| Self(bytes))
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for Address {
    type Error = DecodeError;

    fn try_from(text: String) -> Result<Self, DecodeError> {
        text.parse()
    }
}
