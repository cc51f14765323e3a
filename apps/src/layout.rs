//! The parts of a record's layout that several apps share. See docs/protocol.md#the-ledger.

use sumac_protocol::{
    F,
    encoding::Transcript,
    field::{from_u128, power_of_two},
    name::Name,
};

/// The field of a record that holds its amount. An order keeps its quantity there, a market its rebate,
/// and the token's queue its count.
pub const AMOUNT: usize = 2;
pub(crate) const AMOUNT_BITS: usize = 128;

pub(crate) const ASSET_BITS: usize = 64;
/// The width of an account's id, and of a trader's.
pub(crate) const ACCOUNT_BITS: usize = 128;
/// The bit offset of a record's kind in its [`key`].
pub(crate) const KIND_AT: usize = ASSET_BITS + ACCOUNT_BITS;

/// The first 64 bits of the hash of an asset's name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct AssetId(pub u64);

/// The first `N` bytes of the hash of `name`, which are the name's id.
pub(crate) fn hash_name<const N: usize>(label: &str, name: &Name) -> [u8; N] {
    let digest = Transcript::new(label).bytes(name.as_str()).finish().0;
    std::array::from_fn(|i| digest[i])
}

/// The key `kind·2^192 + middle·2^128 + low`. Usually `middle` is an asset's id, and `low` an account's.
pub(crate) fn key(kind: u8, middle: u64, low: u128) -> F {
    let high = u128::from(kind) << ASSET_BITS | u128::from(middle);
    from_u128(high) * power_of_two(ACCOUNT_BITS) + from_u128(low)
}
