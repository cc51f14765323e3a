//! The token's transition function.
//!
//! The token has no admin and no issue operation. Funds enter only by a deposit, and a credit is refused
//! if the balance would exceed 128 bits.
//!
//! See docs/ethereum.md#accounts.

use sumac_circuits::{
    api::{Num, OneHot, Uint, first_of},
    slot::{OWNER, Slot},
};
use sumac_protocol::field::from_u128;

use super::{
    crossing::{self, Kind},
    operation::Code::*,
    outcome::Verdict,
    records::{ADDRESS_BITS, QUEUE},
};
use crate::layout::{AMOUNT, AMOUNT_BITS};

/// Runs one step. Returns the status, the account's new balance, and the amount paid out on the chain.
pub(super) fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
    // The target is the recipient of a payment, or the index of an entry of the queue.
    let [code, target, amount, owner] = slot.fields();
    let op: OneHot<'c, 5> = code.to_case("the token's operation is a known one");
    let [transfers, withdraws, rotates, deposits, exits] =
        [Transfer, Withdraw, RotateKey, Deposit, Exit].map(|code| op.is([code]));
    let (pays, queued) = (op.is([Transfer, Withdraw]), op.is([Deposit, Exit]));
    let account = slot.home_key().to_uint("a token's account has 160 bits", ADDRESS_BITS);
    let target = target.to_uint("a token's target has 160 bits", ADDRESS_BITS);
    let amount = amount.to_uint("a token's amount has 128 bits", AMOUNT_BITS);
    slot.require("the queue's record is no account", !account.num().equals(QUEUE));
    slot.require("nothing is paid to address 0", !(pays & target.num().is_zero()));
    // A deposit's key is not validated, because every entry that the contract queues has to run. An
    // invalid key can sign nothing, and the account's address can replace the key or exit.
    slot.require_public_key(rotates, owner);

    let mut home = slot.authenticate_if(!queued, account);
    let to_other = transfers & !target.num().equals(account);
    let other_key = Uint::select(transfers, target, Uint::constant(slot.cs(), 0, 1));
    let mut other = slot.lock_if(to_other | queued, other_key);
    (slot.active() & queued)
        .enforce_implies_zero("the queue's entries run in order", other.value[AMOUNT] - target);

    // A balance has 128 bits (see the file's header), and the queue's count is at most `seq`.
    let balance = Uint::assume(home.value[AMOUNT], AMOUNT_BITS);
    let room = -deposits.select(balance, other.value[AMOUNT]) + from_u128(u128::MAX);
    let overflows = Uint::assume(room, AMOUNT_BITS).less_than(amount);
    let (status, done) = first_of([
        (pays & balance.less_than(amount), Verdict::InsufficientFunds),
        (op.is([Transfer, Deposit]) & overflows, Verdict::TooLarge),
    ]);

    let (credited, refunded, withdrawn) = (deposits & done, deposits & !done, withdraws & done);
    let (sent, emptied) = ((to_other & done) * amount, exits * balance);
    let taken = withdrawn * amount + emptied;
    home.value[AMOUNT] += credited * amount - sent - taken;
    other.value[AMOUNT] += sent + queued;
    let rekeys = rotates | (credited & !owner.is_zero());
    home.value[OWNER] = rekeys.select(owner, home.value[OWNER]);

    let kinds = [
        (credited, Kind::Deposit),
        (refunded, Kind::Refund),
        (exits, Kind::Exit),
        (withdrawn, Kind::Withdrawal),
    ];
    let (address, crossed) = (withdraws.select(target, account), exits.select(balance, amount));
    crossing::emit(slot, kinds, [address, crossed, deposits * owner]);

    let response = vec![status, home.value[AMOUNT], taken + refunded * amount];
    [home, other].into_iter().for_each(|lock| slot.unlock(lock));
    response
}
