//! Well-formed ceremonies that lie. Each is refused for its own reason.

use std::sync::OnceLock;

use sumac_groth16::ceremony::{FileError, Flaw, Invalid, write_rehearsal};
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{R1cs, Trapdoor};

use crate::stage::{G1, G2, Parts, Stage, identity, invalid, nudge, stray, unreadable};

/// Where each point of a contribution's update for the second circuit starts, and its size.
const UPDATE: [(usize, usize); 5] = [(928, G1), (1024, G2), (1216, G1), (1312, G1), (1408, G2)];
const QUERIES: [(usize, usize, &str); 5] = [
    (Parts::IC, G1, "L or input"),
    (Parts::A, G1, "A"),
    (Parts::B, G2, "B"),
    (Parts::H, G1, "H"),
    (Parts::L, G1, "L or input"),
];

/// A valid ceremony of three.
fn honest() -> (Stage, Parts) {
    static PARTS: OnceLock<Parts> = OnceLock::new();
    let stage = Stage::small();
    let parts = PARTS.get_or_init(|| {
        let parts = Parts::of(&stage.run(&["first", "second", "third"]));
        assert!(stage.keys(&parts.forge(|_| ())).is_ok());
        parts
    });
    (stage, parts.clone())
}

fn unproven(contribution: usize) -> Invalid {
    Invalid::Contribution(contribution, Flaw::Proof)
}

#[test]
fn a_ceremony_with_no_contribution_gives_no_keys() {
    let stage = Stage::small();
    assert_eq!(stage.refusal(&stage.begin()), Invalid::NoContribution);
}

#[test]
fn a_dropped_contribution_is_noticed() {
    let (stage, parts) = honest();
    let without = |index| stage.refusal(&parts.forge(|p| drop(p.contributions.remove(index))));
    assert_eq!([0, 1, 2].map(without), [unproven(0), unproven(1), Invalid::Query(0, "H")]);
}

#[test]
fn reordered_contributions_are_noticed() {
    let (stage, parts) = honest();
    assert_eq!(stage.refusal(&parts.forge(|p| p.contributions.swap(0, 1))), unproven(0));
    assert_eq!(stage.refusal(&parts.forge(|p| p.contributions.swap(1, 2))), unproven(1));
}

#[test]
fn a_contribution_cannot_be_replayed_later_or_on_a_fork_or_under_another_subject() {
    let (stage, parts) = honest();
    let again = parts.forge(|p| p.contributions.push(p.contributions[2].clone()));
    assert_eq!(stage.refusal(&again), unproven(3));
    let fork = Parts::of(&stage.run(&["first"]));
    let grafted = fork.forge(|p| p.contributions.push(parts.contributions[1].clone()));
    assert_eq!(stage.refusal(&grafted), unproven(1));
    assert_eq!(stage.refusal(&parts.forge(|p| p.front[20] = b'A')), unproven(0));
}

#[test]
fn an_altered_name_or_point_of_a_contribution_is_noticed() {
    let (stage, parts) = honest();
    assert_eq!(stage.refusal(&parts.forge(|p| p.contributions[2][0] = b'T')), unproven(2));
    for (at, size) in UPDATE {
        let altered = parts.forge(|p| nudge(&mut p.contributions[2][at..], size, false));
        assert_eq!(stage.refusal(&altered), unproven(2), "byte {at}");
    }
}

#[test]
fn half_of_one_contribution_cannot_be_joined_to_half_of_another() {
    let stage = Stage::small();
    let [one, other] = [(); 2].map(|()| Parts::of(&stage.run(&["party"])));
    let joined = one.forge(|p| {
        p.contributions[0][928..].copy_from_slice(&other.contributions[0][928..]);
        p.queries[1] = other.queries[1].clone();
    });
    assert_eq!(stage.refusal(&joined), unproven(0));
}

#[test]
fn an_altered_point_of_any_query_is_noticed_even_if_the_sum_is_kept() {
    let (stage, parts) = honest();
    for (query, size, name) in QUERIES {
        let altered = parts.forge(|p| {
            nudge(&mut p.queries[1][query], size, false);
            nudge(&mut p.queries[1][query][size..], size, true);
        });
        assert_eq!(stage.refusal(&altered), Invalid::Query(1, name));
    }
}

#[test]
fn h_and_l_must_both_be_scaled() {
    let (stage, parts) = honest();
    let initial = Parts::of(&stage.begin());
    for (query, name) in [(Parts::H, "H"), (Parts::L, "L or input")] {
        let stale = parts.forge(|p| p.queries[0][query] = initial.queries[0][query].clone());
        assert_eq!(stage.refusal(&stale), Invalid::Query(0, name));
    }
}

#[test]
fn a_base_cannot_be_given_to_another_variable() {
    let (stage, parts) = honest();
    for (query, name) in [(Parts::A, "A"), (Parts::B, "B"), (Parts::L, "L or input")] {
        // Variable 11 is the last, and is in no query.
        for variable in [0, 11, 12, u32::MAX] {
            let moved = parts.forge(|p| {
                *p.queries[0][query + 1].last_chunk_mut().unwrap() = variable.to_le_bytes();
            });
            assert_eq!(stage.refusal(&moved), Invalid::Query(0, name));
        }
    }
}

#[test]
fn whoever_begins_cannot_leave_a_base_out_or_have_an_input_divided_by_delta() {
    let stage = Stage::small();
    let initial = Parts::of(&stage.begin());
    let short = initial.forge(|p| {
        p.front[Parts::counts(0) + 8] -= 1;
        p.queries[0][Parts::A].drain(..G1);
        p.queries[0][Parts::A + 1].drain(..4);
    });
    assert_eq!(stage.refusal(&stage.contribute(&short, "party").unwrap()), Invalid::Query(0, "A"));

    // The constant's k is split between IC and L, so that the two still add up to it.
    let split = initial.forge(|p| {
        p.front[Parts::counts(0) + 16] += 1;
        nudge(&mut p.queries[0][Parts::IC], G1, true);
        let generator = <blstrs::G1Affine as group::CurveAffine>::generator().to_uncompressed();
        p.queries[0][Parts::L].splice(..0, generator);
        p.queries[0][Parts::L + 1].splice(..0, [0; 4]);
    });
    let split = stage.contribute(&split, "party").unwrap();
    assert_eq!(stage.refusal(&split), Invalid::Query(0, "L or input"));
}

#[test]
fn the_identity_is_refused_anywhere() {
    let (stage, parts) = honest();
    let in_update = UPDATE.map(|(at, size)| {
        parts.forge(|p| p.contributions[0][at..at + size].copy_from_slice(&identity(size)))
    });
    let in_query = QUERIES.map(|(query, size, _)| {
        parts.forge(|p| p.queries[1][query][..size].copy_from_slice(&identity(size)))
    });
    for bytes in in_update.iter().chain(&in_query) {
        assert!(matches!(unreadable(stage.keys(bytes)), FileError::Malformed(_)));
    }
}

#[test]
fn a_point_outside_its_subgroup_stops_a_verifier_and_a_contributor() {
    let (stage, parts) = honest();
    let in_update = UPDATE.map(|(at, size)| {
        // A changed claim also changes the first circuit's challenge, so use that circuit's update.
        let at = at - 672;
        let bytes =
            parts.forge(|p| p.contributions[0][at..at + size].copy_from_slice(&stray(size)));
        (bytes, Invalid::Contribution(0, Flaw::Subgroup))
    });
    let in_query = QUERIES.map(|(query, size, _)| {
        let bytes = parts.forge(|p| p.queries[1][query][..size].copy_from_slice(&stray(size)));
        (bytes, Invalid::Subgroup(1))
    });
    for (bytes, reason) in in_update.iter().chain(&in_query) {
        assert_eq!(stage.refusal(bytes), *reason);
        assert_eq!(invalid(stage.contribute(bytes, "next")), *reason);
    }
}

#[test]
fn another_circuit_is_refused_even_under_the_right_digest() {
    let mut stage = Stage::new(vec![R1cs::compile(DenseCircuit::new(5)).unwrap()]);
    let initial = Parts::of(&stage.begin());
    let bytes = stage.run(&["party"]);
    stage.circuits[0] = R1cs::compile(DenseCircuit::new(6)).unwrap();
    assert_eq!(stage.refusal(&bytes), Invalid::OtherCircuit(0));

    let relabelled =
        initial.forge(|p| p.front[276..308].copy_from_slice(&stage.circuits[0].digest()));
    let relabelled = stage.contribute(&relabelled, "party").unwrap();
    assert_eq!(stage.refusal(&relabelled), Invalid::Query(0, "A"));

    stage.circuits.push(stage.circuits[0].clone());
    assert_eq!(stage.refusal(&bytes), Invalid::CircuitCount(1));
}

#[test]
fn another_phase_1_is_refused_even_under_the_right_hash() {
    let stage = Stage::small();
    let (initial, bytes) = (Parts::of(&stage.begin()), stage.run(&["party"]));
    write_rehearsal(stage.folder.path(), 2, &Trapdoor::random()).unwrap();
    assert_eq!(stage.refusal(&bytes), Invalid::OtherPhase1(2));

    let relabelled = initial.forge(|p| p.front = Parts::of(&stage.begin()).front);
    let relabelled = stage.contribute(&relabelled, "party").unwrap();
    assert_eq!(stage.refusal(&relabelled), Invalid::Query(1, "A"));
}
