//! Range checks by lookup. At the size 14 a limb has 8 bits, and at 16 it has 10.

use ff::Field;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_circuits::{api::Variable, circuit::rows, gadgets::poseidon};
use sumac_protocol::{
    field::power_of_two,
    memory::epoch_sum::terms::FIRST_LOOKUP_KIND,
    poseidon::{Domain, hash},
};

use super::*;

const FITS: &str = "fits";

fn range_check(size: u8, value: F, width: usize) -> impl FirstRound {
    round(size, move |cs| _ = cs.hint("input", value).to_uint(FITS, width))
}

fn limb(occurrence: usize, value: F) -> Cheat<'static> {
    Cheat::new("a limb", occurrence, move |_| value)
}

#[test]
fn a_range_check_stops_exactly_at_its_width() {
    for size in [0, 14, 17] {
        for width in [1, 2, 3, 7, 8, 9, 10, 11, 12, 64, 65, 254] {
            let fits = |value: F| outputs(&range_check(size, value, width)).is_some();
            let limit = power_of_two(width);
            let found = [F::ZERO, limit - F::ONE, limit, -F::ONE].map(fits);
            assert_eq!(found, [true, true, false, false], "{width} bits at the size {size}");
        }
    }
}

#[test]
fn slices_and_bits_are_right_however_they_overlap() {
    let mut rng = SmallRng::seed_from_u64(1);
    let sum =
        |bits: &[bool]| bits.iter().rfold(F::ZERO, |x, &bit| x.double() + F::from(u64::from(bit)));
    for _ in 0..60 {
        let bits: Vec<bool> = (0..rng.random_range(1..=254)).map(|_| rng.random()).collect();
        let mut ranges = vec![0..1, 0..bits.len()];
        for _ in 0..rng.random_range(0..5) {
            let start = if rng.random() { 0 } else { rng.random_range(0..bits.len()) };
            ranges.push(start..rng.random_range(start + 1..=bits.len()));
        }
        let index = rng.random_range(0..bits.len());
        let circuit = round(rng.random_range(10..=15), |cs| {
            let all = cs.hint("input", sum(&bits)).to_bits(FITS, bits.len());
            ranges.iter().for_each(|range| cs.publish("output", all.slice(range.clone()).num()));
            cs.publish("output", all.bit(index).num());
        });
        let expected = ranges.iter().map(|range| sum(&bits[range.clone()]));
        let expected = expected.chain([sum(&bits[index..=index])]).collect();
        assert_eq!(outputs(&circuit), Some((expected, F::ZERO)));
        let both = BothRounds::blank(&circuit);
        assert_eq!(Matrices::compile(&both).unconstrained(&both), [].into());
    }
}

#[test]
fn a_slice_is_tied_to_the_limbs_on_both_sides_of_its_cuts() {
    let circuit = round(14, |cs| {
        let all = cs.hint("input", F::from(0x1234)).to_bits(FITS, 16);
        cs.publish("output", all.slice(0..5).num());
    });
    // The pieces have 5, 8 and 3 bits. One unit of the second moves into the first.
    let moved =
        [Cheat::new("a limb", 0, |x| x + F::from(32)), Cheat::new("a limb", 1, |x| x - F::ONE)];
    assert_eq!(broken(&circuit, &moved), [FITS, LOOKUP].into());
    assert_eq!(broken(&circuit, &[Cheat::new(FITS, 0, |x| x + F::ONE)]), [FITS].into());
}

#[test]
fn a_range_check_costs_a_constraint_a_limb_and_falls_back_to_bits() {
    let cost = |width: usize| {
        let with = |checks: usize| {
            let circuit = round(22, move |cs| {
                (0..checks).for_each(|_| _ = cs.hint("input", F::ONE).to_uint(FITS, width));
                cs.hint("input", F::ONE).to_uint(FITS, 16);
            });
            rows(&BothRounds::blank(&circuit))
        };
        with(1) - with(0)
    };
    // One more constraint adds the pieces up.
    assert_eq!([48, 49, 50, 51].map(cost), [4, 5, 6, 6]);
}

#[test]
fn a_limb_that_is_too_large_is_in_no_table() {
    let circuit = range_check(14, power_of_two(16), 16);
    assert_eq!(broken(&circuit, &[limb(1, F::from(256))]), [LOOKUP].into());
    assert_eq!(
        broken(&range_check(14, -F::ONE, 16), &[limb(0, -F::ONE), limb(1, F::ZERO)]),
        [LOOKUP].into()
    );
}

#[test]
fn a_short_limb_is_looked_up_both_plain_and_shifted() {
    // 32 is in the table, and so is 8 · (1/8).
    for value in [F::from(32), F::from(8).invert().unwrap()] {
        assert_eq!(broken(&range_check(14, value, 5), &[limb(0, value)]), [LOOKUP].into());
    }
}

#[test]
fn one_circuits_table_cannot_excuse_another_circuits_lookup() {
    // The narrow circuit looks up 256, and the wide one's table answers it. Their excesses would cancel
    // in a sum that the two shared.
    let (narrow, wide) = (range_check(14, F::from(256), 8), range_check(16, F::ZERO, 10));
    let asked = attempt(&narrow, &[limb(0, F::from(256))]);
    let answered = attempt(&wide, &[Cheat::new("a row's count", 256, |_| F::ONE)]);
    for forged in [asked, answered] {
        assert_eq!(forged.broken, [LOOKUP].into());
        assert_eq!(forged.inputs.last(), Some(&F::ZERO), "no lookup reaches the epoch's sum");
    }
}

#[test]
fn a_count_cannot_be_chosen_after_the_challenges() {
    // Whoever knows the challenges can make row 0 cancel any limb.
    let (circuit, Challenges { a, z }) = (range_check(14, F::from(256), 8), challenges());
    let start = z.0 - a.0 * F::from(FIRST_LOOKUP_KIND);
    let count =
        Cheat::new("a row's count", 0, |_| start * (start - F::from(256)).invert().unwrap());
    let forged = attempt(&circuit, &[limb(0, F::from(256)), count]);
    assert_eq!(forged.broken, [].into());
    let committed = attempt(&circuit, &[limb(0, F::from(256))]).early;
    assert_ne!(forged.early, committed, "it needs another commitment, and so other challenges");
}

#[test]
fn a_lookup_cannot_be_negated_or_switched_off() {
    let value = F::from(256);
    let circuit = round(14, |cs| (0..2).for_each(|_| _ = cs.hint("input", value).to_uint(FITS, 8)));
    let negated = [limb(0, value), limb(1, value), Cheat::new("a fraction", 1, |x| -x)];
    assert_eq!(broken(&circuit, &negated), [FRACTION].into());
    let off = [limb(0, value), Cheat::new("a fraction", 0, |_| F::ZERO)];
    assert_eq!(broken(&range_check(14, value, 8), &off), [FRACTION].into());

    // Nor is there a weight to choose. The two lookups' fractions come first, before the table's.
    let matrices = Matrices::compile(&BothRounds::blank(&circuit));
    for [_, _, weight] in &matrices.forms_of(FRACTION)[..2] {
        assert_eq!(weight.terms(), [(Variable::One, F::ONE)]);
    }
}

#[test]
fn poseidon_matches_with_the_other_sbox() {
    for length in [1, 2, 8, 11, 12, 23] {
        let inputs: Vec<F> = (0..length).map(|i| F::from(i).square() - F::from(3)).collect();
        let circuit = round(14, |cs| {
            let inputs: Vec<_> = inputs.iter().map(|&x| cs.hint("input", x)).collect();
            cs.publish("output", poseidon::hash(Domain::LEAF, &inputs));
        });
        assert_eq!(outputs(&circuit), Some((vec![hash(Domain::LEAF, &inputs)], F::ZERO)));
        let both = BothRounds::blank(&circuit);
        assert_eq!(Matrices::compile(&both).unconstrained(&both), [].into());
    }
}
