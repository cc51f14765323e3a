//! Both MSMs, in both groups, against blst.

mod common;

use blstrs::Scalar;
use common::harness::card;
use common::{Tested, bases, naive_msm, scalars};
use ff::Field;
use group::Group;
use sumac_gpu_kernels::{Buffer, Card, Error, G1, G2, Msm, MsmKind, witness_like};

const NO_TABLE: u64 = 0;
const FULL_TABLE: u64 = u64::MAX;

/// Checks ours without a table and with a full one, and sppark's, on each vector of scalars.
fn check<G: Tested>(card: &Card, bases: &[G::Affine], inputs: &[(&str, Vec<Scalar>)]) {
    let mut msm = Msm::<G>::new(card, bases).unwrap();
    let mut workspace = msm.workspace().unwrap();
    for (kind, table_bytes) in
        [(MsmKind::Sppark, NO_TABLE), (MsmKind::Sumac, NO_TABLE), (MsmKind::Sumac, FULL_TABLE)]
    {
        msm.build_table(table_bytes).unwrap();
        for (name, scalars) in inputs {
            let sum = msm.run(kind, &Buffer::from_slice(card, scalars).unwrap(), &mut workspace);
            let expected = naive_msm::<G>(bases, scalars);
            assert_eq!(sum, Ok(expected), "{kind} on {name} scalars, with {:?}", msm.plan());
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
    assert_eq!(msm.run(MsmKind::Sppark, &scalars, &mut workspace), expected);

    let row_bytes = size_of_val(bases.as_slice()) as u64;
    for (max_bytes, rows) in [(row_bytes - 1, 1..=1), (2 * row_bytes, 3..=3), (FULL_TABLE, 20..=32)]
    {
        msm.build_table(max_bytes).unwrap();
        let plan = msm.plan();
        assert!(rows.contains(&plan.rows) && msm.table_bytes() <= max_bytes, "{plan:?}");
        assert_eq!(plan.sets == 1, max_bytes == FULL_TABLE, "{plan:?}");
        assert_eq!(msm.run(MsmKind::Sumac, &scalars, &mut workspace), expected, "{plan:?}");
    }
}

/// One bucket spans hundreds of segments, so their pieces go through every level of the tree.
fn thousands_of_bits_are_summed<G: Tested>(card: &Card) {
    let (distinct, copies) = (bases::<G>(7, 9), 700);
    let bits: Vec<Scalar> = (0..7).map(|index| Scalar::from(u64::from(index != 3))).collect();
    let expected = Ok(naive_msm::<G>(&distinct, &bits) * Scalar::from(copies as u64));
    let msm = Msm::<G>::new(card, &distinct.repeat(copies)).unwrap();
    let scalars = Buffer::from_slice(card, &bits.repeat(copies)).unwrap();
    for kind in [MsmKind::Sumac, MsmKind::Sppark] {
        assert_eq!(msm.run(kind, &scalars, &mut msm.workspace().unwrap()), expected, "{kind}");
    }
}

/// Wide windows, several waves and sppark's batches appear only at sizes like this, which is too
/// slow for the `cuda-on-cpu` runner. There it is cut to 2,000 points.
fn a_large_input_is_summed<G: Tested>(card: &Card) {
    let emulated = std::env::var_os("CUDA_ON_CPU").is_some();
    let (distinct, copies) = (bases::<G>(251, 10), if emulated { 8 } else { 5000 });
    let scalars = witness_like(distinct.len() * copies);
    let mut totals = vec![Scalar::ZERO; distinct.len()];
    for (index, scalar) in scalars.iter().enumerate() {
        totals[index % distinct.len()] += scalar;
    }
    let expected = Ok(naive_msm::<G>(&distinct, &totals));

    let mut msm = Msm::<G>::new(card, &distinct.repeat(copies)).unwrap();
    let scalars = Buffer::from_slice(card, &scalars).unwrap();
    let mut workspace = msm.workspace().unwrap();
    assert_eq!(msm.run(MsmKind::Sppark, &scalars, &mut workspace), expected);
    assert_eq!(msm.run(MsmKind::Sumac, &scalars, &mut workspace), expected);
    if !emulated {
        msm.build_table(FULL_TABLE).unwrap();
        assert_eq!(msm.run(MsmKind::Sumac, &scalars, &mut workspace), expected);
    }
}

macro_rules! in_both_groups {
    ($($test:ident),* $(,)?) => {
        mod g1 {$(
            #[test]
            fn $test() {
                super::card().inspect(super::$test::<super::G1>);
            }
        )*}
        mod g2 {$(
            #[test]
            fn $test() {
                super::card().inspect(super::$test::<super::G2>);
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
fn arguments_that_do_not_fit_are_refused() {
    let (Some(card), Some(other)) = (card(), card()) else { return };
    let msm = Msm::<G1>::new(&card, &bases::<G1>(3, 11)).unwrap();
    let on = |card, len| Buffer::from_slice(card, &scalars(len, 12)).unwrap();
    let mut workspace = msm.workspace().unwrap();
    for scalars in [on(&card, 2), on(&card, 4), on(&other, 3)] {
        let refusal = msm.run(MsmKind::Sumac, &scalars, &mut workspace);
        assert!(matches!(refusal, Err(Error::Invalid(_))), "{refusal:?}");
    }

    let larger = Msm::<G2>::new(&card, &bases::<G2>(1, 13).repeat(1 << 14)).unwrap();
    for kind in [MsmKind::Sumac, MsmKind::Sppark] {
        let refusal = larger.run(kind, &on(&card, 1 << 14), &mut workspace);
        assert!(matches!(refusal, Err(Error::Failed { .. })), "{refusal:?}");
    }
}
