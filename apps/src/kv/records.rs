//! The key-value store's records, and their keys.
//!
//! A record's key is one flag bit and a 160-bit id. If the flag is set, the record is an item,
//! `(version, data)`, where the version is the sequence number of the last write. Otherwise the record
//! is a client's home, and id 0 is the admin's. In both cases the first field is 0 if and only if the
//! record is absent.
//!
//! See docs/protocol.md#the-key-value-store.

use sumac_protocol::{
    F,
    field::{from_be_bytes, power_of_two},
    name::Name,
};

use crate::layout::hash_name;

pub(super) const ID_BITS: usize = 160;

pub(super) fn item_id(key: &Name) -> F {
    from_be_bytes::<{ ID_BITS / 8 }>(&hash_name("sumac/kv/item", key))
}

/// The key of a client's home record.
pub fn client_key(client: &Name) -> F {
    from_be_bytes::<{ ID_BITS / 8 }>(&hash_name("sumac/kv/client", client))
}

/// The key of an item's record.
pub fn item_key(key: &Name) -> F {
    power_of_two(ID_BITS) + item_id(key)
}
