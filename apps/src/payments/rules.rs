//! A bank's transition function.
//!
//! An asset's record holds the amount that has *not* been issued, starting at `2^128 − 1`. Every
//! operation moves funds among that record, the asset's accounts, its links and its sent notes. Their
//! amounts always add up to `2^128 − 1`, so no amount can wrap, whatever another bank does.
//!
//! | | Takes from | Gives to |
//! |---|---|---|
//! | Issue, raise a limit | The asset | An account, a link |
//! | Retire, lower a limit | An account, a link | The asset |
//! | Transfer | An account | An account |
//! | Debit | An account | The note |
//! | Credit | The link | An account |
//! | Refund | The note | The account that paid |
//! | Settle | The note | The link |
//!
//! See docs/protocol.md#the-payment-network.

use sumac_circuits::{
    api::{Num, Uint, first_of},
    slot::{OWNER, Slot},
};
use sumac_protocol::field::from_u128;

use super::{
    list::{self, Event},
    operation::Code::*,
    outcome::Verdict,
    records::{BANK, HASH, KEY_BITS, PAYER},
    request::{APPOINT, FINISH, RECEIVE, Request},
};
use crate::layout::{AMOUNT, AMOUNT_BITS};

/// Runs one step. Returns the status, the home's amount afterwards, and the listed note's hash or 0.
pub(super) fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
    let request = Request::of(slot);
    let Request { op, amount, bank, owner, .. } = request;
    let (receives, finishes) = (op.is(RECEIVE), op.is(FINISH));

    let mut home = slot.authenticate(request.home);
    let carries = slot.active() & op.is([Credit, Refund, Settle]);
    carries.enforce_implies_zero("a link is for one bank's notes", home.value[BANK] - bank);

    // A bank has no link to itself, so it can never refund or settle a note that it received.
    let mut note = slot.lock_if(request.has_note, request.note_key);
    let (fresh, open) = (note.value[HASH].is_zero(), note.value[HASH].equals(request.note));
    // A stored payer fits in `KEY_BITS`, because it was a range-checked home key.
    let payer = Uint::assume(note.value[PAYER], KEY_BITS);
    let key = Uint::select(op.is([Refund]), payer, request.other);
    let to_self = key.num().equals(request.home);
    let mut other = slot.lock_if(!op.is([Read, RotateKey, Return, Settle]) & !to_self, key);

    // Every asset, account and link has a nonzero owner.
    let exists = to_self | !other.value[OWNER].is_zero();
    let linked = exists & other.value[BANK].equals(bank);
    // Every amount fits in 128 bits (see the file's header).
    let funds = op.is([LowerLimit]).select(other.value[AMOUNT], home.value[AMOUNT]);
    let short = Uint::assume(funds, AMOUNT_BITS).less_than(amount);
    let pays = op.is([Issue, Transfer, Retire, RaiseLimit, Debit]);

    let (status, done) = first_of([
        (op.is([CreateAsset, OpenAccount]) & exists, Verdict::AlreadyExists),
        (op.is([Link]) & bank.equals(slot.service()), Verdict::UnknownBank),
        (op.is([Link]) & exists & !linked, Verdict::AlreadyExists),
        (op.is([RaiseLimit, LowerLimit, Debit]) & !linked, Verdict::UnknownBank),
        (op.is([Debit, Credit, Return]) & !fresh, Verdict::DuplicateNote),
        (finishes & !open, Verdict::UnknownNote),
        (op.is([Issue, Transfer, Credit]) & !exists, Verdict::UnknownRecipient),
        (op.is([Credit]) & short, Verdict::OverLimit),
        ((pays | op.is([LowerLimit])) & short, Verdict::InsufficientFunds),
    ]);

    // A note's hash binds its amount and its asset, so what leaves a note is what was put there.
    let moved = done * amount;
    let to_other = op.is([Issue, Transfer, Retire, RaiseLimit, Credit, Refund]).num();
    let other_gain = moved * (to_other - op.is([LowerLimit]));
    let note_gain = moved * (op.is([Debit]).num() - finishes);
    home.value[AMOUNT] += to_self * other_gain - other_gain - note_gain;
    other.value[AMOUNT] += other_gain;
    note.value[AMOUNT] += note_gain;

    // A received note is kept forever, credited or not. A refunded or settled note is deleted.
    let (debited, received, finished) = (done & op.is([Debit]), receives & fresh, done & finishes);
    note.value[PAYER] = debited.select(request.home, !finished * note.value[PAYER]);
    note.value[HASH] = (debited | received).select(request.note, !finished * note.value[HASH]);

    other.value[OWNER] = (done & op.is(APPOINT)).select(owner, other.value[OWNER]);
    other.value[BANK] = (done & op.is([Link])).select(bank, other.value[BANK]);
    other.value[AMOUNT] += (done & op.is([CreateAsset])) * from_u128(u128::MAX);
    home.value[OWNER] = op.is([RotateKey]).select(owner, home.value[OWNER]);

    let credited = done & op.is([Credit]);
    let events = [
        (debited, Event::Debited),
        (credited, Event::Credited),
        (received & !credited, Event::Returned),
        (done & op.is([Refund]), Event::Refunded),
        (done & op.is([Settle]), Event::Settled),
    ];
    let listed = list::emit(slot, &request, events);

    let response = vec![status, home.value[AMOUNT], listed];
    [home, note, other].into_iter().for_each(|lock| slot.unlock(lock));
    response
}
