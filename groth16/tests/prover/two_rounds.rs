//! Proofs in two rounds: what the commitment binds, and whose fault a failed proof is.

use std::sync::Arc;

use blstrs::{G1Affine, G1Projective, pairing};
use ff::Field;
use group::Group;
use sumac_groth16::synthetic::FractionCircuit;
use sumac_groth16::{
    BackendError, CompileError, Compiler, Device, F, Proof, ProveError, Prover, ProvingKey, R1cs,
    SetupError, Trapdoor, Unsatisfied, Variable, Witness, setup,
};

use crate::circuits::{Cube, eta, key_for, secrets, two_round_key, verifies};

/// Whether `e(A, B) = e(α, β) · e(inputs, γ) · e(D, η) · e(C, δ)`, one pairing at a time.
pub fn holds(key: &ProvingKey, proof: &Proof, commitment: G1Affine, inputs: &[F]) -> bool {
    let (vk, (_, eta)) = (key.verifying_key(), key.eta().unwrap());
    let weights = [F::ONE].into_iter().chain(inputs.iter().copied());
    let public: G1Projective = vk.ic.iter().zip(weights).map(|(base, x)| base * x).sum();
    pairing(&proof.a, &proof.b)
        == pairing(&vk.alpha_g1, &vk.beta_g2)
            + pairing(&public.into(), &vk.gamma_g2)
            + pairing(&commitment, &eta)
            + pairing(&proof.c, &vk.delta_g2)
}

fn kappa() -> F {
    F::from(991).invert().unwrap()
}

fn challenge() -> F {
    F::from(1_000_003)
}

/// A small circuit, its key, and a prover for it.
struct Stage {
    circuit: FractionCircuit,
    key: Arc<ProvingKey>,
    prover: Prover,
}

impl Stage {
    fn on(device: Device) -> Self {
        let circuit = FractionCircuit::new(5);
        let key = two_round_key(&circuit);
        let prover = Prover::new(&device, std::slice::from_ref(&key)).unwrap();
        Self { circuit, key, prover }
    }

    fn commit(&self) -> Result<G1Affine, ProveError> {
        self.prover.commit(0, &self.circuit.values, kappa())
    }

    fn prove(&self, commitment: G1Affine) -> Result<Proof, ProveError> {
        self.prover.prove_committed(0, &self.circuit.witness(challenge()), kappa(), commitment)
    }

    /// A satisfying witness whose first early value is greater by one.
    fn changed_witness(&self) -> Witness {
        let mut changed = self.circuit.clone();
        changed.values[0] += F::ONE;
        changed.witness(challenge())
    }

    /// A valid proof of `witness`, and its commitment.
    fn both_rounds(&self, witness: &Witness) -> (Proof, G1Affine) {
        let early = self.key.r1cs().early_values(witness).unwrap();
        let commitment = self.prover.commit(0, &early, kappa()).unwrap();
        (self.prover.prove_committed(0, witness, kappa(), commitment).unwrap(), commitment)
    }
}

#[test]
fn one_commitment_serves_for_any_challenge_and_its_proofs_verify() {
    let mut circuits = [1, 2, 33, 700].map(FractionCircuit::new);
    circuits[2].values[..4].copy_from_slice(&[F::ZERO, F::ONE, F::ONE, -F::ONE]);
    let keys = circuits.each_ref().map(two_round_key);
    let prover = Prover::new(&Device::cpu(), &keys).unwrap();
    for (index, (circuit, key)) in circuits.iter().zip(&keys).enumerate() {
        let commitment = prover.commit(index, &circuit.values, kappa()).unwrap();
        let terms = key.early().bases.iter().zip(&circuit.values).map(|(base, x)| base * x);
        let naive = terms.sum::<G1Projective>() + key.verifying_key().delta_g1 * kappa();
        assert_eq!(commitment, naive.into());
        assert_eq!(key.commitment(&circuit.values, kappa()), Some(commitment));

        for witness in [challenge(), -challenge()].map(|z| circuit.witness(z)) {
            let proof = prover.prove_committed(index, &witness, kappa(), commitment).unwrap();
            assert!(holds(key, &proof, commitment, witness.inputs()));
            assert!(!holds(key, &proof, commitment, &[witness.inputs()[0], F::ONE]));
            assert!(!verifies(key, &proof, witness.inputs()));
        }
    }
}

#[test]
fn an_early_value_cannot_change_after_the_commitment() {
    let stage = Stage::on(Device::cpu());
    let (commitment, changed) = (stage.commit().unwrap(), stage.changed_witness());
    let refused = stage.prover.prove_committed(0, &changed, kappa(), commitment);
    assert_eq!(refused, Err(ProveError::WrongCommitment));

    let (proof, other) = stage.both_rounds(&changed);
    assert!(holds(&stage.key, &proof, other, changed.inputs()));
    assert!(!holds(&stage.key, &proof, commitment, changed.inputs()));
}

#[test]
fn a_late_base_would_let_an_early_value_change_and_setup_gives_none() {
    let stage = Stage::on(Device::cpu());
    let (key, commitment, changed) = (&stage.key, stage.commit().unwrap(), stage.changed_witness());
    let (proof, _) = stage.both_rounds(&changed);
    let late_base: G1Affine =
        (key.early().bases[0] * (eta() * secrets()[4].invert().unwrap())).into();
    let forged = Proof { c: (G1Projective::from(proof.c) + late_base).into(), ..proof };
    assert!(holds(key, &forged, commitment, changed.inputs()));

    assert!(!key.l().bases.contains(&late_base));
    assert_eq!(key.early().variables, [3, 6, 9, 12, 15]);
    assert_eq!(key.l().variables, [4, 5, 7, 8, 10, 11, 13, 14, 16, 17]);
}

#[test]
fn another_kappa_or_another_commitment_is_refused() {
    let stage = Stage::on(Device::cpu());
    let (commitment, witness) = (stage.commit().unwrap(), stage.circuit.witness(challenge()));
    let refused = stage.prover.prove_committed(0, &witness, kappa() + F::ONE, commitment);
    assert_eq!(refused, Err(ProveError::WrongCommitment));

    let proof = stage.prove(commitment).unwrap();
    let rehidden = stage.prover.commit(0, &stage.circuit.values, kappa() + F::ONE).unwrap();
    for wrong in [rehidden, -commitment, G1Projective::identity().into()] {
        assert_eq!(stage.prove(wrong), Err(ProveError::WrongCommitment));
        assert!(!holds(&stage.key, &proof, wrong, witness.inputs()));
    }
}

#[test]
fn a_kappa_that_is_zero_or_shared_lets_anyone_confirm_a_guess_of_the_early_values() {
    let stage = Stage::on(Device::cpu());
    let commit = |first: u64, kappa| {
        let values = [first, 0, 0, 0, 0].map(F::from);
        G1Projective::from(stage.prover.commit(0, &values, kappa).unwrap())
    };
    // The attacker has only the key, and tries each small first value.
    let guess = |point| (0..50).find(|&x| stage.key.early().bases[0] * F::from(x) == point);

    assert_eq!(guess(commit(42, F::ZERO)), Some(42));
    assert_eq!(guess(commit(42, kappa())), None);
    assert_eq!(guess(commit(42, kappa()) - commit(12, kappa())), Some(30));
    assert_eq!(guess(commit(42, kappa()) - commit(12, kappa().square())), None);
}

#[test]
fn a_commitment_outside_the_subgroup_is_refused_although_the_pairing_cannot_tell() {
    let stage = Stage::on(Device::cpu());
    let commitment = stage.commit().unwrap();
    let stray: G1Affine =
        crate::key_file::stray_point(|bytes| G1Affine::from_compressed_unchecked(bytes).into());
    // Multiplying by the subgroup's order, bit by bit, leaves only the part of small order.
    let order_less_one = (-F::ONE).to_bytes_be();
    let bits = order_less_one.iter().flat_map(|byte| (0..8).rev().map(move |at| byte >> at & 1));
    let step = |sum: G1Projective, bit| if bit == 1 { sum.double() + stray } else { sum.double() };
    let small_order = bits.fold(G1Projective::identity(), step) + stray;
    let outside: G1Affine = (small_order + commitment).into();

    let inputs = stage.circuit.witness(challenge()).inputs().to_vec();
    assert!(holds(&stage.key, &stage.prove(commitment).unwrap(), outside, &inputs));
    assert_eq!(stage.prove(outside), Err(ProveError::WrongCommitment));
}

/// The equation alone does not fix `D`, which is why the statement has to.
#[test]
fn a_proof_with_d_and_b_shifted_together_fails_under_the_original_commitment() {
    let stage = Stage::on(Device::cpu());
    let witness = stage.circuit.witness(challenge());
    let ((proof, commitment), shift) = (stage.both_rounds(&witness), F::from(77));
    let shifted_d = (proof.a * shift + commitment).into();
    let shifted = Proof { b: (stage.key.eta().unwrap().1 * shift + proof.b).into(), ..proof };
    assert!(holds(&stage.key, &shifted, shifted_d, witness.inputs()));

    assert!(!holds(&stage.key, &shifted, commitment, witness.inputs()));
    assert_eq!(stage.prove(shifted_d), Err(ProveError::WrongCommitment));
}

#[test]
fn two_proofs_under_one_commitment_share_no_point() {
    let stage = Stage::on(Device::cpu());
    let [first, second] = [(); 2].map(|()| stage.prove(stage.commit().unwrap()).unwrap());
    assert!(first.a != second.a && first.b != second.b && first.c != second.c);
}

#[test]
fn a_wrong_witness_is_blamed_before_the_commitment() {
    let stage = Stage::on(Device::cpu());
    let mut aux = stage.changed_witness().assignment()[3..].to_vec();
    aux[1] += F::ONE;
    let wrong = Witness::new(stage.changed_witness().inputs().to_vec(), aux);
    let refused = stage.prover.prove_committed(0, &wrong, kappa(), stage.commit().unwrap());
    assert_eq!(refused, Err(Unsatisfied::Row(0).into()));
}

#[test]
fn a_devices_wrong_commitment_and_its_wrong_proof_are_told_apart() {
    let device = Device::cpu().with_commitment_faults(1, [BackendError::WrongResult]);
    let stage = Stage::on(device.with_faults([BackendError::WrongResult]));
    let (right, wrong) = (stage.commit().unwrap(), stage.commit().unwrap());
    assert_eq!(stage.prove(right), Err(BackendError::WrongResult.into()));
    assert_eq!(stage.prove(wrong), Err(ProveError::WrongCommitment));
    assert_eq!(stage.commit(), Ok(right));
    assert!(stage.prove(right).is_ok());
}

#[test]
fn a_fault_in_a_commitment_lasts_until_a_recovery() {
    let fault = BackendError::Fault("injected".into());
    let stage = Stage::on(Device::cpu().with_commitment_faults(0, [fault.clone()]));
    for _ in 0..2 {
        assert_eq!(stage.commit(), Err(fault.clone().into()));
    }
    assert_eq!(stage.prover.recover(), Ok(()));
    assert!(stage.prove(stage.commit().unwrap()).is_ok());
}

#[test]
fn a_device_that_commits_wrongly_fails_the_known_answer_test() {
    let device = Device::cpu().with_commitment_faults(0, [BackendError::KnownAnswer]);
    assert_eq!(Prover::new(&device, &[]).err(), Some(BackendError::KnownAnswer));
}

#[test]
fn calls_that_do_not_fit_the_key_never_reach_the_device() {
    let circuit = FractionCircuit::new(2);
    let keys = [two_round_key(&circuit), key_for(Cube(0))];
    let prover = Prover::new(&Device::cpu(), &keys).unwrap();
    let (busy, point, cube) = (prover.usage().busy, G1Affine::default(), Cube(3).witness());

    assert_eq!(prover.prove(0, &circuit.witness(challenge())), Err(ProveError::OtherRounds(0)));
    assert_eq!(prover.commit(1, &[], kappa()), Err(ProveError::OtherRounds(1)));
    assert_eq!(prover.prove_committed(1, &cube, kappa(), point), Err(ProveError::OtherRounds(1)));
    assert_eq!(prover.commit(2, &[], kappa()), Err(ProveError::NoSuchKey(2)));
    let refused = prover.prove_committed(0, &cube, kappa(), point);
    assert!(matches!(refused, Err(ProveError::Unsatisfied(Unsatisfied::Shape { .. }))));
    for found in [0, 1, 3] {
        let (values, count) = (vec![F::ONE; found], Unsatisfied::EarlyCount { expected: 2, found });
        assert_eq!(prover.commit(0, &values, kappa()), Err(count.into()));
        assert!(keys.iter().all(|key| key.commitment(&values, kappa()).is_none()));
    }
    assert_eq!(prover.usage().busy, busy);
}

/// Compiles one constraint `a · b = c`, each a sum of the named variables: the auxiliary `x`, `y` and
/// `z`, of which those in `early` are early, and the input `p`, which is allocated after them.
fn compile(early: &str, row: [&str; 3]) -> Result<R1cs, CompileError> {
    let mut compiler = Compiler::default();
    for name in "xyz".chars() {
        _ = if early.contains(name) { compiler.early() } else { compiler.auxiliary() as u32 };
    }
    compiler.input();
    let variable =
        |name| "xyz".find(name).map_or(Variable::Input(0), |at| Variable::Auxiliary(at as u32));
    let term = |name: char| (variable(name), F::ONE);
    let [a, b, c] = row.map(|names| names.chars().map(term).collect::<Vec<_>>());
    compiler.constraint([&a, &b, &c]);
    compiler.finish()
}

#[test]
fn an_early_variable_whose_column_may_depend_on_others_does_not_compile() {
    for (early, row, dependent) in [
        ("xy", ["xy", "z", "p"], 0),
        ("y", ["xy", "z", "xy"], 1),
        ("xy", ["x", "xyz", "yz"], 1),
        ("z", ["x", "y", "p"], 2),
    ] {
        let error = compile(early, row).unwrap_err();
        assert!(matches!(error, CompileError::DependentEarly(at) if at == dependent), "{error}");
    }
    assert_eq!(compile("xyz", ["xp", "y", "z"]).unwrap().early(), [2, 3, 4]);
    for row in [["xyzp", "x", "z"], ["x", "z", "xyzp"]] {
        assert_eq!(compile("y", row).unwrap().early(), [3]);
    }
}

#[test]
fn the_digest_covers_the_early_set() {
    let digest = |early| compile(early, ["x", "y", "z"]).unwrap().digest();
    let digests = std::collections::HashSet::from(["", "x", "y", "xy", "xyz"].map(digest));
    assert_eq!(digests.len(), 5);
}

#[test]
fn setup_needs_an_eta_that_is_unrelated_to_the_other_secrets() {
    let refusal = |trapdoor| setup(FractionCircuit::new(1).compile(), &trapdoor, &|_, _| ()).err();
    let ([tau, alpha, beta, gamma, delta], plain) = (secrets(), Trapdoor::from_scalars);
    assert_eq!(refusal(Trapdoor::random()), None);
    assert_eq!(refusal(plain(secrets())), Some(SetupError::NoEta));
    assert_eq!(refusal(plain(secrets()).with_eta(F::ZERO)), Some(SetupError::ZeroSecret));

    let etas = [F::ONE, gamma, delta].into_iter().flat_map(|x| [(delta, x), (delta, -x)]);
    for (delta, eta) in etas.chain([F::ONE, -F::ONE, -gamma].map(|delta| (delta, eta()))) {
        let trapdoor = plain([tau, alpha, beta, gamma, delta]).with_eta(eta);
        assert_eq!(refusal(trapdoor), Some(SetupError::RelatedSecrets));
    }
}

#[test]
fn a_plain_circuits_key_ignores_eta() {
    let trapdoor = Trapdoor::from_scalars(secrets()).with_eta(eta());
    let key = setup(R1cs::compile(Cube(0)).unwrap(), &trapdoor, &|_, _| ()).unwrap();
    assert_eq!((key.eta(), &key), (None, &*key_for(Cube(0))));
}

#[test]
fn setup_counts_the_early_bases_in_its_progress() {
    let last = std::sync::Mutex::new((0, 1));
    let progress = |done, total| *last.lock().unwrap() = (done, total);
    setup(FractionCircuit::new(9).compile(), &Trapdoor::random(), &progress).unwrap();
    let (done, total) = last.into_inner().unwrap();
    assert_eq!(done, total);
}
