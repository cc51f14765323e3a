//! The commands that make protocol 2's keys, and that export its proofs for a second verifier.

use std::fs;

use ark_bls12_381::{Bls12_381, Fr, G1Projective};
use ark_ec::pairing::Pairing;
use serde_json::Value;

use crate::{
    harness::*,
    second_opinion::{g1, g2, number, read},
};

/// Whether `e(A, B) = e(α, β) · e(inputs, γ) · e(D, η) · e(C, δ)`, by arkworks.
fn holds(key: &Value, proof: &Value, inputs: &[Fr]) -> bool {
    let bases: Vec<_> = key["IC"].as_array().unwrap().iter().map(g1).collect();
    assert_eq!(bases.len(), inputs.len() + 1);
    let weighted: G1Projective = bases[1..].iter().zip(inputs).map(|(&base, x)| base * x).sum();
    let combined = (weighted + bases[0]).into();
    let first = [g1(&key["vk_alpha_1"]), combined, g1(&proof["pi_d"]), g1(&proof["pi_c"])];
    let second = ["vk_beta_2", "vk_gamma_2", "vk_eta_2", "vk_delta_2"].map(|name| g2(&key[name]));
    Bls12_381::pairing(g1(&proof["pi_a"]), g2(&proof["pi_b"]))
        == Bls12_381::multi_pairing(first, second)
}

#[test]
fn proofs_in_two_rounds_are_not_exported_for_snarkjs_but_in_a_format_of_their_own() {
    use_protocol(Protocol::EpochSum);
    let service = Service::with(&LEDGER_KEYS, |_| ());
    service.run(&create());
    service.close();
    let out = service.scratch.path().join("out");
    service.sumac("export --format snarkjs -o out", 1, "not plain Groth16");
    assert!(!out.exists());
    let said = service.sumac("export --format two-rounds -o out", 0, "wrote");

    let list = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(list(out.clone()).count(), 3, "a request key, a node key and a leaf key");
    let mut verified = 0;
    for folder in list(out) {
        let key = read(folder.join("verification_key.json"));
        let paths = list(folder).map(|path| path.to_str().unwrap().to_owned());
        for path in paths.filter(|path| path.ends_with(".proof.json")) {
            let (proof, inputs) = (read(&path), read(path.replace(".proof.", ".public.")));
            assert_eq!([&key["protocol"], &proof["protocol"]], ["groth16-two-rounds"; 2]);
            let mut inputs: Vec<Fr> = inputs.as_array().unwrap().iter().map(number).collect();
            assert!(holds(&key, &proof, &inputs));
            *inputs.last_mut().unwrap() += Fr::from(1);
            assert!(!holds(&key, &proof, &inputs));
            verified += 1;
        }
    }
    assert!(said.starts_with(&format!("wrote {verified} proofs")), "{said}");
}

#[test]
fn flags_that_protocol_2_refuses_leave_no_folder_behind() {
    let scratch = tempfile::tempdir().unwrap();
    for maker in ["setup out", "ceremony rehearsal-phase1 out", "ceremony new out --phase1 none"] {
        for (flags, reason) in [
            ("--mode published", "needs protocol 1"),
            ("--app token", "needs protocol 1"),
            ("--combine-size 12", "no combine circuit"),
            ("--audit-size 9", "its node circuit to have a size from"),
        ] {
            let line = format!("{maker} --protocol 2 {flags}");
            let mut command = command(&line.split(' ').collect::<Vec<_>>());
            expect(command.current_dir(scratch.path()), 1, reason);
            assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0, "{line}");
        }
    }
}
