//! Groups: legs in consecutive slots, of which all take effect or none does.
//!
//! **Which legs.** A hash chain runs from the last leg to the first, and every leg signs the chain's
//! final hash. Each slot carries forward the link that the next slot has to match, and the carry must be
//! zero at the end of a batch. So a leg runs only in its own position, together with all other legs.
//!
//! **All or none.** A slot cannot undo an earlier slot, so the prover declares at the first leg whether
//! the group fails. In a group that succeeds, the legs run as ordinary requests, and none may be
//! refused. In a group that fails, no leg changes an amount, and one leg has to be refused. Each leg is
//! then judged on the records *plus* the gains that earlier legs withheld, which is exactly the state
//! that it would see in a successful group. So only one declaration satisfies the constraints.
//!
//! See docs/protocol.md#groups.

use sumac_circuits::{
    api::{Bit, Num, Uint},
    gadgets::poseidon::hash_if,
    slot::Slot,
};

use super::{
    operation::{LEG_HASH, MAX_LEGS},
    outcome::Verdict,
    request::Request,
};

/// The number of carry fields for each earlier leg: the key of its hold or 0, then the key and the
/// withheld gain of each of its two other records. The latest leg comes first in the carry.
const LEG_FIELDS: usize = 5;

/// The number of fields at the start of the carry: the group's hash, the next link, whether the group
/// fails, and whether a leg still has to be refused.
const GROUP_FIELDS: usize = 4;

pub(super) const CARRY_FIELDS: usize = GROUP_FIELDS + (MAX_LEGS - 1) * LEG_FIELDS;

/// The group that a request is a leg of. An ungrouped request is judged as a group of one leg.
pub(super) struct Group<'c> {
    next: Num<'c>,
    grouped: Bit<'c>,
    fails: Bit<'c>,
    /// Whether the group fails, and no leg before this one has been refused.
    unexplained: Bit<'c>,
    earlier: Vec<[Num<'c>; LEG_FIELDS]>,
}

impl<'c> Group<'c> {
    /// Enforces that the request is the next leg of the group in progress. If no group is in progress,
    /// the request must be a first leg or ungrouped.
    pub fn join(slot: &mut Slot<'c, '_>, request: &Request<'c>) -> Self {
        const FAILS: &str = "a group fails or not";
        let (next, fails) = (slot.hint("the next link"), slot.hint(FAILS).to_bit(FAILS));
        let (&[group, due, failing, unexplained], earlier) =
            slot.carry.split_first_chunk().expect("the carry has its length");

        let (under_way, grouped) = (!group.is_zero(), !request.group.is_zero());
        under_way
            .enforce_implies_zero("nothing comes between a group's legs", request.group - group);
        under_way.enforce_implies_zero("a group's legs share one fate", fails.num() - failing);

        let link = slot.cs().scope("group", || {
            let head = request.home.followed_by(request.head);
            let inputs = [head.num(), request.target.num(), request.amount.num(), next];
            hash_if(grouped, LEG_HASH, &inputs)
        });
        let due = under_way.select(due, request.group);
        grouped.enforce_implies_zero("a leg is the next in its group", link - due);

        let unexplained = !under_way.select(unexplained, fails).is_zero();
        Self { next, grouped, fails, unexplained, earlier: earlier.as_chunks().0.to_vec() }
    }

    /// What the earlier legs would have added to the record `key`, had the group not failed.
    pub fn withheld_from(&self, key: Uint<'c>) -> Num<'c> {
        let gains = self.earlier.iter().flat_map(|leg| leg[1..].as_chunks().0);
        let add = |sum, &[to, gain]: &[Num<'c>; 2]| sum + to.equals(key) * gain;
        gains.fold(self.next.cs().constant(0), add)
    }

    /// Whether an earlier leg named the hold `key`. A leg can use neither a hold that its own group made
    /// nor one that its group finished, so the carry needs no withheld gains for holds.
    pub fn has_touched(&self, key: Uint<'c>) -> Bit<'c> {
        let one = self.next.cs().constant(1);
        self.earlier.iter().fold(one, |product, leg| product * (leg[0] - key)).is_zero()
    }

    /// Applies the all-or-none rule and sets the carry. Takes the request's own status, whether that
    /// status allows the request, and the gains of its home and its other record. Returns the status for
    /// the receipt, and whether the request takes effect.
    pub fn judge(
        self,
        slot: &mut Slot<'c, '_>,
        request: &Request<'c>,
        (status, allowed): (Num<'c>, Bit<'c>),
        gains: [Num<'c>; 2],
    ) -> (Num<'c>, Bit<'c>) {
        let Self { next, grouped, fails, unexplained, earlier } = self;
        // The link covers the count of legs that follow. A group of more than `MAX_LEGS` legs needs a
        // false count, which every signer would have to sign and which could cause only a wrong refusal.
        let more = grouped & !request.following.num().is_zero();
        let (to_blame, unexplained) = (unexplained & !allowed, unexplained & allowed);
        (grouped & !fails).enforce_implies("no leg is refused unless its group fails", allowed);
        unexplained.enforce_implies("no group fails unless a leg is refused", more);

        // A refused leg withholds nothing, so an amount plus its withheld gains always fits in 128 bits.
        let withholds = fails & allowed;
        let [home, other] = gains.map(|gain| withholds * gain);
        let hold = request.has_hold * request.hold;
        let this = [hold, request.home.num(), home, request.other.num(), other];
        let group = [request.group, next, fails.num(), unexplained.num()];
        let carry = group.into_iter().chain(this).chain(earlier.into_iter().flatten());
        slot.carry = carry.take(CARRY_FIELDS).map(|field| more * field).collect();

        ((fails & !to_blame).select(Verdict::GroupFailed as u64, status), allowed & !fails)
    }
}
