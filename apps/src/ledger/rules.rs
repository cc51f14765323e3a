//! The ledger's transition function.
//!
//! An asset's record holds the amount that has *not* been issued, starting at `2^128 − 1`. Every
//! operation moves funds among an asset's record, its accounts and its holds, whose amounts always add
//! up to `2^128 − 1`. So every stored amount fits in 128 bits, and no credit can overflow.
//!
//! See docs/protocol.md#the-ledger.

use sumac_circuits::{
    api::{Num, Uint, first_of},
    slot::{OWNER, Slot},
};
use sumac_protocol::{field::from_u128, request::COUNTER_BITS};

use super::{
    group::Group,
    operation::Code::*,
    outcome::Verdict,
    records::{EXPIRY, PAYEE},
    request::{FINISH, PAY, Request},
};
use crate::layout::{AMOUNT, AMOUNT_BITS};

/// Runs one step. Returns the status, and the home's amount afterwards.
pub(super) fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
    let request = Request::of(slot);
    let group = Group::join(slot, &request);
    let Request { op, amount, owner, .. } = request;
    let (opens, pays, finishes) = (op.is([CreateAsset, OpenAccount]), op.is(PAY), op.is(FINISH));

    let to_self = request.other.num().equals(request.home);
    let mut home = slot.authenticate(request.home);
    let mut other = slot.lock_if(!op.is([Read, RotateKey]) & !to_self, request.other);
    let mut hold = slot.lock_if(request.has_hold, request.hold);

    // Every asset and account has a nonzero owner, and every open hold has a nonzero payee.
    let exists = to_self | !other.value[OWNER].is_zero();
    let open = hold.value[PAYEE].equals(request.payee) & !group.has_touched(request.hold);
    let held = hold.value[AMOUNT];
    // Amounts have 128 bits (see the file's header). A stored expiry was range-checked as a counter.
    let funds = finishes.select(held, home.value[AMOUNT] + group.withheld_from(request.home));
    let short = Uint::assume(funds, AMOUNT_BITS).less_than(amount);
    let expiry = op.is([Hold]).select(request.counter, hold.value[EXPIRY]);
    let expired = Uint::assume(expiry, COUNTER_BITS).less_than(slot.seq());

    let (status, allowed) = first_of([
        (opens & exists, Verdict::AlreadyExists),
        (pays & !exists, Verdict::UnknownRecipient),
        (finishes & !open, Verdict::UnknownHold),
        (op.is([Hold, Capture, CaptureAll]) & expired, Verdict::HoldExpired),
        (op.is([Release]) & !expired, Verdict::HoldNotExpired),
        (pays & short, Verdict::InsufficientFunds),
        (op.is([Capture]) & short, Verdict::ExceedsHold),
    ]);

    // Each record's gain. When a hold finishes, the signer gets `taken` and the other party the rest.
    let taken = op.is([Capture]) * amount + op.is([CaptureAll, Release]) * held;
    let home_gain = taken - pays * amount;
    let other_gain = op.is([Issue, Transfer, Retire]) * amount + finishes * held - taken;
    let (status, done) = group.judge(slot, &request, (status, allowed), [home_gain, other_gain]);

    home.value[AMOUNT] += done * (home_gain + to_self * other_gain);
    other.value[AMOUNT] += done * other_gain;

    let (made, finished) = (done & op.is([Hold]), done & finishes);
    let new = [request.payee, request.counter.num(), amount.num()];
    for (field, new) in hold.value.iter_mut().zip(new) {
        *field = made.select(new, !finished * *field);
    }

    let opened = done & opens;
    other.value[OWNER] += opened * owner;
    other.value[AMOUNT] += (opened & op.is([CreateAsset])) * from_u128(u128::MAX);
    home.value[OWNER] = op.is([RotateKey]).select(owner, home.value[OWNER]);

    let response = vec![status, home.value[AMOUNT]];
    [home, other, hold].into_iter().for_each(|lock| slot.unlock(lock));
    response
}
