//! The ICICLE loader's errors, against libraries built here with the C compiler.

use std::fs;
use std::path::Path;
use std::process::Command;

use sumac_groth16::synthetic::{DenseCircuit, FractionCircuit};
use sumac_groth16::{BackendError, Choice, F, Prover, Witness, select};

use crate::circuits::{Cube, Empty, key_for, two_round_key, verifies};
use crate::two_rounds::holds;

const DEVICE: &str = "libicicle_device.so";
const FIELD: &str = "libicicle_field_bls12_381.so";
const CURVE: &str = "libicicle_curve_bls12_381.so";

/// One device, with 100 kB to an allocation, that computes nothing and reports success.
const DEVICE_SOURCE: &str = r#"
    #include <stdlib.h>
    #include <string.h>
    int icicle_get_registered_devices(char *out, size_t size) { strncpy(out, "CPU", size); return 0; }
    int icicle_get_device_count(int *count) { *count = 1; return 0; }
    int icicle_malloc(void **out, size_t size) { return size > 100000 ? 2 : !(*out = malloc(size)); }
    int icicle_free(void *pointer) { free(pointer); return 0; }
"#;

/// Builds a library from `source`, with a function that returns 0 for each name in `idle`.
fn build(path: &Path, source: &str, idle: &[&str]) {
    let idle: String = idle.iter().map(|name| format!("int {name}() {{ return 0; }}\n")).collect();
    let file = path.with_extension("c");
    fs::write(&file, source.to_owned() + &idle).unwrap();
    let status = Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([path, &file]).status();
    assert!(status.unwrap().success());
}

#[track_caller]
fn assert_refused(folder: &Path, expected: &str) {
    let error = select(&Choice::Icicle(folder.into())).unwrap_err().to_string();
    assert!(
        error.starts_with("the ICICLE back end is unavailable: ") && error.contains(expected),
        "{error}"
    );
}

/// One test, because a process loads one installation.
#[test]
fn each_defect_of_an_installation_is_named_as_the_one_before_is_mended() {
    let root = tempfile::tempdir().unwrap();
    let (root, lib) = (root.path(), &root.path().join("lib"));
    assert_refused(lib, "cannot open");

    fs::create_dir(lib).unwrap();
    for name in [DEVICE, FIELD, CURVE] {
        assert_refused(root, &format!("there is no {name} in"));
        fs::write(lib.join(name), "not a library").unwrap();
    }
    assert_refused(root, &format!("cannot load {DEVICE}"));

    let runtime = ["icicle_load_backend", "icicle_set_device", "icicle_copy_to_device"];
    let ntt = ["bls12_381_ntt", "bls12_381_ntt_init_domain", "bls12_381_ntt_release_domain"];
    build(&lib.join(DEVICE), DEVICE_SOURCE, &runtime);
    build(&lib.join(FIELD), "", &ntt);
    build(&lib.join(CURVE), "", &["bls12_381_msm"]);
    assert_refused(root, &format!("{CURVE} has no function bls12_381_g2_msm"));

    // ICICLE reports success when a plug-in fails to load.
    build(&lib.join(CURVE), "", &["bls12_381_msm", "bls12_381_g2_msm"]);
    fs::create_dir(lib.join("backend")).unwrap();
    assert_refused(root, "no plug-in in");

    fs::remove_dir(lib.join("backend")).unwrap();
    let selection = select(&Choice::Icicle(lib.clone())).unwrap();
    assert_eq!(selection.reason, "proving on ICICLE's CPU device 0, as asked");
    let device = &selection.devices[0];
    assert_eq!(device.backend(), "icicle");
    assert_eq!(Prover::new(device, &[]).err(), Some(BackendError::KnownAnswer));
    let large = key_for(DenseCircuit::filling(10));
    assert!(matches!(Prover::new(device, &[large]), Err(BackendError::OutOfMemory(_))));

    for name in [DEVICE, FIELD, CURVE] {
        fs::copy(lib.join(name), root.join(name)).unwrap();
    }
    assert_refused(root, "another installation is already loaded");
}

#[test]
#[ignore = "needs a real installation, named by SUMAC_TEST_ICICLE"]
fn a_real_installation_makes_proofs_that_bellman_accepts() {
    let path = std::env::var_os("SUMAC_TEST_ICICLE").expect("SUMAC_TEST_ICICLE is not set");
    let mut cases = vec![
        (key_for(Empty), Witness::new(vec![], vec![])),
        (key_for(Cube(0)), Cube(0).witness()),
        (key_for(Cube(0)), Cube(201).witness()),
    ];
    for circuit in [0, 1, 31, 1000, 33, 16_000].map(DenseCircuit::new) {
        cases.push((key_for(circuit), circuit.witness()));
    }
    let keys: Vec<_> = cases.iter().map(|(key, _)| key.clone()).collect();
    for device in select(&Choice::Icicle(path.into())).unwrap().devices {
        let prover = Prover::new(&device, &keys).unwrap();
        let prove_all = || {
            for (index, (key, witness)) in cases.iter().enumerate() {
                assert!(verifies(key, &prover.prove(index, witness).unwrap(), witness.inputs()));
            }
        };
        std::thread::scope(|scope| (0..prover.lanes()).for_each(|_| drop(scope.spawn(prove_all))));
        prover.recover().unwrap();
        prove_all();
    }
}

#[test]
#[ignore = "needs a real installation, named by SUMAC_TEST_ICICLE"]
fn a_real_installation_commits_and_proves_in_two_rounds() {
    let path = std::env::var_os("SUMAC_TEST_ICICLE").expect("SUMAC_TEST_ICICLE is not set");
    let (circuits, kappa) = ([1, 33, 1000].map(FractionCircuit::new), -F::from(7));
    let keys = circuits.each_ref().map(two_round_key);
    for device in select(&Choice::Icicle(path.into())).unwrap().devices {
        let prover = Prover::new(&device, &keys).unwrap();
        for (index, circuit) in circuits.iter().enumerate() {
            let witness = circuit.witness(F::from(5));
            let commitment = prover.commit(index, &circuit.values, kappa).unwrap();
            let proof = prover.prove_committed(index, &witness, kappa, commitment).unwrap();
            assert!(holds(&keys[index], &proof, commitment, witness.inputs()));
        }
    }
}
