//! Decodes a bank's operation in the circuit, checks who may sign it, and derives its records' keys.
//!
//! See docs/protocol.md#the-payment-network.

use sumac_circuits::{
    api::{Bit, Num, OneHot, Uint},
    gadgets::poseidon::hash,
    slot::Slot,
};
use sumac_protocol::{
    F,
    field::{power_of_two, to_limbs},
};

use super::{
    operation::{CODE_BITS, Code, Code::*, EPOCH_AT, HEAD_BITS, NOTE_HASH},
    records::{KEY_BITS, KIND_BITS, Kind},
};
use crate::layout::{ACCOUNT_BITS, AMOUNT_BITS, ASSET_BITS, KIND_AT};

/// The operations that give the other record an owner.
pub(super) const APPOINT: [Code; 4] = [CreateAsset, OpenAccount, AppointRelay, Link];

/// The operations that take in another bank's note.
pub(super) const RECEIVE: [Code; 2] = [Credit, Return];

/// The operations that finish a note that this bank sent.
pub(super) const FINISH: [Code; 2] = [Refund, Settle];

/// An operation whose fields are in range, and whose home is of a kind that may ask for it.
pub(super) struct Request<'c> {
    pub op: OneHot<'c, 16>,
    pub amount: Uint<'c>,
    /// The other bank's id.
    pub bank: Num<'c>,
    /// The epoch of the other bank in which the signer claims to have seen the note.
    pub epoch: Num<'c>,
    /// The last field, as the public key of an operation that sets an owner.
    pub owner: Num<'c>,
    /// The key of the signer's record.
    pub home: Uint<'c>,
    /// The key of the account, asset, link or relay that the operation names.
    pub other: Uint<'c>,
    /// Whether the operation is about a note.
    pub has_note: Bit<'c>,
    /// The note's hash, or 0.
    pub note: Num<'c>,
    /// The key of the note's record.
    pub note_key: Uint<'c>,
}

impl<'c> Request<'c> {
    pub fn of(slot: &Slot<'c, '_>) -> Self {
        let cs = slot.cs();
        let [head, target, amount, bank, named_asset, last] = slot.fields();
        let head = head.to_bits("a bank's head has 100 bits", HEAD_BITS);
        let op = head.slice(0..CODE_BITS).num().to_case("the bank's operation is a known one");
        let target = target.to_bits("a bank's target has 128 bits", ACCOUNT_BITS);
        let amount = amount.to_uint("a bank's amount has 128 bits", AMOUNT_BITS);
        slot.require_public_key(op.is(APPOINT.into_iter().chain([RotateKey])), last);

        // Check who may sign. The owner of any record may read the record and rotate its key.
        let bits = slot.home_key().to_bits("a bank's key has 195 bits", KEY_BITS);
        let only = |rule, codes: &[Code], entitled: Kind| {
            let mismatch = bits.slice(KIND_AT..KEY_BITS).num() - entitled as u64;
            op.is(codes.iter().copied()).enforce_implies_zero(rule, mismatch);
        };
        let issuing = [OpenAccount, Issue, Link, RaiseLimit, LowerLimit];
        let founding = [CreateAsset, AppointRelay];
        only("only a bank's admin makes assets and the relay", &founding, Kind::Admin);
        only("only an asset's owner opens, issues and links", &issuing, Kind::Asset);
        only("only an account's owner pays", &[Transfer, Retire, Debit], Kind::Account);
        only("only a link's owner carries notes", &[Credit, Refund, Settle], Kind::Link);
        only("only the relay turns notes away", &[Return], Kind::Relay);

        // The operation decides the other record's kind. Its asset is the home's, except in
        // `CreateAsset`. The admin's asset is 0, because no other key of the admin's kind ever gets an
        // owner.
        let is_account = op.is([OpenAccount, Issue, Transfer, Credit]);
        let is_link = op.is([Link, RaiseLimit, LowerLimit, Debit]);
        let kind = op.is([CreateAsset, Retire]) * Kind::Asset as u64
            + is_account * Kind::Account as u64
            + is_link * Kind::Link as u64
            + op.is([AppointRelay]) * Kind::Relay as u64;
        let (asset, account) = (bits.slice(ACCOUNT_BITS..KIND_AT), target.slice(0..ACCOUNT_BITS));
        let name = is_account * account + is_link * head.slice(CODE_BITS..HEAD_BITS);
        // At most one term of each sum is not 0.
        let other = Uint::assume(kind, KIND_BITS)
            .followed_by(Uint::select(op.is([CreateAsset]), target.slice(0..ASSET_BITS), asset))
            .followed_by(Uint::assume(name, ACCOUNT_BITS));

        // One of the note's two banks is always this bank, and a debit's `seq` becomes the note's. Only
        // a return names the asset, which this bank need not have, and a return moves no funds.
        let has_note = op.is(RECEIVE.into_iter().chain(FINISH).chain([Debit]));
        let source = op.is(RECEIVE).select(bank, slot.service());
        let destination = bank + slot.service() - source;
        let seq = op.is([Debit]).select(slot.seq(), head.slice(CODE_BITS..EPOCH_AT));
        let asset = op.is([Return]).select(named_asset, asset);
        let opening = [source, destination, seq, account.num(), asset, amount.num(), last];
        let note = has_note * cs.scope("note", || hash(NOTE_HASH, &opening));
        let low = cs.scope("note", || low_192_bits(note));

        Self {
            op,
            amount,
            bank,
            epoch: head.slice(EPOCH_AT..HEAD_BITS).num(),
            owner: last,
            home: bits.slice(0..KEY_BITS),
            other,
            has_note,
            note,
            note_key: Uint::constant(cs, Kind::Note as u128, KIND_BITS).followed_by(low),
        }
    }
}

/// The low 192 bits of `x`, read as an integer below `p`. Accepting the bits of `x + p` as well would
/// give a note a second record.
///
/// About one element in 2^63 has the same top limb as `p` and cannot satisfy these constraints. A debit
/// whose note has such a hash is not admitted.
fn low_192_bits(x: Num<'_>) -> Uint<'_> {
    const RULE: &str = "a note has one key";
    let top = |x: F| to_limbs(x)[3];
    let high = x.cs().hint("a note's top limb", top(x.value()).into());
    // 0 ≤ high < top(p), so low + 2^192·high < p, and the equation holds among integers.
    high.to_uint(RULE, 63);
    (-high + (top(-F::from(1)) - 1)).to_uint(RULE, 63);
    (x - high * power_of_two(KIND_AT)).to_uint(RULE, KIND_AT)
}
