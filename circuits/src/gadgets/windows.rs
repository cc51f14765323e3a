//! A signature's two multiplications by lookup, in a circuit of two rounds.
//!
//! Both add points in Montgomery form, which is wrong when two points have the same `x`: the slope
//! would be 0/0, and the prover could reach any point. Each function explains why that cannot happen.
//! See docs/protocol-2.md#lookups.

use std::sync::OnceLock;

use jubjub::Fr;
use sumac_protocol::{
    F,
    curve::{GENERATOR, Point},
    field::low_u128,
    signature::CHALLENGE_BITS,
};

use super::{
    edwards::Edwards,
    montgomery::{self, Montgomery, SCALAR_BITS},
    slopes::Slopes,
};
use crate::api::{Cs, Early, Num, Table};

/// The bits in a digit of the challenge.
const DIGIT_BITS: usize = 4;

/// The number of values of such a digit.
const DIGITS: usize = 1 << DIGIT_BITS;

/// The widest window of the generator's tables.
const MAX_WINDOW_BITS: usize = 12;

/// Enforces `c < 2^128`, and returns `(2^128 + 2c + 1)·key`. Twenty constraints for every four bits,
/// and a table of 90.
///
/// With `nᵢ` the hex digits of `c`, the multiplier is `2·16^32 + Σ (2nᵢ − 15)·16^i`. The sum starts as
/// `2·key`, and each digit takes `k·key` to `(8k·key + d·key) + 8k·key`, for an odd `d` from −15 to 15.
/// So `2 ≤ k < 2^130` throughout, while the key's order is a multiple of `r`, as
/// [`Edwards::public_key`] ensures. A doubling could fail only if that order divided `8k`, and an
/// addition only if it divided `8k ± d`, `d` or `16k + d`. These are odd, so none of them is 0.
///
/// # Panics
///
/// Outside a [`crate::circuit::FirstRound`].
pub fn times_challenge<'c>(key: Edwards<'c>, c: Num<'c>) -> Edwards<'c> {
    let base = Montgomery::from_edwards(key);
    let twice = base.double(F::default());
    let steps = look_up_digits(c, &odd_multiples(base, twice));

    let mut slopes = Slopes::from(twice.values());
    for step in &steps {
        (1..DIGIT_BITS).for_each(|_| slopes.double());
        slopes.double_and_add(step.values());
    }
    if !c.cs().keeps_variables() {
        return unconstrained_sum(c.cs(), &slopes);
    }
    let guesses = slopes.finish();
    let sum =
        steps.iter().zip(guesses.chunks(DIGIT_BITS + 1)).fold(twice, |sum, (&step, guess)| {
            let (tangents, chords) = guess.split_at(DIGIT_BITS - 1);
            tangents.iter().fold(sum, |sum, &guess| sum.double(guess)).double_and_add(step, chords)
        });
    sum.to_edwards()
}

/// `[1, 3, …, 15]·base`. An odd multiple below 15 is not `±2·base`, so each addition is sound.
fn odd_multiples<'c>(base: Montgomery<'c>, twice: Montgomery<'c>) -> Vec<Montgomery<'c>> {
    let mut slopes = Slopes::from(base.values());
    (1..DIGITS / 2).for_each(|_| slopes.add(twice.values()));
    let mut multiples = vec![base];
    for guess in slopes.finish() {
        multiples.push(multiples[multiples.len() - 1].plus(twice, guess));
    }
    multiples
}

/// Returns `(2n − 15)·key` for each hex digit `n` of `c`, highest first, given the key's `odd` multiples.
///
/// The table is this signature's own, or another signer's multiples would pass for this one's. Its rows
/// hold the digits too, so the lookup is also each digit's range check.
fn look_up_digits<'c>(c: Num<'c>, odd: &[Montgomery<'c>]) -> Vec<Montgomery<'c>> {
    let (cs, table) = (c.cs(), Table::fresh(c.cs()));
    let odd: Vec<_> = odd.iter().map(|point| [point.x, point.y].map(Early::copy)).collect();
    let negated = odd.iter().rev().map(|&[x, y]| [x, -y]);
    let rows: Vec<_> = negated.chain(odd.iter().copied()).collect();

    let (honest, mut counts, mut sum) = (low_u128(c.value()), [0; DIGITS], cs.constant(0));
    let look_up = |place: usize| {
        let digit = (honest >> (DIGIT_BITS * place)) as u64 % DIGITS as u64;
        let digit = Early::hint(cs, "a digit of c", digit.into());
        sum = sum * DIGITS as u64 + digit.num();
        let row = low_u128(digit.num().value()) as usize % DIGITS;
        counts[row] += 1;
        let [x, y] =
            rows[row].map(|honest| Early::hint(cs, "a multiple of the key", honest.num().value()));
        cs.look_up(table, &[digit, x, y]);
        Montgomery { x: x.num(), y: y.num() }
    };
    let steps = (0..CHALLENGE_BITS / DIGIT_BITS).rev().map(look_up).collect();
    cs.enforce("c has 128 bits", 0, 0, c - sum);

    for ((digit, [x, y]), count) in (0u64..).zip(rows).zip(counts) {
        cs.add_row(table, &[Early::constant(cs, digit), x, y], count);
    }
    steps
}

/// `s·G`, for an `s` of the prover's choice. Five constraints a window, or the constraints of
/// [`montgomery::times_generator`] in a circuit that is too small for the tables to pay.
///
/// With windows of `w` bits, `s = Σ dᵢ·2^(wi)` for odd digits below `2^w` in magnitude. A partial sum
/// is odd and smaller than the next term, so the two have different `x` as long as nothing wraps around
/// `r`. All windows but the last end below bit 252, and `2^251 < r`. The last is added in Edwards form.
pub fn times_generator(cs: Cs<'_>, s: Fr) -> Edwards<'_> {
    let Some(bits) = cs.size_in_two_rounds().and_then(window_bits) else {
        return montgomery::times_generator(cs, s);
    };
    let recoded = montgomery::recode(s);
    let look_up = |(window, rows): (u8, &Vec<[F; 2]>)| {
        let (table, start) = (Table::of_window(window), bits * usize::from(window));
        let bit = |index: usize| usize::from(recoded[index / 8] >> (index % 8) & 1);
        let row = (0..rows.len().ilog2() as usize).map(|i| bit(start + i) << i).sum();
        cs.count_lookup(table, rows.len(), row);
        let point = rows[row].map(|honest| Early::hint(cs, "a multiple of the generator", honest));
        cs.look_up(table, &point);
        point.map(Early::num)
    };
    let mut points: Vec<_> = (0..).zip(generator_tables(bits)).map(look_up).collect();
    let [u, v] = points.pop().expect("a scalar has several windows");
    let terms: Vec<_> = points.into_iter().map(|[x, y]| Montgomery { x, y }).collect();

    let mut slopes = Slopes::from(terms[0].values());
    terms[1..].iter().for_each(|term| slopes.add(term.values()));
    if !cs.keeps_variables() {
        return unconstrained_sum(cs, &slopes) + Edwards { u, v };
    }
    let added = terms[1..].iter().zip(slopes.finish());
    added.fold(terms[0], |sum, (&term, guess)| sum.plus(term, guess)).to_edwards()
        + Edwards { u, v }
}

/// Adds the rows of the generator's tables, if the circuit has looked any of them up.
pub(crate) fn add_generator_tables(cs: Cs<'_>, size: u8) {
    let Some(bits) = window_bits(size) else { return };
    for window in 0..SCALAR_BITS.div_ceil(bits) {
        let table = Table::of_window(window as u8);
        for (row, count) in cs.take_counts(table).into_iter().enumerate() {
            let point = generator_tables(bits)[window][row];
            cs.add_row(table, &point.map(|coordinate| Early::constant(cs, coordinate)), count);
        }
    }
}

/// The end of a chain of additions, for the native reading, which needs none of the points on the way.
fn unconstrained_sum<'c>(cs: Cs<'c>, slopes: &Slopes) -> Edwards<'c> {
    let (x, y) = slopes.sum();
    Montgomery { x: cs.constant(x), y: cs.constant(y) }.to_edwards()
}

/// The width of the generator's windows in a circuit of `2^size` rows, if tables pay there. They then
/// take at most 1/64 of the rows.
fn window_bits(size: u8) -> Option<usize> {
    (size >= 16).then(|| usize::from(size - 12).min(MAX_WINDOW_BITS))
}

/// For each window `i`, the points `d·2^(bits·i)·G` for its odd digits `d`, lowest first. They are in
/// Montgomery form, except in the last window, which may also be narrower.
fn generator_tables(bits: usize) -> &'static [Vec<[F; 2]>] {
    static TABLES: [OnceLock<Vec<Vec<[F; 2]>>>; MAX_WINDOW_BITS + 1] =
        [const { OnceLock::new() }; _];
    TABLES[bits].get_or_init(|| {
        let mut base = *GENERATOR;
        let window = |start: usize| {
            let (width, twice) = (bits.min(SCALAR_BITS - start), base + base);
            let mut odd = vec![base];
            (1..1 << (width - 1)).for_each(|i: usize| odd.push(odd[i - 1] + twice));
            base = base + odd[odd.len() - 1];
            let is_last = start + width == SCALAR_BITS;
            let coordinates = |point: Point| {
                if is_last { [point.u, point.v] } else { point.to_montgomery().into() }
            };
            let negated = odd.iter().rev().map(|&point| -point);
            negated.chain(odd.iter().copied()).map(coordinates).collect()
        };
        (0..SCALAR_BITS).step_by(bits).map(window).collect()
    })
}
