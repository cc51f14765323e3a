//! arkworks verifies what `sumac export --format snarkjs` writes.

use std::{fs, path::Path};

use ark_bls12_381::{Bls12_381, Fq2, Fr, G1Affine, G2Affine};
use ark_groth16::{Groth16, Proof, VerifyingKey, prepare_verifying_key};
use serde_json::Value;

use crate::{cheating::honest_trace, harness::*};

pub fn number<T: std::str::FromStr>(value: &Value) -> T {
    value.as_str().unwrap().parse().ok().unwrap()
}

pub fn g1(value: &Value) -> G1Affine {
    assert_eq!(value[2], "1");
    G1Affine::new(number(&value[0]), number(&value[1]))
}

pub fn g2(value: &Value) -> G2Affine {
    let [x, y] = [0, 1].map(|i| Fq2::new(number(&value[i][0]), number(&value[i][1])));
    G2Affine::new(x, y)
}

pub fn read(path: impl AsRef<Path>) -> Value {
    fs::read_to_string(path).unwrap().parse().unwrap()
}

#[test]
fn arkworks_accepts_every_proof_for_its_inputs_and_no_others() {
    use_protocol(Protocol::SetHash);
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("trace"), honest_trace()).unwrap();
    let mut export = command(&["export", "--format", "snarkjs", "--from", "trace", "-o", "out"]);
    expect(export.current_dir(scratch.path()), 0, "wrote 12 proofs");

    let mut verified = 0;
    for folder in
        fs::read_dir(scratch.path().join("out")).unwrap().map(|entry| entry.unwrap().path())
    {
        let key = read(folder.join("verification_key.json"));
        let prepared = prepare_verifying_key::<Bls12_381>(&VerifyingKey {
            alpha_g1: g1(&key["vk_alpha_1"]),
            beta_g2: g2(&key["vk_beta_2"]),
            gamma_g2: g2(&key["vk_gamma_2"]),
            delta_g2: g2(&key["vk_delta_2"]),
            gamma_abc_g1: key["IC"].as_array().unwrap().iter().map(g1).collect(),
        });
        let paths = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path().to_str().unwrap().to_owned());
        for path in paths.filter(|path| path.ends_with(".proof.json")) {
            let (proof, inputs) = (read(&path), read(path.replace(".proof.", ".public.")));
            let proof =
                Proof { a: g1(&proof["pi_a"]), b: g2(&proof["pi_b"]), c: g1(&proof["pi_c"]) };
            let mut inputs: Vec<Fr> = inputs.as_array().unwrap().iter().map(number).collect();
            assert_eq!(key["nPublic"], inputs.len());
            assert!(Groth16::<Bls12_381>::verify_proof(&prepared, &proof, &inputs).unwrap());
            inputs[verified % 4] += Fr::from(1);
            assert!(!Groth16::<Bls12_381>::verify_proof(&prepared, &proof, &inputs).unwrap());
            verified += 1;
        }
    }
    assert_eq!(verified, 12);
}
