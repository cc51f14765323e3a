//! Decodes a ledger operation in the circuit, checks who may sign it, and derives its records' keys.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | The admin | `0, 0, 0` | owner, nonces, 0 |
//! | An asset | `1, asset, 0` | owner, nonces, what has not been issued |
//! | An account | `2, asset, account` | owner, nonces, balance |
//! | A hold | `3, number, payer` | the payee's key, expiry, amount |
//!
//! A hold's number is the sequence number of the request that made it, so no two share a key.
//!
//! See docs/protocol.md#the-ledger.

use Code::{
    Capture, CaptureAll, CreateAsset, Hold, Issue, OpenAccount, Release, Retire, RotateKey,
    Transfer, Void,
};
use sumac_circuits::{
    api::{Bit, Num, OneHot, Uint},
    slot::Slot,
};
use sumac_protocol::request::COUNTER_BITS;

const KIND_BITS: usize = 2;
pub(super) const ASSET_BITS: usize = 64;
pub(super) const ACCOUNT_BITS: usize = 128;
pub(super) const KEY_BITS: usize = KIND_BITS + ASSET_BITS + ACCOUNT_BITS;
pub(super) const AMOUNT_BITS: usize = 128;

/// The bit offset of the number of legs that follow. An operation's first field, its head, holds from
/// the lowest bit up: the code, that number, and a counter (a new hold's expiry or a hold's number).
pub(super) const FOLLOWING_AT: usize = 4;
pub(super) const COUNTER_AT: usize = 7;
pub(super) const HEAD_BITS: usize = COUNTER_AT + COUNTER_BITS;

/// The kind of a record.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Admin = 0,
    Asset = 1,
    Account = 2,
    Hold = 3,
}

/// The kind of an operation.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Read = 0,
    CreateAsset = 1,
    OpenAccount = 2,
    Issue = 3,
    Transfer = 4,
    Retire = 5,
    RotateKey = 6,
    Hold = 7,
    Capture = 8,
    CaptureAll = 9,
    Void = 10,
    Release = 11,
}

/// The operations that take their amount from the home.
pub(super) const PAY: [Code; 4] = [Issue, Transfer, Retire, Hold];

/// The operations that finish a hold.
pub(super) const FINISH: [Code; 4] = [Capture, CaptureAll, Void, Release];

impl From<Code> for usize {
    fn from(code: Code) -> Self {
        code as Self
    }
}

/// An operation whose fields are in range, and whose home is of a kind that may ask for it.
pub(super) struct Request<'c> {
    pub op: OneHot<'c, 12>,
    pub head: Uint<'c>,
    pub following: Uint<'c>,
    pub counter: Uint<'c>,
    pub target: Uint<'c>,
    pub amount: Uint<'c>,
    /// The fourth field, as the public key of an operation that sets an owner.
    pub owner: Num<'c>,
    /// The fourth field of an operation that moves funds: its group's hash, or 0.
    pub group: Num<'c>,
    /// The key of the signer's record.
    pub home: Uint<'c>,
    /// The key of the other account, or of the asset that is created or retired to.
    pub other: Uint<'c>,
    /// Whether the operation makes or finishes a hold.
    pub has_hold: Bit<'c>,
    /// The key of the hold that the operation makes or finishes.
    pub hold: Uint<'c>,
    /// The key of the account that the operation names as the hold's payee.
    pub payee: Num<'c>,
}

impl<'c> Request<'c> {
    pub fn of(slot: &Slot<'c, '_>) -> Self {
        let cs = slot.cs();
        let [head, target, amount, last] = slot.operation()[..] else {
            unreachable!("four fields")
        };
        let head = head.to_bits("a head has 55 bits", HEAD_BITS);
        let op = head.slice(0..FOLLOWING_AT).num().to_case("the ledger's operation is a known one");
        let counter = head.slice(COUNTER_AT..HEAD_BITS);
        let target = target.to_bits("a target has 128 bits", ACCOUNT_BITS);
        let amount = amount.to_uint("an amount has 128 bits", AMOUNT_BITS);
        slot.require_public_key(op.is([CreateAsset, OpenAccount, RotateKey]), last);

        // Check who may sign. The owner of any record may read the record and rotate its key.
        let bits = slot.home_key().to_bits("a ledger key has 194 bits", KEY_BITS);
        let (home, home_kind) =
            (bits.slice(0..KEY_BITS), bits.slice(KEY_BITS - KIND_BITS..KEY_BITS));
        let only = |rule, asked: Bit<'c>, entitled: Kind| {
            asked.enforce_implies_zero(rule, home_kind.num() - entitled as u64);
        };
        let has_hold = op.is(FINISH.into_iter().chain([Hold]));
        let issuing = op.is([OpenAccount, Issue]);
        only("only the admin creates assets", op.is([CreateAsset]), Kind::Admin);
        only("only an asset's owner opens accounts and issues", issuing, Kind::Asset);
        only(
            "only an account's owner transfers and retires",
            op.is([Transfer, Retire]),
            Kind::Account,
        );
        only("only an account's owner is party to a hold", has_hold, Kind::Account);
        bits.bit(KEY_BITS - 1).enforce_implies("a hold is nobody's home", !bits.bit(KEY_BITS - 2));

        // The operation decides the other record's kind. Its asset is the home's, except in
        // `CreateAsset`.
        let kind = |kind: Kind| Uint::constant(cs, kind as u128, KIND_BITS);
        let is_asset = op.is([CreateAsset, Retire]);
        let home_asset = bits.slice(ACCOUNT_BITS..ACCOUNT_BITS + ASSET_BITS);
        let (no_account, account) =
            (Uint::constant(cs, 0, ACCOUNT_BITS), target.slice(0..ACCOUNT_BITS));
        let other = Uint::select(is_asset, kind(Kind::Asset), kind(Kind::Account))
            .followed_by(Uint::select(
                op.is([CreateAsset]),
                target.slice(0..ASSET_BITS),
                home_asset,
            ))
            .followed_by(Uint::select(is_asset, no_account, account));

        // The hold. Its payer makes and releases it, and its payee captures and voids it.
        let by_payer = op.is([Hold, Release]);
        let number = Uint::select(op.is([Hold]), slot.seq(), counter);
        let hold = kind(Kind::Hold)
            .followed_by(Uint::assume(number.num(), ASSET_BITS)) // It is narrower than that.
            .followed_by(Uint::select(by_payer, bits.slice(0..ACCOUNT_BITS), account));

        Self {
            op,
            head: head.slice(0..HEAD_BITS),
            following: head.slice(FOLLOWING_AT..COUNTER_AT),
            counter,
            target: account,
            amount,
            owner: last,
            group: op.is(PAY.into_iter().chain(FINISH)) * last,
            home,
            other,
            has_hold,
            hold,
            payee: by_payer.select(other, home),
        }
    }
}
