//! Every method of computing an MSM, in both groups, against blst.

use crate::common::{Tested, bases, naive_msm, scalars};
use crate::harness::{card, in_processes};
use blstrs::Scalar;
use ff::Field;
use group::Group;
use sumac_gpu_kernels::{Adder, Buffer, Card, Error, G1, G2, Method, Msm, Sort, witness_like};

const NO_TABLE: u64 = 0;
const FULL_TABLE: u64 = u64::MAX;
const OURS: [Method; 2] = [Method::PLAIN, Method::LEAN];

/// Checks ours without a table and with a full one, and sppark's, on each vector of scalars.
fn check<G: Tested>(card: &Card, bases: &[G::Affine], inputs: &[(&str, Vec<Scalar>)]) {
    let mut msm = Msm::<G>::new(card, bases).unwrap();
    let mut workspace = msm.workspace().unwrap();
    for (methods, table_bytes) in [(&Method::CALIBRATED[..], NO_TABLE), (&OURS, FULL_TABLE)] {
        msm.build_table(table_bytes).unwrap();
        for (name, scalars) in inputs {
            let expected = Ok(naive_msm::<G>(bases, scalars));
            let scalars = Buffer::from_slice(card, scalars).unwrap();
            for &method in methods {
                let sum = msm.run(method, &scalars, &mut workspace);
                assert_eq!(sum, expected, "{method} on {name} scalars, with {:?}", msm.plan());
            }
        }
    }
}

fn sizes_around_a_warp_are_summed<G: Tested>(card: &Card) {
    for len in [0, 1, 31, 33] {
        check::<G>(card, &bases::<G>(len, 1), &[("random", scalars(len, 2))]);
    }
}

fn extreme_and_repeated_scalars_are_summed<G: Tested>(card: &Card) {
    const LEN: usize = 64;
    let power = |exponent: u64| Scalar::from(2).pow_vartime([exponent]);
    let half = Scalar::from(2).invert().unwrap();
    // Digits at the point where they turn negative, carries that run the whole way, and the
    // scalars either side of the point where the whole scalar is negated.
    let mut edges =
        vec![half, half - Scalar::ONE, power(253), power(254), power(254) - Scalar::ONE];
    edges.extend((0..).flat_map(|bit| [power(bit), power(8 * bit) - Scalar::ONE]).take(LEN - 5));
    let inputs = [
        ("zero", vec![Scalar::ZERO; LEN]),
        ("one", vec![Scalar::ONE; LEN]),
        ("p − 1", vec![-Scalar::ONE; LEN]),
        ("repeated", vec![scalars(1, 3)[0]; LEN]),
        ("edge", edges),
    ];
    check::<G>(card, &bases::<G>(LEN, 4), &inputs);
}

fn identity_equal_and_opposite_bases_are_summed<G: Tested>(card: &Card) {
    let [p, q] = [5, 7].map(|small| G::Projective::generator() * Scalar::from(small));
    let identity = G::Projective::identity();
    let bases = [identity, p, p, -p, q, -q, identity, p].map(G::affine).repeat(5);
    let inputs = [("random", scalars(40, 5)), ("repeated", vec![scalars(1, 6)[0]; 40])];
    check::<G>(card, &bases, &inputs);

    let cancelling = [p, -p].map(G::affine).repeat(8);
    check::<G>(card, &cancelling, &[("repeated", vec![scalars(1, 7)[0]; 16])]);
}

fn a_witness_is_summed_with_full_partial_and_no_tables<G: Tested>(card: &Card) {
    const LEN: usize = 500;
    let (bases, scalars) = (bases::<G>(LEN, 8), witness_like(LEN));
    let expected = Ok(naive_msm::<G>(&bases, &scalars));
    let scalars = Buffer::from_slice(card, &scalars).unwrap();
    let mut msm = Msm::<G>::new(card, &bases).unwrap();
    let mut workspace = msm.workspace().unwrap();
    assert_eq!(msm.run(Method::Sppark, &scalars, &mut workspace), expected);

    let row_bytes = size_of_val(bases.as_slice()) as u64;
    for (max_bytes, rows) in [(row_bytes - 1, 1..=1), (2 * row_bytes, 3..=3), (FULL_TABLE, 20..=32)]
    {
        msm.build_table(max_bytes).unwrap();
        let plan = msm.plan();
        assert!(rows.contains(&plan.rows) && msm.table_bytes() <= max_bytes, "{plan:?}");
        assert_eq!(plan.sets == 1, max_bytes == FULL_TABLE, "{plan:?}");
        // Calibration may pair either sort with either adder.
        for sort in [Sort::Direct, Sort::Partitioned] {
            for method in [Adder::Schoolbook, Adder::Karatsuba].map(|a| Method::Sumac(sort, a)) {
                assert_eq!(
                    msm.run(method, &scalars, &mut workspace),
                    expected,
                    "{method} {plan:?}"
                );
            }
        }
    }
}

/// One bucket spans hundreds of segments, so their pieces go through every level of the tree.
fn thousands_of_bits_are_summed<G: Tested>(card: &Card) {
    let (distinct, copies) = (bases::<G>(7, 9), 700);
    let bits: Vec<Scalar> = (0..7).map(|index| Scalar::from(u64::from(index != 3))).collect();
    let expected = Ok(naive_msm::<G>(&distinct, &bits) * Scalar::from(copies as u64));
    let msm = Msm::<G>::new(card, &distinct.repeat(copies)).unwrap();
    let scalars = Buffer::from_slice(card, &bits.repeat(copies)).unwrap();
    for method in Method::CALIBRATED {
        assert_eq!(msm.run(method, &scalars, &mut msm.workspace().unwrap()), expected, "{method}");
    }
}

/// `copies` times 251 distinct bases, scalars like a witness's, and their sum.
fn large_input<G: Tested>(copies: usize) -> (Vec<G::Affine>, Vec<Scalar>, G::Projective) {
    let distinct = bases::<G>(251, 10);
    let scalars = witness_like(distinct.len() * copies);
    let mut totals = vec![Scalar::ZERO; distinct.len()];
    for (index, scalar) in scalars.iter().enumerate() {
        totals[index % distinct.len()] += scalar;
    }
    (distinct.repeat(copies), scalars, naive_msm::<G>(&distinct, &totals))
}

fn is_emulated() -> bool {
    std::env::var_os("CUDA_ON_CPU").is_some()
}

/// Wide windows, several waves and sppark's batches appear only at sizes like this, which is too
/// slow for the emulator. There it is cut to 2,000 points.
fn a_large_input_is_summed<G: Tested>(card: &Card) {
    let (bases, scalars, expected) = large_input::<G>(if is_emulated() { 8 } else { 5000 });
    let mut msm = Msm::<G>::new(card, &bases).unwrap();
    let scalars = Buffer::from_slice(card, &scalars).unwrap();
    let mut workspace = msm.workspace().unwrap();
    for method in Method::CALIBRATED {
        assert_eq!(msm.run(method, &scalars, &mut workspace), Ok(expected), "{method}");
    }
    if !is_emulated() {
        msm.build_table(FULL_TABLE).unwrap();
        for method in OURS {
            assert_eq!(msm.run(method, &scalars, &mut workspace), Ok(expected), "{method}");
        }
    }
}

/// Runs the plan of `points` bases. A card is given that many. The emulator, with an H100's 132
/// multiprocessors, runs the same windows, buckets and grids on 502.
fn the_plan_is_summed<G: Tested>(points: usize, window_bits: u32) {
    if is_emulated() && in_processes(&["CUDA_ON_CPU_SMS=132"]).is_none() {
        return;
    }
    let card = card();
    assert!(!is_emulated() || card.device().multiprocessors == 132);
    let (bases, scalars, expected) = large_input::<G>(if is_emulated() { 2 } else { points / 251 });
    let mut msm = Msm::<G>::planned_for(&card, &bases, points).unwrap();
    let mut workspace = msm.workspace().unwrap();
    msm.build_table(FULL_TABLE).unwrap();
    assert_eq!((msm.plan().window_bits, msm.plan().sets), (window_bits, 1));
    let scalars = Buffer::from_slice(&card, &scalars).unwrap();
    for method in OURS {
        assert_eq!(msm.run(method, &scalars, &mut workspace), Ok(expected), "{method}");
    }
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn the_production_plan_for_h_and_l_is_summed() {
    the_plan_is_summed::<G1>(1 << 23, 22);
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn the_production_plan_for_b_is_summed() {
    the_plan_is_summed::<G2>(1 << 21, 20);
}

macro_rules! in_both_groups {
    ($($test:ident),* $(,)?) => {
        mod g1 {$(
            #[test]
            #[ignore = "it needs a GPU: see `make test-gpu`"]
            fn $test() {
                super::$test::<super::G1>(&super::card());
            }
        )*}
        mod g2 {$(
            #[test]
            #[ignore = "it needs a GPU: see `make test-gpu`"]
            fn $test() {
                super::$test::<super::G2>(&super::card());
            }
        )*}
    };
}

in_both_groups!(
    sizes_around_a_warp_are_summed,
    extreme_and_repeated_scalars_are_summed,
    identity_equal_and_opposite_bases_are_summed,
    a_witness_is_summed_with_full_partial_and_no_tables,
    thousands_of_bits_are_summed,
    a_large_input_is_summed,
);

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn arguments_that_do_not_fit_are_refused() {
    let (card, other) = (card(), card());
    let msm = Msm::<G1>::new(&card, &bases::<G1>(3, 11)).unwrap();
    let on = |card, len| Buffer::from_slice(card, &scalars(len, 12)).unwrap();
    let mut workspace = msm.workspace().unwrap();
    for scalars in [on(&card, 2), on(&card, 4), on(&other, 3)] {
        let refusal = msm.run(Method::PLAIN, &scalars, &mut workspace);
        assert!(matches!(refusal, Err(Error::Invalid(_))), "{refusal:?}");
    }

    let larger = Msm::<G2>::new(&card, &bases::<G2>(1, 13).repeat(1 << 14)).unwrap();
    for method in Method::CALIBRATED {
        let refusal = larger.run(method, &on(&card, 1 << 14), &mut workspace);
        assert!(matches!(refusal, Err(Error::Failed { .. })), "{refusal:?}");
    }
}
