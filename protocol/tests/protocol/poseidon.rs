//! Poseidon against arkworks' constants, the designers' vector and the permutation as specified.

use std::{collections::BTreeSet, iter::successors};

use ark_bls12_381::Fr;
use ark_crypto_primitives::sponge::poseidon::find_poseidon_ark_and_mds;
use ark_ff::PrimeField;
use ff::Field;
use sumac_protocol::{
    F,
    encoding::Element,
    poseidon::{Domain, Parameters, fifth_power, hash, permute},
};

use crate::elements;

type Matrix = Vec<Vec<F>>;

fn apply(matrix: &Matrix, vector: &[F]) -> Vec<F> {
    matrix.iter().map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
}

fn transpose(matrix: &Matrix) -> Matrix {
    (0..matrix.len()).map(|j| matrix.iter().map(|row| row[j]).collect()).collect()
}

fn plain_permutation(parameters: &Parameters, mut state: Vec<F>) -> Vec<F> {
    for (round, constants) in parameters.round_constants.iter().enumerate() {
        state.iter_mut().zip(constants).for_each(|(cell, constant)| *cell += constant);
        let boxed = if (4..61).contains(&round) { 1 } else { state.len() };
        state[..boxed].iter_mut().for_each(|cell| *cell = cell.pow_vartime([5]));
        state = apply(&parameters.mds, &state);
    }
    state
}

fn rank(mut rows: Matrix) -> usize {
    let mut rank = 0;
    while let Some(row) = rows.pop() {
        let Some(pivot) = row.iter().position(|entry| *entry != F::ZERO) else { continue };
        rank += 1;
        for other in &mut rows {
            let factor = other[pivot];
            other.iter_mut().zip(&row).for_each(|(x, y)| *x = *x * row[pivot] - factor * y);
        }
    }
    rank
}

/// The dimension of the span of `e₀, N·e₀, N²·e₀, …`, where `N = matrix^power`.
fn krylov_dimension(matrix: &Matrix, power: usize) -> usize {
    let first = (0..matrix.len()).map(|i| F::from(u64::from(i == 0))).collect::<Vec<_>>();
    let orbit = successors(Some(first), |vector| Some(apply(matrix, vector)));
    rank(orbit.step_by(power).take(matrix.len()).collect())
}

#[test]
fn constants_are_those_that_arkworks_draws_from_grain() {
    let convert = |rows: Vec<Vec<Fr>>| -> Matrix {
        let element = |x: &Fr| F::from_u64s_le(&x.into_bigint().0).unwrap();
        rows.iter().map(|row| row.iter().map(element).collect()).collect()
    };
    for width in 2..=12 {
        let (constants, mds) = find_poseidon_ark_and_mds::<Fr>(255, width - 1, 8, 57, 0);
        let ours = Parameters::generate(width);
        assert!(ours.round_constants == convert(constants), "constants at width {width}");
        assert!(ours.mds == convert(mds), "matrix at width {width}");
    }
}

#[test]
fn the_permutation_gives_the_published_x5_255_3_vector() {
    let mut state = [0, 1, 2].map(F::from);
    permute(&mut state, fifth_power);
    assert_eq!(
        Element(state[0]).to_string(),
        "28ce19420fc246a05553ad1e8c98f5c9d67166be2c18e9e4cb4b4e317dd2a78a"
    );
}

#[test]
fn the_fast_permutation_equals_the_plain_one() {
    for width in 2..=12 {
        let parameters = Parameters::generate(width);
        let random = elements(width as u64).take(width).collect();
        for input in [vec![F::ZERO; width], vec![-F::ONE; width], random] {
            let mut fast = input.clone();
            permute(&mut fast, fifth_power);
            assert_eq!(fast, plain_permutation(&parameters, input), "width {width}");
        }
    }
}

/// The transpose's space is full just when no invariant subspace avoids the one S-box, and the
/// matrix's own just when no proper invariant subspace contains it.
#[test]
fn no_subspace_trail_runs_through_the_partial_rounds() {
    for width in 2..=12 {
        let mds = Parameters::generate(width).mds;
        for matrix in [transpose(&mds), mds] {
            for power in 1..=4 * width {
                assert_eq!(krylov_dimension(&matrix, power), width, "width {width}, M^{power}");
            }
        }
    }
}

#[test]
fn the_search_for_trails_finds_those_of_a_weak_matrix() {
    let matrix = |rows: [[u64; 3]; 3]| rows.map(|row| row.map(F::from).to_vec()).to_vec();
    assert_eq!(krylov_dimension(&matrix([[2, 1, 1], [1, 2, 1], [1, 1, 2]]), 1), 2);
    let rotation = matrix([[0, 1, 0], [0, 0, 1], [1, 0, 0]]);
    assert_eq!([1, 2, 3].map(|power| krylov_dimension(&rotation, power)), [3, 3, 1]);
}

#[test]
fn the_hash_is_a_sponge_with_tag_and_length_in_the_capacity() {
    for length in [1, 2, 10, 11, 12, 22, 23, 54] {
        let inputs: Vec<F> = elements(1).take(length).collect();
        let rate = length.min(11);
        let parameters = Parameters::generate(rate + 1);
        let mut state = vec![F::ZERO; rate + 1];
        state[0] = F::from(2 + ((length as u64) << 32));
        for block in inputs.chunks(rate) {
            block.iter().enumerate().for_each(|(i, input)| state[i + 1] += input);
            state = plain_permutation(&parameters, state);
        }
        assert_eq!(hash(Domain::MESSAGE, &inputs), state[1], "{length} inputs");
    }
}

#[test]
fn zeros_hash_apart_at_every_length_and_in_every_domain() {
    let mut seen = BTreeSet::new();
    for domain in [
        Domain::SERVICE,
        Domain::MESSAGE,
        Domain::CHALLENGE,
        Domain::RECORD,
        Domain::POINT_COMMITMENT,
        Domain::KEY_COMMITMENT,
        Domain::LEAF,
        Domain::NODE,
        Domain::DUE,
        Domain::of_app(9),
        Domain::of_app(256),
        Domain::of_app(u32::MAX),
    ] {
        for length in 1..=24 {
            assert!(seen.insert(hash(domain, &vec![F::ZERO; length])), "{domain:?}, {length}");
        }
    }
}

#[test]
fn an_app_cannot_take_a_tag_of_the_protocol() {
    let is_free = |tag: &u32| std::panic::catch_unwind(|| Domain::of_app(*tag)).is_ok();
    assert_eq!((0..=257).filter(is_free).collect::<Vec<_>>(), [9, 10, 256, 257]);
}
