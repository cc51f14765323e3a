//! Decodes a ledger operation in the circuit, checks who may sign it, and derives its records' keys.
//!
//! See docs/protocol.md#the-ledger.

use sumac_circuits::{
    api::{Bit, Num, OneHot, Uint},
    slot::Slot,
};

use super::{
    operation::{COUNTER_AT, Code, Code::*, FOLLOWING_AT, HEAD_BITS},
    records::{KEY_BITS, KIND_BITS, Kind},
};
use crate::layout::{ACCOUNT_BITS, AMOUNT_BITS, ASSET_BITS, KIND_AT};

/// The operations that take their amount from the home.
pub(super) const PAY: [Code; 4] = [Issue, Transfer, Retire, Hold];

/// The operations that finish a hold.
pub(super) const FINISH: [Code; 4] = [Capture, CaptureAll, Void, Release];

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
        let [head, target, amount, last] = slot.fields();
        let head = head.to_bits("a head has 55 bits", HEAD_BITS);
        let op = head.slice(0..FOLLOWING_AT).num().to_case("the ledger's operation is a known one");
        let counter = head.slice(COUNTER_AT..HEAD_BITS);
        let target = target.to_bits("a target has 128 bits", ACCOUNT_BITS);
        let amount = amount.to_uint("an amount has 128 bits", AMOUNT_BITS);
        slot.require_public_key(op.is([CreateAsset, OpenAccount, RotateKey]), last);

        // Check who may sign. The owner of any record may read the record and rotate its key.
        let bits = slot.home_key().to_bits("a ledger key has 194 bits", KEY_BITS);
        let (home, home_kind) = (bits.slice(0..KEY_BITS), bits.slice(KIND_AT..KEY_BITS));
        let only = |rule, asked: Bit<'c>, entitled: Kind| {
            asked.enforce_implies_zero(rule, home_kind.num() - entitled as u64);
        };
        let has_hold = op.is(FINISH.into_iter().chain([Hold]));
        let issuing = op.is([OpenAccount, Issue]);
        only("only the admin creates assets", op.is([CreateAsset]), Kind::Admin);
        only("only an asset's owner opens accounts and issues", issuing, Kind::Asset);
        let spending = op.is([Transfer, Retire]);
        only("only an account's owner transfers and retires", spending, Kind::Account);
        only("only an account's owner is party to a hold", has_hold, Kind::Account);
        bits.bit(KEY_BITS - 1).enforce_implies("a hold is nobody's home", !bits.bit(KEY_BITS - 2));

        // The operation decides the other record's kind. Its asset is the home's, except in
        // `CreateAsset`.
        let kind = |kind: Kind| Uint::constant(cs, kind as u128, KIND_BITS);
        let is_asset = op.is([CreateAsset, Retire]);
        let home_asset = bits.slice(ACCOUNT_BITS..KIND_AT);
        let (no_account, account) =
            (Uint::constant(cs, 0, ACCOUNT_BITS), target.slice(0..ACCOUNT_BITS));
        let other_kind = Uint::select(is_asset, kind(Kind::Asset), kind(Kind::Account));
        let asset = Uint::select(op.is([CreateAsset]), target.slice(0..ASSET_BITS), home_asset);
        let other =
            other_kind.followed_by(asset).followed_by(Uint::select(is_asset, no_account, account));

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
