//! Epochs whose proofs all hold, and which break one rule each.

use sumac_protocol::{
    keys::Protocol,
    memory::set_hash::changes::Changes,
    trace::{Chunk, ChunkStatement, Combination},
};

use super::*;

type Change = fn(&mut Epoch);

/// The last proof of one role in a draft.
fn last(epoch: &mut Epoch, role: Role) -> &mut Attestation {
    match role {
        Role::Request => &mut epoch.batches[1].proof,
        Role::Node => &mut tree(epoch).nodes[1].proof,
        _ => &mut tree(epoch).leaves[1].proof,
    }
}

/// Makes the statement of the [`last`] proof of `role` say `binding`.
fn rebind(epoch: &mut Epoch, role: Role, binding: Element) {
    match role {
        Role::Request => epoch.batches[1].statement.delta = binding,
        Role::Node => tree(epoch).nodes[1].statement.binding = binding,
        _ => tree(epoch).leaves[1].statement.binding = binding,
    }
}

fn false_proof(role: Role, index: usize) -> (Check, Fault) {
    let check = if role == Role::Request { Check::Requests } else { Check::Audit };
    (check, Fault::Proof { role, index })
}

fn each_role(test: impl Fn(&Forger, Role)) {
    let forger = Forger::default();
    Protocol::EpochSum.roles().into_iter().for_each(|role| test(&forger, role));
}

#[test]
fn epochs_that_keep_every_rule_verify_and_lead_to_their_state() {
    let forger = Forger::default();
    let progress = forger.verify(&[1, 2].map(|number| forger.prove(forger.draft(number, 0))));
    let Progress { epochs, requests, state: found, .. } = progress.unwrap();
    assert_eq!((epochs, requests, found.0), (2, 4, state(2)));
}

#[test]
fn a_commitment_that_is_chosen_after_the_challenges_is_rejected() {
    each_role(|forger, role| {
        let other = Commitment::new(&g1(F::from(9)).into());
        let epoch = forger.prove_after(|epoch| share(last(epoch, role)).commitment = other);
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));
    });
}

#[test]
fn a_proof_holds_only_with_the_commitment_and_the_sum_that_it_was_made_for() {
    each_role(|forger, role| {
        let mut epoch = forger.draft(1, 0);
        let bound = share(last(&mut epoch, role)).commitment;
        share(last(&mut epoch, role)).commitment = Commitment::new(&g1(F::from(9)).into());
        let mut epoch = forger.prove(epoch);
        share(last(&mut epoch, role)).commitment = bound;
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));

        let mut epoch = forger.prove_after(|epoch| share(last(epoch, role)).sum.0 += F::ONE);
        assert_eq!(forger.rejection(epoch.clone()), (Check::Balance, Fault::Unbalanced));
        share(last(&mut epoch, role)).sum.0 -= F::ONE;
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));
    });
}

#[test]
fn wrong_commitments_that_cancel_do_not_pass_in_one_batch_of_proofs() {
    let (forger, error) = (Forger::default(), g1(F::from(9)));
    let add = |epoch: &mut Epoch, errors: [G1Projective; 2]| {
        for (batch, error) in epoch.batches.iter_mut().zip(errors) {
            let commitment = &mut share(&mut batch.proof).commitment;
            *commitment = Commitment::new(&(error + commitment.point().unwrap()).into());
        }
    };
    let mut epoch = forger.prove_after(|epoch| add(epoch, [error, -error]));
    add(&mut epoch, [-error, error]);
    assert_eq!(forger.rejection(epoch), false_proof(Role::Request, 0));
}

#[test]
fn a_commitment_and_b_that_are_shifted_together_keep_the_equation_and_are_rejected() {
    each_role(|forger, role| {
        let (mut epoch, circuits) = (forger.prove_after(|_| ()), &forger.genesis.keys.circuits);
        let key = &circuits.iter().find(|circuit| circuit.role == role).unwrap().key;
        let hashed = match role {
            Role::Request => epoch.batches[1].statement.hashed_inputs(forger.genesis.id(), &[]),
            Role::Node => vec![state(0), state(1), F::ZERO],
            _ => Vec::new(),
        };
        shift(last(&mut epoch, role), key);
        let claim = forger.challenges(&epoch).claim(last(&mut epoch, role), &hashed).unwrap();
        assert_eq!(key.prepare().unwrap().first_false(&[claim]), None);
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));
    });
}

#[test]
fn a_commitment_outside_its_subgroup_is_rejected() {
    // (4, y) is on the curve. Its part of small order would leave a pairing as it was.
    let mut outside = [0; 48];
    (outside[0], outside[47]) = (0x80, 4);
    let outside = G1Affine::from_compressed_unchecked(&outside).unwrap();
    let small = outside * -F::ONE + outside;
    each_role(|forger, role| {
        let mut draft = forger.draft(1, 0);
        let mut moved = last(&mut draft, role).clone();
        let commitment = &mut share(&mut moved).commitment;
        *commitment = Commitment::new(&(small + commitment.point().unwrap()).into());
        rebind(&mut draft, role, forger.binding(role, 14, &moved));
        let mut epoch = forger.prove(draft);
        last(&mut epoch, role).share = moved.share;
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));
    });
}

#[test]
fn a_statement_fixes_the_key_of_its_proof() {
    each_role(|forger, role| {
        let epoch = forger.prove_after(|epoch| {
            let binding = forger.binding(Role::Node, 18, last(epoch, role));
            rebind(epoch, role, binding);
        });
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));
    });
}

#[test]
fn a_proof_of_a_size_that_has_no_key_is_not_passed_over() {
    let forger = Forger::default();
    let node = forger.prove_after(|epoch| tree(epoch).nodes[1].statement.size = 15);
    assert_eq!(forger.rejection(node), false_proof(Role::Node, 1));
    let leaf = forger.prove_after(|epoch| tree(epoch).leaves[1].statement.size = 18);
    assert_eq!(forger.rejection(leaf), false_proof(Role::Leaf, 1));
}

#[test]
fn neither_challenge_is_the_operators_choice_or_another_services() {
    let forger = Forger::default();
    let (draft, chosen) = (forger.draft(1, 0), Element(F::from(9)));
    let drawn = forger.challenges(&draft);
    let elsewhere = genesis(forger.genesis.keys.clone(), 1).id();
    assert_ne!(drawn.a, drawn.z);
    for challenges in [
        Challenges { a: chosen, ..drawn },
        Challenges { z: chosen, ..drawn },
        Challenges::draw(elsewhere, draft.statement().leaf()),
    ] {
        let epoch = forger.prove_under(draft.clone(), challenges);
        assert_eq!(forger.rejection(epoch), false_proof(Role::Request, 0));
    }
}

#[test]
fn the_challenges_change_with_every_statement_of_the_epoch() {
    let changes: [Change; 14] = [
        |epoch| epoch.number += 1,
        |epoch| epoch.batches[1].statement.delta.0 += F::ONE,
        |epoch| epoch.batches[1].statement.receipts.0 += F::ONE,
        |epoch| epoch.batches[1].statement.count += 1,
        |epoch| epoch.batches[1].statement.data.push(Element::default()),
        |epoch| tree(epoch).before.0 += F::ONE,
        |epoch| tree(epoch).after.0 += F::ONE,
        |epoch| tree(epoch).nodes[1].statement.binding.0 += F::ONE,
        |epoch| tree(epoch).nodes[1].statement.size += 1,
        |epoch| tree(epoch).nodes.swap(0, 1),
        |epoch| tree(epoch).leaves[1].statement.binding.0 += F::ONE,
        |epoch| tree(epoch).leaves.truncate(1),
        |epoch| tree(epoch).leaves.extend_from_within(1..),
        |epoch| {
            let first_leaf = tree(epoch).leaves.remove(0);
            tree(epoch).nodes.push(first_leaf);
        },
    ];
    let forger = Forger::default();
    let drawn = forger.challenges(&forger.draft(1, 0));
    for (index, change) in changes.into_iter().enumerate() {
        let mut epoch = forger.draft(1, 0);
        change(&mut epoch);
        let Challenges { a, z } = forger.challenges(&epoch);
        assert!(a != drawn.a && z != drawn.z, "change {index}");
    }
}

#[test]
fn a_proof_from_another_epoch_or_attempt_is_rejected_even_if_its_statement_and_its_sum_fit() {
    each_role(|forger, role| {
        for (number, attempt) in [(2, 0), (1, 1)] {
            let (mut epoch, mut other) =
                (forger.prove_after(|_| ()), forger.draft(number, attempt));
            other.batches[1] = epoch.batches[1].clone();
            tree(&mut other).nodes[1] = tree(&mut epoch).nodes[1].clone();
            tree(&mut other).leaves[1] = tree(&mut epoch).leaves[1].clone();
            *last(&mut epoch, role) = last(&mut forger.prove(other), role).clone();
            assert_eq!(forger.rejection(epoch), false_proof(role, 1));
        }
    });
}

#[test]
fn a_proof_that_is_left_out_or_doubled_before_the_challenges_upsets_the_sum() {
    let cheats: [Change; 5] = [
        |epoch| epoch.batches.truncate(1),
        |epoch| tree(epoch).nodes.truncate(1),
        |epoch| tree(epoch).nodes.extend_from_within(1..),
        |epoch| tree(epoch).leaves.clear(),
        |epoch| tree(epoch).leaves.extend_from_within(1..),
    ];
    let forger = Forger::default();
    for cheat in cheats {
        let epoch = forger.prove_after(cheat);
        assert_eq!(forger.rejection(epoch), (Check::Balance, Fault::Unbalanced));
    }
}

#[test]
fn an_epoch_with_no_node_proof_is_rejected_although_its_sums_cancel() {
    let cheats: [Change; 2] = [|epoch| tree(epoch).nodes.clear(), |epoch| epoch.tree = None];
    let forger = Forger::default();
    for cheat in cheats {
        let epoch = forger.prove_after(|epoch| {
            cheat(epoch);
            let total: F = epoch.proofs().map(|proof| proof.share.unwrap().sum.0).sum();
            share(&mut epoch.batches[0].proof).sum.0 -= total;
        });
        assert_eq!(forger.rejection(epoch), (Check::Audit, Fault::Missing));
    }
}

#[test]
fn the_first_node_proof_opens_the_roots_and_no_other_does() {
    let forger = Forger::default();
    let verdict = |opens: [u64; 2]| {
        let draft = forger.draft(1, 0);
        let inputs = |index: usize| [state(0), state(1), F::from(opens[index])];
        forger.verify(&[forger.prove_as(draft.clone(), forger.challenges(&draft), inputs)]).err()
    };
    assert_eq!(verdict([1, 0]), None);
    assert_eq!(verdict([1, 1]), Some(false_proof(Role::Node, 1)));
    assert_eq!(verdict([0, 0]), Some(false_proof(Role::Node, 0)));
}

#[test]
fn the_audit_runs_from_the_state_that_the_verifier_holds_to_the_one_that_was_signed() {
    let forger = Forger::default();
    let second = |signed_before: F, proved: [F; 2]| {
        let mut draft = forger.draft(2, 0);
        tree(&mut draft).before.0 = signed_before;
        let inputs = |index| [proved[0], proved[1], F::from(u64::from(index == 0))];
        let epoch = forger.prove_as(draft.clone(), forger.challenges(&draft), inputs);
        forger.verify(&[forger.prove_after(|_| ()), epoch]).err()
    };
    let [first, held, next, other] = [0, 1, 2, 3].map(state);
    assert_eq!(second(held, [held, next]), None);
    for before in [first, other] {
        let other_state = Some((Check::Audit, Fault::OtherState));
        assert_eq!(second(before, [before, next]), other_state);
        assert_eq!(second(before, [held, next]), other_state);
        assert_eq!(second(held, [before, next]), Some(false_proof(Role::Node, 1)));
    }
    assert_eq!(second(held, [held, other]), Some(false_proof(Role::Node, 1)));
}

#[test]
fn an_epoch_of_protocol_2_has_no_part_of_protocol_1() {
    fn sum(epoch: &Epoch) -> Combination {
        // Protocol 2's sum counts every proof, so this one could excuse any other.
        Combination { sum: Element::default(), proof: epoch.batches[0].proof.clone() }
    }
    let additions: [Change; 4] = [
        |epoch| epoch.balance.push(sum(epoch)),
        |epoch| epoch.state.push(sum(epoch)),
        |epoch| {
            let [last_key, all, live] = [Element::default(); 3];
            let statement = ChunkStatement { last_key, all, live };
            epoch.chunks.push(Chunk { statement, proof: sum(epoch).proof });
        },
        |epoch| epoch.changes.push(Changes(Vec::new())),
    ];
    let forger = Forger::default();
    for add in additions {
        let epoch = forger.prove_after(|epoch| {
            add(epoch);
            let total: F = epoch.proofs().map(|proof| proof.share.unwrap().sum.0).sum();
            share(&mut epoch.batches[1].proof).sum.0 -= total;
        });
        let expected = (Check::Entry, Fault::OtherProtocol(Protocol::EpochSum));
        assert_eq!(forger.rejection(epoch), expected);
    }
    each_role(|forger, role| {
        let mut epoch = forger.prove_after(|_| ());
        last(&mut epoch, role).share = None;
        assert_eq!(forger.rejection(epoch), false_proof(role, 1));
    });
}

#[test]
fn an_epoch_of_protocol_1_has_no_tree() {
    let epoch = Forger::default().prove_after(|_| ());
    let expected = (Check::Entry, Fault::OtherProtocol(Protocol::SetHash));
    assert_eq!(Forger::new(F::from(7), None).rejection(epoch), expected);
}
