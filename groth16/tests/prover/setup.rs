//! Making keys.

use std::sync::Mutex;

use blstrs::{Bls12, G1Affine, G1Projective, G2Affine, G2Projective};
use ff::Field;
use group::Group;
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{F, R1cs, SetupError, Trapdoor, setup};

use crate::circuits::{Cube, key_for, secrets};

#[test]
fn the_key_is_the_one_bellman_makes_from_the_same_trapdoor() {
    let (circuit, [tau, alpha, beta, gamma, delta]) = (DenseCircuit::new(50), secrets());
    let (g1, g2) = (G1Projective::generator(), G2Projective::generator());
    let theirs =
        groth16::generate_parameters::<Bls12, _>(circuit, g1, g2, alpha, beta, gamma, delta, tau)
            .unwrap();
    let ours = key_for(circuit);

    assert!(*ours.verifying_key() == theirs.vk);
    assert_eq!(ours.a().bases, &theirs.a[..]);
    assert_eq!(ours.b().bases, &theirs.b_g2[..]);
    assert_eq!(ours.l().bases, &theirs.l[..]);
    let reversed: Vec<G1Affine> =
        (0..63u8).map(|k| theirs.h[usize::from(k.reverse_bits() >> 2)]).collect();
    assert_eq!(ours.h(), reversed);
    assert_eq!(ours.verifying_key().delta_g2, G2Affine::from(g2 * delta));
}

#[test]
fn a_variable_is_left_out_of_a_query_where_its_base_is_the_identity() {
    let key = key_for(Cube(0));
    assert_eq!(key.a().variables, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    assert_eq!(key.b().variables, [0, 3, 4, 5, 6, 7, 8, 9, 10]);
    assert_eq!(key.l().variables, [3, 4, 5, 6, 7, 8, 9, 10]);
}

#[test]
fn random_trapdoors_give_different_keys() {
    let key = || setup(R1cs::compile(Cube(0)).unwrap(), &Trapdoor::random(), &|_, _| ()).unwrap();
    assert_ne!(key(), key());
}

#[test]
fn a_degenerate_trapdoor_is_refused() {
    let with = |index: usize, value| {
        let mut scalars = secrets();
        scalars[index] = value;
        setup(R1cs::compile(Cube(0)).unwrap(), &Trapdoor::from_scalars(scalars), &|_, _| ()).err()
    };
    for index in 0..5 {
        assert_eq!(with(index, F::ZERO), Some(SetupError::ZeroSecret));
    }
    assert_eq!(with(0, -F::ONE), Some(SetupError::TauInDomain));
    assert_eq!(with(3, secrets()[4]), Some(SetupError::GammaIsDelta));
}

#[test]
fn progress_rises_from_nothing_to_the_total() {
    let reports = Mutex::new(Vec::new());
    let r1cs = R1cs::compile(DenseCircuit::filling(12)).unwrap();
    setup(r1cs, &Trapdoor::random(), &|done, total| reports.lock().unwrap().push((done, total)))
        .unwrap();
    let reports = reports.into_inner().unwrap();
    let total = reports[0].1;
    assert!(reports.len() > 3 && reports.is_sorted_by(|a, b| a < b));
    assert_eq!([reports[0], reports[reports.len() - 1]], [(0, total), (total, total)]);
}
