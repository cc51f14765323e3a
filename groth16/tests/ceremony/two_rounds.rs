//! Ceremonies for circuits with early variables: honest ones, and ones that lie about `η` or the bases.
//! The tests that choose a contributor's secrets are in `src/ceremony/contribution.rs`.

use std::{collections::HashSet, ops::Range, sync::Arc};

use blstrs::G1Affine;
use ff::Field;
use group::CurveAffine;
use sumac_groth16::ceremony::{CeremonyError, FileError, Flaw, Invalid, Rounds, begin};
use sumac_groth16::synthetic::FractionCircuit;
use sumac_groth16::{Compiler, Device, F, Prover, ProvingKey, R1cs, Variable};

use crate::stage::{
    G1, G2, Parts, QUIET, Stage, fixture, hex, identity, invalid, nudge, stray, unreadable,
};

/// Where the first circuit's digest is, and where its counts of late and of early bases are.
const DIGEST: Range<usize> = 276..308;
const LATE_COUNT: usize = 388;
const EARLY_COUNT: usize = 392;

/// The first early variable of the first circuit. It comes before every late one.
const FIRST_EARLY: u32 = 3;

/// Two contributions to the circuits of `Stage::in_two_rounds`.
fn stored() -> (Stage, Parts) {
    (Stage::in_two_rounds(), Parts::of(&fixture("format-2.ceremony")))
}

/// Where a contribution has its update of this divisor. The order is `δ₁, η₁, δ₂, η₂`.
fn update(divisor: usize) -> Range<usize> {
    256 + 672 * divisor..256 + 672 * (divisor + 1)
}

/// The verdict on a ceremony whose beginner makes `change`, and to which an honest party contributes.
#[track_caller]
fn refusal_after_beginning(stage: &Stage, change: impl FnOnce(&mut Parts)) -> Invalid {
    let begun = Parts::of(&stage.begin()).forge(change);
    stage.refusal(&stage.contribute(&begun, "honest").unwrap())
}

/// Gives the first early variable a base in L too.
fn add_late_base(parts: &mut Parts, base: &[u8]) {
    parts.front[LATE_COUNT] += 1;
    parts.queries[0][Parts::L].splice(..0, base.iter().copied());
    parts.queries[0][Parts::L + 1].splice(..0, FIRST_EARLY.to_le_bytes());
}

/// The constraint `x · y = input`, in which each of `x` and `y` is early or late.
fn product(early: [bool; 2]) -> R1cs {
    let mut compiler = Compiler::default();
    let input = Variable::Input(compiler.input() as u32);
    let allocate = |is_early| if is_early { compiler.early() } else { compiler.auxiliary() as u32 };
    let [x, y] = early.map(allocate).map(Variable::Auxiliary);
    compiler.constraint([&[(x, F::ONE)], &[(y, F::ONE)], &[(input, F::ONE)]]);
    compiler.finish().unwrap()
}

#[test]
fn the_keys_of_a_three_party_ceremony_commit_and_prove() {
    let stage = Stage::in_two_rounds();
    let keys = stage.keys(&stage.run(&["first", "second", "third"])).unwrap();
    for (key, count) in keys.iter().zip([3, 2]) {
        key.write(&stage.path()).unwrap();
        let key = Arc::new(ProvingKey::read(&stage.path()).unwrap());
        assert_eq!((key.check(), key.early().variables), (Ok(()), key.r1cs().early()));

        // The prover verifies a proof before it returns one.
        let prover = Prover::new(&Device::cpu(), &[key]).unwrap();
        let (circuit, kappa) = (FractionCircuit::new(count), F::from(77));
        let commitment = prover.commit(0, &circuit.values, kappa).unwrap();
        let witness = circuit.witness(F::from(1000));
        assert!(prover.prove_committed(0, &witness, kappa, commitment).is_ok());
        assert!(prover.prove_committed(0, &witness, kappa, -commitment).is_err());
    }
}

#[test]
fn one_contributor_gives_each_role_of_each_circuit_a_secret_of_its_own() {
    let stage = Stage::in_two_rounds();
    let keys = stage.keys(&stage.run(&["only"])).unwrap();
    let secrets = keys.iter().flat_map(|key| [key.verifying_key().delta_g1, key.eta().unwrap().0]);
    assert_eq!(secrets.map(|point| point.to_compressed()).collect::<HashSet<_>>().len(), 4);
}

#[test]
fn the_stored_ceremony_of_format_2_verifies_with_its_hash_and_can_be_continued() {
    let (stage, bytes) = (Stage::in_two_rounds(), fixture("format-2.ceremony"));
    let transcript = stage.open(&bytes).unwrap().transcript().clone();
    assert_eq!(transcript.rounds(), Rounds::Two);
    assert_eq!(
        hex(&transcript.head()),
        "2f08e8b8273c83fc0e32342ec708d7a01bdd6410b568c18c2704654c876e3ae1"
    );
    assert!(stage.keys(&bytes).is_ok());
    assert!(stage.keys(&stage.contribute(&bytes, "third").unwrap()).is_ok());
}

#[test]
fn an_early_variable_cannot_have_a_late_base_as_well() {
    let refusal = refusal_after_beginning(&Stage::in_two_rounds(), |parts| {
        let base = parts.queries[0][Parts::EARLY][..G1].to_vec();
        add_late_base(parts, &base);
    });
    assert_eq!(refusal, Invalid::Query(0, "L or input"));
}

/// `src/ceremony/queries.rs` mounts this attack on the check of the queries, behind the decoder.
#[test]
fn a_late_base_cannot_be_kept_by_whoever_handles_the_file() {
    let stage = Stage::in_two_rounds();
    let begun = Parts::of(&stage.begin()).forge(|parts| {
        let base = parts.queries[0][Parts::EARLY][..G1].to_vec();
        add_late_base(parts, &base);
    });
    let divided = Parts::of(&stage.contribute(&begun, "honest").unwrap());
    let emptied = divided.forge(|p| p.queries[0][Parts::L][..G1].copy_from_slice(&identity(G1)));
    assert!(matches!(unreadable(stage.keys(&emptied)), FileError::Malformed(_)));

    // The count of late bases is hashed, so the contribution does not hold without the place.
    let removed = divided.forge(|p| {
        p.front[LATE_COUNT] -= 1;
        p.queries[0][Parts::L].drain(..G1);
        p.queries[0][Parts::L + 1].drain(..4);
    });
    assert_eq!(stage.refusal(&removed), Invalid::Contribution(0, Flaw::Proof));
}

#[test]
fn an_early_base_cannot_be_split_between_eta_and_delta() {
    // The two parts add up to the true base, so one check of early and late together would pass.
    let refusal = refusal_after_beginning(&Stage::in_two_rounds(), |parts| {
        nudge(&mut parts.queries[0][Parts::EARLY], G1, true);
        add_late_base(parts, &G1Affine::generator().to_uncompressed());
    });
    assert_eq!(refusal, Invalid::Query(0, "early"));
}

#[test]
fn an_early_variable_cannot_be_made_late() {
    let refusal = refusal_after_beginning(&Stage::in_two_rounds(), |parts| {
        let base: Vec<u8> = parts.queries[0][Parts::EARLY].drain(..G1).collect();
        parts.queries[0][Parts::EARLY + 1].drain(..4);
        parts.front[EARLY_COUNT] -= 1;
        add_late_base(parts, &base);
    });
    assert_eq!(refusal, Invalid::OtherCircuit(0));
}

#[test]
fn the_early_set_is_the_verifiers_own_even_under_the_right_digest() {
    let own = product([true, false]);
    for (theirs, relabelled) in [
        (product([false, true]), Invalid::Query(0, "early")),
        (product([false, false]), Invalid::OtherCircuit(0)),
    ] {
        let mut stage = Stage::new(vec![theirs]);
        let (initial, whole) = (Parts::of(&stage.begin()), stage.run(&["honest"]));
        stage.circuits = vec![own.clone()];
        assert_eq!(stage.refusal(&whole), Invalid::OtherCircuit(0));
        let begun = initial.forge(|p| p.front[DIGEST].copy_from_slice(&own.digest()));
        assert_eq!(stage.refusal(&stage.contribute(&begun, "honest").unwrap()), relabelled);
    }
}

#[test]
fn early_bases_must_be_divided_by_eta_and_by_nothing_else() {
    let stage = Stage::in_two_rounds();
    let initial = Parts::of(&stage.begin());
    let undivided = stored().1.forge(|p| {
        p.queries[1][Parts::EARLY] = initial.queries[1][Parts::EARLY].clone();
    });
    assert_eq!(stage.refusal(&undivided), Invalid::Query(1, "early"));

    // The early bases stand in L while the contributor divides, and are then moved back.
    let exchange = |parts: &mut Parts| {
        let [late, early] = parts.queries[0].get_disjoint_mut([Parts::L, Parts::EARLY]).unwrap();
        late[..early.len()].swap_with_slice(early);
    };
    let divided = Parts::of(&stage.contribute(&initial.forge(exchange), "honest").unwrap());
    assert_eq!(stage.refusal(&divided.forge(exchange)), Invalid::Query(0, "early"));
}

#[test]
fn an_altered_early_base_or_variable_is_noticed() {
    let (stage, parts) = stored();
    let same_sum = parts.forge(|p| {
        nudge(&mut p.queries[1][Parts::EARLY], G1, false);
        nudge(&mut p.queries[1][Parts::EARLY][G1..], G1, true);
    });
    assert_eq!(stage.refusal(&same_sum), Invalid::Query(1, "early"));
    for variable in [0, FIRST_EARLY + 1, u32::MAX] {
        let moved = parts.forge(|p| {
            p.queries[0][Parts::EARLY + 1][..4].copy_from_slice(&variable.to_le_bytes());
        });
        assert_eq!(stage.refusal(&moved), Invalid::Query(0, "early"));
    }
}

#[test]
fn an_early_base_outside_the_subgroup_stops_a_verifier_and_a_contributor() {
    let (stage, parts) = stored();
    let bytes = parts.forge(|p| p.queries[1][Parts::EARLY][..G1].copy_from_slice(&stray(G1)));
    assert_eq!(stage.refusal(&bytes), Invalid::Subgroup(1));
    assert_eq!(invalid(stage.contribute(&bytes, "next")), Invalid::Subgroup(1));
}

#[test]
fn each_eta_needs_a_proof_of_knowledge_of_its_own() {
    let (stage, parts) = stored();
    let unproven = Invalid::Contribution(1, Flaw::Proof);
    for eta in [1, 3] {
        // No challenge depends on an answer, so only this update's own check can fail.
        let answer = update(eta).end - G2;
        let wrong = parts.forge(|p| nudge(&mut p.contributions[1][answer..], G2, false));
        assert_eq!(stage.refusal(&wrong), unproven);
        for other in (0..4).filter(|&other| other != eta) {
            let copy =
                |p: &mut Parts| p.contributions[1].copy_within(update(other), update(eta).start);
            assert_eq!(stage.refusal(&parts.forge(copy)), unproven);
        }
    }
}

#[test]
fn circuits_in_one_round_and_in_two_do_not_share_a_ceremony() {
    let stage = Stage::new(vec![product([true, false]), product([false, false])]);
    for order in [[0, 1], [1, 0]] {
        let circuits = order.into_iter().map(|index| Ok(stage.circuits[index].clone()));
        let result = begin(&stage.path(), "x".parse().unwrap(), stage.phase1(), circuits, QUIET);
        assert!(matches!(result, Err(CeremonyError::MixedRounds)));
        assert!(!stage.path().exists());
    }

    let (stage, parts) = stored();
    for count in [0, u32::MAX].map(u32::to_le_bytes) {
        let bytes = parts.forge(|p| p.front[EARLY_COUNT..][..4].copy_from_slice(&count));
        assert!(matches!(unreadable(stage.open(&bytes)), FileError::Malformed(_)));
    }
}
