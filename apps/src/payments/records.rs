//! A bank's records, and their keys. Assets and accounts have the same keys as in the ledger.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | The admin | `0, 0, 0` | owner, nonces, 0, 0 |
//! | An asset | `1, asset, 0` | owner, nonces, what has not been issued, 0 |
//! | An account | `2, asset, account` | owner, nonces, balance, 0 |
//! | A link | `3, asset, tag` | owner, nonces, headroom, the other bank's id |
//! | The relay | `4, 0, 0` | owner, nonces, 0, 0 |
//! | A note that was sent | `5`, 192 bits of its hash | 0, the payer's key, amount, its hash |
//! | A note that was received | the same | 0, 0, 0, its hash |
//!
//! A note's owner is 0, for which no signature verifies, so a note cannot be a home. A link's tag, the
//! low bits of the other bank's id, only locates the record: the rules compare the whole id.
//!
//! See docs/protocol.md#the-payment-network.

use sumac_protocol::{
    F,
    encoding::Element,
    field::{low_u128, to_limbs},
    name::Name,
    request::COUNTER_BITS,
};

use crate::{
    layout::{KIND_AT, key},
    ledger::records::asset_id,
};

pub(super) const KIND_BITS: usize = 3;
pub(super) const KEY_BITS: usize = KIND_BITS + KIND_AT;
pub(super) const TAG_BITS: usize = 2 * COUNTER_BITS;

/// The field of a link that holds the other bank's id.
pub const BANK: usize = 3;

/// The field of a sent note's record that holds the key of the payer's account.
pub(super) const PAYER: usize = 1;
pub(super) const HASH: usize = 3;

/// The kind of a record.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Admin = 0,
    Asset = 1,
    Account = 2,
    Link = 3,
    Relay = 4,
    Note = 5,
}

pub(super) fn tag(bank: Element) -> u128 {
    low_u128(bank.0) % (1 << TAG_BITS)
}

/// The key of a link's record.
pub fn link_key(asset: &Name, bank: Element) -> F {
    key(Kind::Link as u8, asset_id(asset).0, tag(bank))
}

/// The key of the relay's record.
pub fn relay_key() -> F {
    key(Kind::Relay as u8, 0, 0)
}

/// The key of the record of the note with this hash.
pub fn note_key(note: Element) -> F {
    key(Kind::Note as u8, to_limbs(note.0)[2], low_u128(note.0))
}
