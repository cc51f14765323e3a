//! The CPU's sums and transforms beside their definitions.

use blstrs::{G1Affine, G1Projective, G2Affine};
use ff::{Field, PrimeField};
use group::{Curve, CurveAffine, Group};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use sumac_groth16::F;
use sumac_groth16::cpu::{Domain, msm_g1, msm_g2};

fn random(rng: &mut StdRng, count: usize) -> Vec<F> {
    (0..count).map(|_| F::random(rng)).collect()
}

fn drawn_from<T: Copy>(rng: &mut StdRng, choices: &[T], count: usize) -> Vec<T> {
    (0..count).map(|_| *choices.choose(rng).unwrap()).collect()
}

fn matches_the_naive_sum<G: CurveAffine<Scalar = F>>(msm: fn(&[G], &[F]) -> G::Curve) {
    let rng = &mut StdRng::seed_from_u64(1);
    let (point, wide) = (G::Curve::random(rng).to_affine(), F::random(rng));
    for size in [0, 1, 2, 31, 33] {
        let bases = [
            ("random", (0..size).map(|_| G::Curve::random(rng).to_affine()).collect()),
            ("identity", vec![G::identity(); size]),
            ("equal", vec![point; size]),
            ("opposite", [point, -point].into_iter().cycle().take(size).collect()),
            ("mixed", drawn_from(rng, &[point, -point, G::identity(), G::generator()], size)),
        ];
        let scalars = [
            ("random", random(rng, size)),
            ("zero", vec![F::ZERO; size]),
            ("one", vec![F::ONE; size]),
            ("p - 1", vec![-F::ONE; size]),
            ("repeated", vec![wide; size]),
            ("mixed", drawn_from(rng, &[F::ZERO, F::ONE, -F::ONE, F::TWO_INV, wide, -wide], size)),
        ];
        for (which_bases, bases) in &bases {
            for (which_scalars, scalars) in &scalars {
                let naive: G::Curve =
                    bases.iter().zip(scalars).map(|(base, scalar)| *base * scalar).sum();
                assert_eq!(
                    msm(bases, scalars),
                    naive,
                    "{size} {which_bases} bases, {which_scalars} scalars"
                );
            }
        }
    }
}

#[test]
fn sums_in_g1_match_the_naive_sum_on_edge_cases() {
    matches_the_naive_sum::<G1Affine>(msm_g1);
}

#[test]
fn sums_in_g2_match_the_naive_sum_on_edge_cases() {
    matches_the_naive_sum::<G2Affine>(msm_g2);
}

/// The bases are known multiples of the generator, so the answer is one multiplication.
#[test]
fn a_long_witness_like_sum_is_right_on_few_threads_and_on_many() {
    let (rng, size) = (&mut StdRng::seed_from_u64(2), 70_001);
    let logs = random(rng, 1009);
    let points: Vec<G1Affine> =
        logs.iter().map(|log| (G1Projective::generator() * log).into()).collect();
    let bases: Vec<G1Affine> = points.into_iter().cycle().take(size).collect();
    let padding = random(rng, 300);
    let scalar = |i: usize| match i % 4 {
        0 => F::from(u64::from(i.is_multiple_of(3))),
        1 => padding[i % padding.len()],
        2 => F::from(i as u64),
        _ => F::random(rng),
    };
    let scalars: Vec<F> = (0..size).map(scalar).collect();
    let log: F = scalars.iter().zip(logs.iter().cycle()).map(|(scalar, log)| scalar * log).sum();
    for threads in [1, 40] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| msm_g1(&bases, &scalars)), G1Projective::generator() * log);
    }
}

#[test]
fn transforms_match_horners_rule_and_undo_each_other() {
    let rng = &mut StdRng::seed_from_u64(3);
    for log_size in [0, 1, 2, 5, 6, 13] {
        let (domain, size) = (Domain::new(log_size), 1usize << log_size);
        let root = F::ROOT_OF_UNITY.pow_vartime([1 << (F::S - log_size)]);
        let reverse = |k: usize| k.reverse_bits().checked_shr(usize::BITS - log_size).unwrap_or(0);
        for coefficients in [random(rng, size), drawn_from(rng, &[F::ZERO, F::ONE, -F::ONE], size)]
        {
            let reversed: Vec<F> = (0..size).map(|k| coefficients[reverse(k)]).collect();
            let mut values = reversed.clone();
            domain.evaluate(&mut values);
            for j in (0..size).step_by(size / 128 * 2 + 1) {
                let x = root.pow_vartime([j as u64]);
                let horner = coefficients.iter().rev().fold(F::ZERO, |sum, c| sum * x + c);
                assert_eq!(values[j], horner, "point {j} of {size}");
            }
            domain.interpolate(&mut values);
            assert_eq!(values, reversed);
        }
    }
}
