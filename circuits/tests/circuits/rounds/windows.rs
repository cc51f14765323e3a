//! A signature's two multiplications by lookup. At the size 16 the generator's windows have 4 bits.

use std::cell::Cell;

use ff::Field;
use jubjub::Fr;
use sumac_circuits::{
    api::Bit,
    gadgets::{edwards::Edwards, signature, windows},
};
use sumac_protocol::{
    curve::{GENERATOR, Point},
    field::{from_u128, power_of_two},
};
use sumac_testkit::test_key;

use super::*;
use crate::gadgets::publish_point;

const KEYS_MULTIPLE: &str = "a multiple of the key";
const COUNT: &str = "a row's count";

fn coordinates(point: impl Into<Point>) -> Option<(Vec<F>, F)> {
    let point = point.into();
    Some((vec![point.u, point.v], F::ZERO))
}

fn times_generator(size: u8, s: Fr) -> impl FirstRound {
    round(size, move |cs| publish_point(windows::times_generator(cs, s)))
}

fn times_challenge(keys: Vec<F>, c: F) -> impl FirstRound {
    round(14, move |cs| {
        for &key in &keys {
            let key = Edwards::public_key(cs.hint("key", key));
            publish_point(windows::times_challenge(key, cs.hint("c", c)));
        }
    })
}

fn key(name: &str) -> F {
    test_key(name).public().to_field()
}

/// At the size 16 its last digit is −15, and its other windows add up to `r − 15·2^248`. So the last
/// addition is of two equal points.
fn doubling() -> Fr {
    -Fr::from_raw([0, 0, 0, 30 << 56])
}

/// Cheats that give the point of the hints from `to` on the value of the point from `from` on.
fn reuse<'a>(hint: &'a str, [from, to]: [usize; 2], point: &'a [Cell<F>; 2]) -> Vec<Cheat<'a>> {
    let pair = |(index, coordinate): (usize, &'a Cell<F>)| {
        let note = move |honest| {
            coordinate.set(honest);
            honest
        };
        [Cheat::new(hint, from + index, note), Cheat::new(hint, to + index, |_| coordinate.get())]
    };
    point.iter().enumerate().flat_map(pair).collect()
}

#[test]
fn the_fixed_base_product_is_right_at_every_width_of_window() {
    // With the last two, every digit is the least or the greatest that the recoding gives it.
    let ones = Fr::from_raw([0, 0, 0, 1 << 60]) - Fr::ONE;
    let edges = [Fr::ZERO, Fr::ONE, -Fr::ONE, doubling(), -ones, -ones - Fr::from(2)];
    let any = Fr::from(77).invert().unwrap();
    let cases = [15, 16, 17].into_iter().flat_map(|size| edges.map(|s| (size, s)));
    for (size, s) in cases.chain((16..=22).map(|size| (size, any))) {
        let expected = coordinates(GENERATOR.to_extended() * s);
        assert_eq!(outputs(&times_generator(size, s)), expected, "at the size {size}");
    }
}

#[test]
fn the_last_addition_leaves_no_choice_where_its_points_are_equal_or_opposite() {
    for s in [doubling(), Fr::ZERO] {
        let circuit = times_generator(16, s);
        let both = BothRounds::blank(&circuit);
        let matrices = Matrices::compile(&both);
        assert_eq!(matrices.unconstrained(&both), [].into());
        // The last chord is among the two that are changed. A mask only moves the sum.
        assert_eq!(matrices.mutate(&both, 2).free, ["mask"].into());
    }
}

#[test]
fn a_window_cannot_repeat_the_point_of_another() {
    // The first two points are equal, so the slope is 0/0 and the sum is the prover's choice. The counts
    // move to the first window's rows, which would balance if the windows were of one kind.
    let point = Default::default();
    let mut cheats = reuse("a multiple of the generator", [0, 2], &point);
    cheats.push(Cheat::new("slope of a chord", 0, |_| F::from(1234)));
    cheats.extend((0..16).map(|row| Cheat::new(COUNT, row, |count| count.double())));
    cheats.extend((16..32).map(|row| Cheat::new(COUNT, row, |_| F::ZERO)));
    assert_eq!(broken(&times_generator(16, Fr::from(99)), &cheats), [LOOKUP].into());
}

#[test]
fn a_window_has_no_even_digit() {
    let circuit = times_generator(16, Fr::from(99));
    let both = BothRounds::blank(&circuit);
    let matrices = Matrices::compile(&both);
    // The first window takes `digit`, and says that it stands in `row`. The second takes the digit 1,
    // which is its row 8 and the point 16·G.
    let broken = |digit: u64, row: usize| {
        let multiple = |k| Point::from(GENERATOR.to_extended() * Fr::from(k)).to_montgomery();
        let points = [digit, 16].map(|k| <[F; 2]>::from(multiple(k))).concat();
        let point = |(at, value)| Cheat::new("a multiple of the generator", at, move |_| value);
        let mut cheats: Vec<_> = points.into_iter().enumerate().map(point).collect();
        let count =
            |at| Cheat::new(COUNT, at, move |_| u64::from(at == row || at == 16 + 8).into());
        cheats.extend((0..32).map(count));
        if digit == 16 {
            // The two points are equal, so the slope is 0/0 and the sum is the prover's choice.
            cheats.push(Cheat::new("slope of a chord", 0, |_| F::from(1234)));
        }
        matrices.attempt(&both, &cheats).broken
    };
    for row in 0..16 {
        assert_eq!(broken(15, row).is_empty(), row == 15, "an odd digit, in row {row}");
        assert_eq!(broken(16, row), [LOOKUP].into(), "an even digit, in row {row}");
    }
}

#[test]
fn the_keys_multiple_is_right_for_extreme_challenges_and_keys_with_a_small_part() {
    let order_two = Point { u: F::ZERO, v: -F::ONE };
    let mixed = Point::from_v((*GENERATOR + order_two).v).unwrap();
    for key in [test_key("a").public().point(), mixed, Point::from_v(F::from(3)).unwrap()] {
        for c in [0, 1, 0x0123_4567_89ab_cdef << 32, u128::MAX / 15 * 7, 1 << 127, u128::MAX] {
            let mut multiplier = [0; 32];
            multiplier[..16].copy_from_slice(&(c << 1 | 1).to_le_bytes());
            multiplier[16] = 1 + (c >> 127) as u8;
            let expected = key.to_extended().to_niels().multiply_bits(&multiplier);
            assert_eq!(outputs(&times_challenge(vec![key.v], from_u128(c))), coordinates(expected));
        }
    }
}

#[test]
fn a_signature_cannot_use_the_table_of_another() {
    // Every digit is 0. The second signature takes its first point, and a count, from the first's table.
    let (circuit, point) =
        (times_challenge(vec![key("thief"), key("a")], F::ZERO), Default::default());
    let mut cheats = reuse(KEYS_MULTIPLE, [0, 64], &point);
    cheats.extend([Cheat::new(COUNT, 0, |n| n + F::ONE), Cheat::new(COUNT, 16, |n| n - F::ONE)]);
    assert_eq!(broken(&circuit, &cheats), [LOOKUP].into());
}

#[test]
fn a_signatures_table_holds_only_its_keys_multiples_each_at_its_digit() {
    let circuit = times_challenge(vec![key("a")], F::ZERO);
    // The last copy is the y of 15·A, whose negative every digit looks up.
    assert_eq!(broken(&circuit, &[Cheat::new("an early copy", 15, |y| -y)]), [COPY].into());

    // The digit 0 with the point and the count of the digit 15.
    let swapped = [
        Cheat::new(KEYS_MULTIPLE, 1, |y| -y),
        Cheat::new(COUNT, 0, |n| n - F::ONE),
        Cheat::new(COUNT, 15, |n| n + F::ONE),
    ];
    assert_eq!(broken(&circuit, &swapped), [LOOKUP].into());
}

#[test]
fn the_digits_are_those_of_a_challenge_of_128_bits() {
    let other = Cheat::new("a digit of c", 31, |_| F::ONE);
    assert_eq!(
        broken(&times_challenge(vec![key("a")], F::ZERO), &[other]),
        ["c has 128 bits"].into()
    );
    let wide = times_challenge(vec![key("a")], power_of_two(128));
    assert_eq!(broken(&wide, &[]), ["c has 128 bits"].into());
    assert_eq!(broken(&wide, &[Cheat::new("a digit of c", 0, |_| F::from(16))]), [LOOKUP].into());
}

#[test]
fn the_circuit_and_admission_accept_the_same_signatures() {
    let (key, other) = (test_key("a"), test_key("b"));
    for (size, message) in [(14, F::ZERO), (16, F::ONE), (17, F::from(2))] {
        let good = key.sign(message);
        let (mut wrong_c, mut wrong_s) = (good, good);
        wrong_c.c ^= 1 << 127;
        wrong_s.s += Fr::ONE;
        let forged = [wrong_c, wrong_s, other.sign(message), key.sign(message + F::ONE)];
        for (signature, valid) in forged.map(|s| (s, false)).into_iter().chain([(good, true)]) {
            let circuit = round(size, |cs| {
                let [key, message] =
                    [key.public().to_field(), message].map(|x| cs.hint("input", x));
                signature::verify(Bit::constant(cs, true), key, message, Some(&signature));
            });
            assert_eq!(outputs(&circuit).is_some(), valid);
            assert_eq!(key.public().verify(message, &signature), valid);
        }
    }
}
