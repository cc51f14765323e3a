//! The cheating operator on protocol 2: its honest trace, and the cheats on its two rounds and its tree.
//!
//! Each cheat replaces the second epoch of an honest trace. `protocol/tests/protocol/forged` has the
//! rules that only an operator with the setup's secrets could put to the test alone.

mod rounds;

use std::sync::LazyLock;

use blstrs::{G1Projective, G2Affine, G2Projective};
use ff::Field;
use sumac_apps::ledger::{Ledger, Operation, account_key};
use sumac_circuits::memory::epoch_sum::layout::Room;
use sumac_protocol::{
    F,
    encoding::Element,
    keys::Role,
    memory::epoch_sum::{
        hiding::Attempt,
        terms::{Challenges, Kind},
    },
    proof::{Commitment, Proof},
    service::EpochNumber,
    trace::{Epoch, Genesis},
    verifier::{Check, Fault},
};
use sumac_testkit::{Rehearsal, Sealed, Sealer};

use super::{false_proof, genesis, lines, rejection, signed};
use crate::harness::*;
use rounds::{commit, fix, keys, prove, prove_one, ring, total, would_pass};

/// An operator's records and its tree.
#[derive(Clone)]
struct Books {
    service: Rehearsal<Ledger>,
    sealer: Sealer,
}

impl Books {
    /// A ledger in which alice is issued `funds` and pays bob 60, with those five requests sealed.
    fn open(funds: u128) -> (Self, Sealed) {
        let service = Rehearsal::new(GENESIS.charter.identity());
        let mut books = Self { service, sealer: Sealer::new::<Ledger>(Room::all(keys())) };
        let opening = [create(), open("alice"), open("bob"), issue("alice", funds)];
        opening.iter().for_each(|operation| assert!(books.run(operation)));
        assert!(books.run(&pay("alice", "bob", 60)));
        let sealed = books.sealer.seal(&mut books.service);
        (books, sealed)
    }

    /// Returns whether the ledger has done `operation`, and has not refused it.
    fn run(&mut self, operation: &Operation) -> bool {
        self.service.submit(operation, &signer(operation)).unwrap()[0] == F::ZERO
    }

    /// The circuits of an epoch in which alice pays bob `amount`.
    fn seal_payment(mut self, amount: u128) -> Sealed {
        assert!(self.run(&pay("alice", "bob", amount)));
        self.sealer.seal(&mut self.service)
    }
}

struct Honest {
    epochs: [Epoch; 2],
    /// The books after the first epoch.
    midway: Books,
}

static GENESIS: LazyLock<Genesis> = LazyLock::new(|| genesis(0, keys().clone(), None));

static HONEST: LazyLock<Honest> = LazyLock::new(|| {
    let (midway, first) = Books::open(100);
    Honest { epochs: [close(&first), close(&midway.clone().seal_payment(1))], midway }
});

/// The epoch of [`minting`], proved by the rules.
static MINTED: LazyLock<Epoch> = LazyLock::new(|| close(&minting()));

pub fn honest_epochs() -> Vec<Epoch> {
    HONEST.epochs.to_vec()
}

fn challenges(epoch: &Epoch) -> Challenges {
    Challenges::draw(GENESIS.id(), epoch.statement().leaf())
}

fn close(sealed: &Sealed) -> Epoch {
    let epoch = commit(sealed);
    let drawn = challenges(&epoch);
    prove(sealed, epoch, drawn)
}

fn trace_with(second: &Epoch) -> String {
    lines(&signed(&GENESIS, vec![HONEST.epochs[0].clone(), second.clone()]))
}

/// Why the verifier rejects `second` as the second epoch, under the operator's signature.
#[track_caller]
fn fault(second: &Epoch) -> (Check, Fault) {
    let (epoch, check, fault) = rejection(&trace_with(second));
    assert_eq!(epoch, 2);
    (check, fault)
}

/// What the verifier says if the first proof of `role` is false.
fn first_is_false(role: Role) -> (Check, Fault) {
    (if role == Role::Request { Check::Requests } else { Check::Audit }, false_proof(role, 0))
}

/// The place in the ring of each role's first proof.
fn first_places(epoch: &Epoch) -> [(Role, usize); 3] {
    let (batches, nodes) = (epoch.batches.len(), epoch.tree.as_ref().unwrap().nodes.len());
    [(Role::Request, 0), (Role::Node, batches), (Role::Leaf, batches + nodes)]
}

fn key(account: &str) -> F {
    account_key(&name("EUR"), &name(account))
}

/// An epoch in which the store tells a request that alice has a million, and she spends it.
fn minting() -> Sealed {
    let mut books = HONEST.midway.clone();
    books.service.records.get_mut(&key("alice")).unwrap().value[2] = Element(F::from(1_000_000));
    books.seal_payment(1_000_000)
}

/// The honest second epoch in a new attempt, after `change` has chosen its proofs.
fn another_attempt(change: impl FnOnce(&mut Sealed)) -> Sealed {
    let mut sealed = HONEST.midway.clone().seal_payment(1);
    change(&mut sealed);
    sealed.mask(&HONEST.midway.service.blinder, Attempt::fresh(EpochNumber(2)));
    sealed
}

#[test]
fn minting_through_the_store_is_proved_part_by_part_and_its_sums_do_not_cancel() {
    assert_eq!(fault(&MINTED), (Check::Balance, Fault::Unbalanced));
    for (role, place) in first_places(&MINTED) {
        let mut epoch = MINTED.clone();
        ring(&mut epoch)[place].1.share.as_mut().unwrap().sum.0 -= total(&MINTED);
        assert_eq!(fault(&epoch), first_is_false(role));
    }
}

#[test]
fn a_prover_who_sees_the_challenges_and_then_changes_a_value_is_rejected() {
    let (mut sealed, mut epoch, drawn) = (minting(), MINTED.clone(), challenges(&MINTED));
    let committed = epoch.batches[0].proof.share.unwrap().commitment;

    // A mask is free to choose, so the prover solves for one whose term cancels the minting.
    let mask = &mut sealed.batches[0].masks.added.0;
    let denominator = drawn.denominator(Kind::Mask, &[*mask]);
    let wanted = denominator.invert().unwrap() - total(&epoch);
    *mask += denominator - wanted.invert().unwrap();
    epoch.batches[0].proof = prove_one(&sealed, 0, drawn);
    assert!(would_pass(&epoch, GENESIS.id(), drawn));
    assert_eq!(fault(&epoch), first_is_false(Role::Request));

    // To own up to the new commitment changes the challenges, and the old one does not fit the proof.
    let mut admitted = epoch.clone();
    fix(&mut admitted, 0, epoch.batches[0].proof.share.unwrap().commitment);
    assert_eq!(fault(&admitted), first_is_false(Role::Request));
    epoch.batches[0].proof.share.as_mut().unwrap().commitment = committed;
    assert_eq!(fault(&epoch), first_is_false(Role::Request));
}

#[test]
fn challenges_of_the_operators_choice_would_hide_the_minting_and_are_rejected() {
    // With a = 0 a record's term depends on its key alone.
    let chosen = Challenges { a: Element(F::ZERO), ..challenges(&MINTED) };
    let epoch = prove(&minting(), MINTED.clone(), chosen);
    assert!(would_pass(&epoch, GENESIS.id(), chosen));
    assert_eq!(fault(&epoch), first_is_false(Role::Request));
}

#[test]
fn a_wrong_commitment_voids_its_epoch() {
    let sealed = HONEST.midway.clone().seal_payment(1);
    let (mut epoch, wrong) = (commit(&sealed), MINTED.batches[0].proof.share.unwrap().commitment);
    fix(&mut epoch, 0, wrong);
    let drawn = challenges(&epoch);
    let mut epoch = prove(&sealed, epoch, drawn);
    assert!(would_pass(&epoch, GENESIS.id(), drawn));
    assert_eq!(fault(&epoch), first_is_false(Role::Request));
    epoch.batches[0].proof.share.as_mut().unwrap().commitment = wrong;
    assert_eq!(fault(&epoch), first_is_false(Role::Request));
}

#[test]
fn a_commitment_and_b_that_are_shifted_together_are_rejected() {
    let drawn = challenges(&HONEST.epochs[1]);
    for ((role, place), circuit) in
        first_places(&HONEST.epochs[1]).into_iter().zip(&keys().circuits)
    {
        let mut epoch = HONEST.epochs[1].clone();
        let (_, proof) = ring(&mut epoch).swap_remove(place);
        let ((a, b, c), share) = (proof.groth16.points().unwrap(), proof.share.as_mut().unwrap());
        let eta = G2Affine::from_compressed(&circuit.key.eta.unwrap().0).unwrap();
        let shifted = G1Projective::from(a) + share.commitment.point().unwrap();
        share.commitment = Commitment::new(&shifted.into());
        proof.groth16 = Proof::new(&a, &(G2Projective::from(b) + eta).into(), &c);
        assert!(would_pass(&epoch, GENESIS.id(), drawn));
        assert_eq!(fault(&epoch), first_is_false(role));
    }
}

#[test]
fn two_attempts_reach_one_state_and_share_no_commitment_no_sum_and_no_proof() {
    let (mut first, again) = (HONEST.epochs[1].clone(), another_attempt(|_| ()));
    let mut second = close(&again);
    let state = |epoch| verify(&trace_with(epoch)).unwrap().progress.state;
    assert_eq!(state(&first), state(&second));

    // The sums differ even under one pair of challenges, so it is the masks that hide them.
    let sums = again.shares(challenges(&first)).unwrap();
    for ((one, other), sum) in first.proofs().zip(second.proofs()).zip(sums) {
        let [one, other] = [one, other].map(|proof| proof.share.unwrap());
        assert!(one.commitment != other.commitment && one.sum != other.sum && one.sum.0 != sum);
    }

    for (role, place) in first_places(&first) {
        let (binding, proof) = ring(&mut second).swap_remove(place);
        let mut mixed = first.clone();
        *ring(&mut mixed)[place].1 = proof.clone();
        assert_eq!(fault(&mixed), first_is_false(role));
        *ring(&mut mixed)[place].0 = *binding;
        assert_eq!(fault(&mixed), first_is_false(Role::Request));
    }
    first.sealed_at += 1;
    assert_eq!(fault(&first), first_is_false(Role::Request));
}

#[test]
fn a_proof_from_another_epoch_is_rejected() {
    let [mut earlier, later] = HONEST.epochs.clone();
    for ((role, to), (_, from)) in first_places(&later).into_iter().zip(first_places(&earlier)) {
        let (binding, proof) = ring(&mut earlier).swap_remove(from);
        let mut mixed = later.clone();
        *ring(&mut mixed)[to].1 = proof.clone();
        assert_eq!(fault(&mixed), first_is_false(role));
        *ring(&mut mixed)[to].0 = *binding;
        assert_eq!(fault(&mixed), first_is_false(Role::Request));
    }
}

#[test]
fn an_audit_proof_that_is_left_out_or_doubled_upsets_the_sum_although_the_masks_cancel() {
    let cheats: [fn(&mut Sealed); 2] =
        [|sealed| sealed.leaves.clear(), |sealed| sealed.leaves.extend_from_within(..1)];
    for cheat in cheats {
        assert_eq!(fault(&close(&another_attempt(cheat))), (Check::Balance, Fault::Unbalanced));
    }
}

#[test]
fn an_epoch_that_starts_from_a_richer_state_is_rejected() {
    let sealed = Books::open(2_000_000).0.seal_payment(1_000_000);
    let mut epoch = close(&sealed);
    assert!(would_pass(&epoch, GENESIS.id(), challenges(&epoch)));
    assert_eq!(fault(&epoch), (Check::Audit, Fault::OtherState));

    epoch.tree.as_mut().unwrap().before = HONEST.epochs[0].tree.as_ref().unwrap().after;
    let drawn = challenges(&epoch);
    assert_eq!(fault(&prove(&sealed, epoch, drawn)), first_is_false(Role::Node));
}

#[test]
fn a_false_absence_is_rejected_whether_or_not_the_audit_shows_the_leaf() {
    let mut books = HONEST.midway.clone();
    books.service.records.remove(&key("bob")).unwrap();
    assert!(!books.run(&pay("alice", "bob", 1)));
    let shown = books.sealer.plan(&books.service);
    let mut hidden = shown.clone();
    let mut olds = hidden.leaves.iter_mut().map(|slot| &mut slot.old);
    *olds.find(|old| old.as_ref().is_some_and(|leaf| leaf.key.0 == key("bob"))).unwrap() = None;
    for update in [shown, hidden] {
        let epoch = close(&books.sealer.circuits(&books.service, &update));
        assert_eq!(fault(&epoch), (Check::Balance, Fault::Unbalanced));
    }
}

#[test]
fn an_epoch_of_protocol_1_takes_no_share_and_no_tree() {
    use_protocol(Protocol::SetHash);
    let of_protocol_2 = &HONEST.epochs[1];
    let share = of_protocol_2.batches[0].proof.share;
    let batch = super::after(|epochs| epochs[1].batches[0].proof.share = share);
    assert_eq!(batch, (2, Check::Requests, false_proof(Role::Request, 0)));
    let chunk = super::after(|epochs| epochs[1].chunks[0].proof.share = share);
    assert_eq!(chunk, (2, Check::Audit, false_proof(Role::Audit, 0)));
    let sum = super::after(|epochs| epochs[1].state[0].proof.share = share);
    assert_eq!(sum, (2, Check::State, false_proof(Role::Combine, 0)));
    let tree = super::after(|epochs| epochs[1].tree.clone_from(&of_protocol_2.tree));
    assert_eq!(tree, (2, Check::Entry, Fault::OtherProtocol(Protocol::SetHash)));
}
