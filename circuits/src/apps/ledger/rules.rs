//! The ledger's transition.
//!
//! A key is `(kind, asset, account)`, and a record `(owner, nonces, amount)`. An asset's record
//! holds what has *not* been issued, from `2^128 − 1` down. So issue, transfer and retire are all
//! one move between two records of an asset, whose amounts always add up to `2^128 − 1`: every
//! stored amount has 128 bits, and no credit can overflow.

use sumac_protocol::field::from_u128;

use crate::{
    api::{Num, Uint},
    slot::{OWNER, Slot},
};

/// The field of a record that holds its amount.
pub const AMOUNT: usize = 2;

pub(super) const KIND_BITS: usize = 2;
pub(super) const ASSET_BITS: usize = 64;
pub(super) const ACCOUNT_BITS: usize = 128;
pub(super) const KEY_BITS: usize = KIND_BITS + ASSET_BITS + ACCOUNT_BITS;
const AMOUNT_BITS: usize = 128;

/// The kind of a record.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Admin = 0,
    Asset = 1,
    Account = 2,
}

/// The first field of an operation. The others are its target, its amount and a public key.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Read = 0,
    CreateAsset = 1,
    OpenAccount = 2,
    Issue = 3,
    Transfer = 4,
    Retire = 5,
    RotateKey = 6,
}

impl From<Code> for usize {
    fn from(code: Code) -> Self {
        code as Self
    }
}

/// The first field of a response, if it is not 0. The second is the home record's amount.
pub(super) const INSUFFICIENT_FUNDS: u64 = 1;
pub(super) const UNKNOWN_RECIPIENT: u64 = 2;
pub(super) const ALREADY_EXISTS: u64 = 3;

pub(super) fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
    use Code::{CreateAsset, Issue, OpenAccount, Retire, RotateKey, Transfer};
    let cs = slot.cs();
    let [code, target, amount, key] = slot.operation()[..] else { unreachable!("four fields") };
    let op = code.to_case::<7>("the ledger's operation is a known one");
    let target = target.to_bits("a target has 128 bits", ACCOUNT_BITS);
    let amount = amount.to_uint("an amount has 128 bits", AMOUNT_BITS);
    let (opens, moves) = (op.is([CreateAsset, OpenAccount]), op.is([Issue, Transfer, Retire]));
    slot.require_public_key(op.is([CreateAsset, OpenAccount, RotateKey]), key);

    // Who may ask. Whoever owns a record may read it and rotate its key.
    let home_bits = slot.home_key().to_bits("a ledger key has 194 bits", KEY_BITS);
    let home_key = home_bits.slice(0..KEY_BITS);
    let kind = home_bits.slice(ASSET_BITS + ACCOUNT_BITS..KEY_BITS).num();
    let only = |rule, codes: &[Code], entitled: Kind| {
        op.is(codes.iter().copied()).enforce_implies_zero(rule, kind - entitled as u64);
    };
    only("only the admin creates assets", &[CreateAsset], Kind::Admin);
    only("only an asset's owner opens accounts and issues", &[OpenAccount, Issue], Kind::Asset);
    only("only an account's owner transfers and retires", &[Transfer, Retire], Kind::Account);

    // The other record. Its kind follows from the operation, and its asset is the home's unless new.
    let is_asset = op.is([CreateAsset, Retire]);
    let kind = |kind: Kind| Uint::constant(cs, kind as u128, KIND_BITS);
    let home_asset = home_bits.slice(ACCOUNT_BITS..ACCOUNT_BITS + ASSET_BITS);
    let (no_account, account) =
        (Uint::constant(cs, 0, ACCOUNT_BITS), target.slice(0..ACCOUNT_BITS));
    let other_key = Uint::select(is_asset, kind(Kind::Asset), kind(Kind::Account))
        .followed_by(Uint::select(op.is([CreateAsset]), target.slice(0..ASSET_BITS), home_asset))
        .followed_by(Uint::select(is_asset, no_account, account));
    let to_self = other_key.num().equals(home_key);

    let mut home = slot.authenticate(home_key);
    let mut other = slot.lock_if((opens | moves) & !to_self, other_key);

    // Every record has an owner, and no owner is 0.
    let exists = to_self | !other.value[OWNER].is_zero();
    let balance = Uint::assume(home.value[AMOUNT], AMOUNT_BITS); // See the top of the file.
    let short = balance.less_than(amount);
    let status = (moves & exists & short) * INSUFFICIENT_FUNDS
        + (moves & !exists) * UNKNOWN_RECIPIENT
        + (opens & exists) * ALREADY_EXISTS;

    let moved = (moves & exists & !short & !to_self) * amount;
    home.value[AMOUNT] -= moved;
    other.value[AMOUNT] += moved;

    let opened = opens & !exists;
    other.value[OWNER] += opened * key;
    other.value[AMOUNT] += (opened & is_asset) * from_u128(u128::MAX);

    home.value[OWNER] = op.is([RotateKey]).select(key, home.value[OWNER]);

    let response = vec![status, home.value[AMOUNT]];
    slot.unlock(home);
    slot.unlock(other);
    response
}
