//! Decodes the responses in the key-value store's receipts. See docs/protocol.md#the-key-value-store.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use sumac_framework::app::{State, StateError};
use sumac_protocol::{F, field::low_u128, name::Name};
use utoipa::ToSchema;

use super::{operation::Access, value::Value};
use crate::numbering::{into_number, verdict};

/// How a request ended. Every verdict except `ok` is a refusal, which uses the nonce and writes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The request took effect. Its sequence number is the version of each item that it wrote.
    Ok = 0,
    /// An item did not have the version that the request required.
    VersionConflict = 1,
    /// An item to insert, or the client to register, already exists.
    AlreadyExists = 2,
}

into_number!(Verdict => u64);

/// The result of a request to the key-value store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// Each accessed item, as it was before the request.
    pub items: Vec<Item>,
}

impl Outcome {
    /// Decodes the response to `accesses`, in a store whose slots have `width` accesses.
    pub(super) fn from_response(
        accesses: &[Access],
        response: &[F],
        width: usize,
        state: &dyn State,
    ) -> Result<Self, StateError> {
        let result = (response.len() == 1 + 2 * width).then(|| verdict(response[0])).flatten();
        let result = result.ok_or_else(|| StateError("not a store's response".to_owned()))?;
        let items = accesses.iter().zip(response[1..].chunks_exact(2)).map(|(access, read)| {
            Item::new(access.parts().1, read, matches!(access, Access::Get { .. }).then_some(state))
        });
        Ok(Self { result, items: items.collect::<Result<_, _>>()? })
    }
}

/// An item in the key-value store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Item {
    /// The item's key.
    pub key: Name,
    /// The sequence number of the item's last write, or 0 if the item is absent.
    pub version: u64,
    /// The item's value. An outcome includes the value only for a `get` of an item that exists.
    pub value: Option<Value>,
}

impl Item {
    /// Decodes an item's record. The value is loaded only if `state` is given.
    pub(super) fn new(
        key: &Name,
        record: &[F],
        state: Option<&dyn State>,
    ) -> Result<Self, StateError> {
        let version = low_u128(record[0]) as u64;
        let value = state.filter(|_| version != 0).map(|state| Value::load(record[1], state));
        Ok(Self { key: key.clone(), version, value: value.transpose()? })
    }
}
