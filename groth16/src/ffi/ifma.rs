//! Eight affine additions at once, with the 52-bit multipliers of AVX-512 IFMA.
//!
//! Each 64-bit lane of a vector belongs to a different addition. Points stay in blst's Montgomery
//! form, `R = 2^384`, and are only cut into other limbs on the way in and out, so the results are
//! bit for bit those of the portable code.
#![deny(unsafe_code)]

use std::arch::x86_64::*;

use super::field::{Coordinate, invert_all};
use super::point::Point;

const LANES: usize = 8;
const LIMBS: usize = 8;
const MASK: i64 = (1 << 52) - 1;

/// The modulus `p`, in limbs.
const P: [i64; LIMBS] = [
    0xeffffffffaaab,
    0xfeb153ffffb9f,
    0x6b0f6241eabff,
    0x12bf6730d2a0f,
    0x764774b84f385,
    0x1ba7b6434bacd,
    0x1ea397fe69a4b,
    0x000000001a011,
];
/// `2p`.
const TWO_P: [i64; LIMBS] = [
    0xdffffffff5556,
    0xfd62a7ffff73f,
    0xd61ec483d57ff,
    0x257ece61a541e,
    0xec8ee9709e70a,
    0x374f6c869759a,
    0x3d472ffcd3496,
    0x0000000034022,
];
/// `−1/p mod 2^52`.
const MINUS_P_INVERSE: i64 = 0x3fffcfffcfffd;

/// Eight elements of Fp. Invariant: every limb is below `2^52`, and every element at most `2p`.
type Fp = [__m512i; LIMBS];

/// Eight elements of Fp (`D = 1`) or of `Fp2 = Fp[u] / (u² + 1)` (`D = 2`).
type Extension<const D: usize> = [Fp; D];

/// Does the leading multiple of eight of [`add_distinct`](crate::cpu::add_distinct)'s pairs, and returns
/// how many that is.
#[target_feature(enable = "avx512f,avx512ifma")]
pub(super) fn add_distinct<G: Point>(sums: &mut [G], addends: &[G]) -> usize {
    let (sums, addends) = (sums.as_chunks_mut().0, addends.as_chunks().0);
    match G::Coordinate::default().parts().len() {
        _ if sums.is_empty() => {}
        1 => add_groups::<G, 1>(sums, addends),
        _ => add_groups::<G, 2>(sums, addends),
    }
    sums.len() * LANES
}

/// The formulas of the portable code. Each lane keeps its own running product of denominators.
#[target_feature(enable = "avx512f,avx512ifma")]
fn add_groups<G: Point, const D: usize>(sums: &mut [[G; LANES]], addends: &[[G; LANES]]) {
    let xs = |points: &[G; LANES]| load::<_, D>(|lane| points[lane].xy()[0]);
    let ys = |points: &[G; LANES]| load::<_, D>(|lane| points[lane].xy()[1]);

    // For each group: x₂ − x₁, and the product of these up to and including it.
    let mut runs: Vec<[Extension<D>; 2]> = Vec::with_capacity(sums.len());
    for (p, q) in sums.iter().zip(addends) {
        let run = subtract(&xs(q), &xs(p));
        let product = runs.last().map_or(run, |[_, before]| multiply(before, &run));
        runs.push([run, product]);
    }

    let mut totals = [G::Coordinate::default(); LANES];
    store(&runs[runs.len() - 1][1], totals.each_mut());
    invert_all(&mut totals);
    let mut inverse = load(|lane| &totals[lane]);

    for (index, (p, q)) in sums.iter_mut().zip(addends).enumerate().rev() {
        let (run, x2, y2) = (&runs[index][0], xs(q), ys(q));
        let mut slope = multiply(&subtract(&y2, &ys(p)), &inverse);
        if index > 0 {
            slope = multiply(&slope, &runs[index - 1][1]);
            inverse = multiply(&inverse, run);
        }
        let x3 = subtract(&subtract(&square(&slope), &xs(p)), &x2);
        let y3 = subtract(&multiply(&slope, &subtract(&x2, &x3)), &y2);
        store(&x3, p.each_mut().map(|point| point.xy_mut()).map(|[x, _]| x));
        store(&y3, p.each_mut().map(|point| point.xy_mut()).map(|[_, y]| y));
    }
}

#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn subtract<const D: usize>(a: &Extension<D>, b: &Extension<D>) -> Extension<D> {
    let mut result = *a;
    for part in 0..D {
        result[part] = difference(&a[part], &b[part], &TWO_P);
    }
    result
}

/// In Fp2, `a·b = (a₀b₀ + a₁·(−b₁)) + (a₀b₁ + a₁b₀)·u`: four products but only two reductions.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn multiply<const D: usize>(a: &Extension<D>, b: &Extension<D>) -> Extension<D> {
    let mut result = *a;
    if let ([a0, a1], [b0, b1]) = (&a[..], &b[..]) {
        let minus_b1 = difference(&splat(&TWO_P), b1, &TWO_P);
        result[0] = dot([a0, a1], [b0, &minus_b1]);
        result[D - 1] = dot([a0, a1], [b1, b0]);
    } else {
        result[0] = dot([&a[0]], [&b[0]]);
    }
    result
}

/// In Fp2, `a² = (a₀ − a₁)·(a₀ + a₁) + a₀·(a₁ + a₁)·u`.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn square<const D: usize>(a: &Extension<D>) -> Extension<D> {
    let [a0, a1] = &a[..] else { return multiply(a, a) };
    let minus_a1 = difference(&splat(&TWO_P), a1, &TWO_P);
    let mut result = *a;
    result[0] = dot([&difference(a0, a1, &TWO_P)], [&difference(a0, &minus_a1, &TWO_P)]);
    result[D - 1] = dot([a0], [&difference(a1, &minus_a1, &TWO_P)]);
    result
}

/// `Σ a_k·b_k / R mod p`, for one product or two.
///
/// Eight rounds of Montgomery reduction divide by `2^416`, so `a` is first shifted up 32 bits; it
/// fits, as `2p < 2^382`. The result is below `2·(2p)²/R + p`, which is below `2p` as `8p < R`. A
/// column of `t` takes at most 48 terms below `2^52` and a carry, so it never overflows.
#[target_feature(enable = "avx512f,avx512ifma")]
fn dot<const N: usize>(a: [&Fp; N], b: [&Fp; N]) -> Fp {
    const { assert!(N <= 2) };
    let (zero, p) = (_mm512_setzero_si512(), splat(&P));
    let mut t = [zero; LIMBS + 1];
    // The multipliers read only the low 52 bits of an operand, so none needs masking.
    let accumulate = |t: &mut [__m512i; LIMBS + 1], factor: __m512i, limbs: &Fp| {
        for j in 0..LIMBS {
            t[j] = _mm512_madd52lo_epu64(t[j], factor, limbs[j]);
            t[j + 1] = _mm512_madd52hi_epu64(t[j + 1], factor, limbs[j]);
        }
    };
    for i in 0..LIMBS {
        for k in 0..N {
            let below = if i == 0 { zero } else { _mm512_srli_epi64::<20>(a[k][i - 1]) };
            accumulate(&mut t, _mm512_or_si512(_mm512_slli_epi64::<32>(a[k][i]), below), b[k]);
        }
        let m = _mm512_madd52lo_epu64(zero, t[0], _mm512_set1_epi64(MINUS_P_INVERSE));
        accumulate(&mut t, m, &p);
        let lowest = _mm512_add_epi64(t[1], _mm512_srli_epi64::<52>(t[0]));
        t = [lowest, t[2], t[3], t[4], t[5], t[6], t[7], t[8], zero];
    }
    let [limbs @ .., _] = t;
    carry(limbs)
}

/// `a − b`, plus `modulus` in the lanes where that is negative.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn difference(a: &Fp, b: &Fp, modulus: &[i64; LIMBS]) -> Fp {
    let mut limbs = *a;
    for j in 0..LIMBS {
        limbs[j] = _mm512_sub_epi64(a[j], b[j]);
    }
    let top = carry(limbs)[LIMBS - 1];
    let negative = _mm512_cmplt_epi64_mask(top, _mm512_setzero_si512());
    for (limb, addend) in limbs.iter_mut().zip(splat(modulus)) {
        *limb = _mm512_mask_add_epi64(*limb, negative, *limb, addend);
    }
    carry(limbs)
}

/// Brings signed limbs into `0..2^52`, except the top one, which keeps the sign.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn carry(mut limbs: Fp) -> Fp {
    for j in 1..LIMBS {
        limbs[j] = _mm512_add_epi64(limbs[j], _mm512_srai_epi64::<52>(limbs[j - 1]));
        limbs[j - 1] = _mm512_and_si512(limbs[j - 1], _mm512_set1_epi64(MASK));
    }
    limbs
}

#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn splat(constant: &[i64; LIMBS]) -> Fp {
    let mut limbs = [_mm512_setzero_si512(); LIMBS];
    for j in 0..LIMBS {
        limbs[j] = _mm512_set1_epi64(constant[j]);
    }
    limbs
}

/// `value · 2^bits` in each lane, dropping what leaves the word on either side.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn shifted(value: __m512i, bits: i64) -> __m512i {
    let count = _mm512_set1_epi64(bits.abs());
    if bits < 0 { _mm512_srlv_epi64(value, count) } else { _mm512_sllv_epi64(value, count) }
}

/// Exchanges rows and columns of an 8 × 8 matrix, by three perfect shuffles.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn transpose(rows: [__m512i; 8]) -> [__m512i; 8] {
    let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
    let high = _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15);
    let shuffle = |rows: [__m512i; 8]| {
        let mut next = rows;
        for i in 0..4 {
            next[2 * i] = _mm512_permutex2var_epi64(rows[i], low, rows[i + 4]);
            next[2 * i + 1] = _mm512_permutex2var_epi64(rows[i], high, rows[i + 4]);
        }
        next
    };
    shuffle(shuffle(shuffle(rows)))
}

/// Takes one coordinate into each lane, and cuts its six words into eight limbs.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn load<'a, C: Coordinate + 'a, const D: usize>(lane: impl Fn(usize) -> &'a C) -> Extension<D> {
    let mut result = [[_mm512_setzero_si512(); LIMBS]; D];
    for (part, limbs) in result.iter_mut().enumerate() {
        let mut rows = *limbs;
        for (index, row) in rows.iter_mut().enumerate() {
            let w = |word: usize| lane(index).parts()[part].l[word] as i64;
            *row = _mm512_setr_epi64(w(0), w(1), w(2), w(3), w(4), w(5), 0, 0);
        }
        let words = transpose(rows);
        for (j, limb) in limbs.iter_mut().enumerate() {
            let (word, offset) = (52 * j / 64, (52 * j % 64) as i64);
            let bits = _mm512_or_si512(
                shifted(words[word], -offset),
                shifted(words[word + 1], 64 - offset),
            );
            *limb = _mm512_and_si512(bits, _mm512_set1_epi64(MASK));
        }
    }
    result
}

/// The inverse of [`load`], reducing fully. The value must be below `2p`, as every product is, and
/// every difference `a − b` in which `a` is.
#[inline]
#[target_feature(enable = "avx512f,avx512ifma")]
fn store<C: Coordinate, const D: usize>(value: &Extension<D>, mut lanes: [&mut C; LANES]) {
    for (part, limbs) in value.iter().enumerate() {
        let limbs = difference(limbs, &splat(&P), &P);
        let mut words = [_mm512_setzero_si512(); 8];
        for (j, &limb) in limbs.iter().enumerate() {
            let (word, offset) = (52 * j / 64, (52 * j % 64) as i64);
            words[word] = _mm512_or_si512(words[word], shifted(limb, offset));
            words[word + 1] = _mm512_or_si512(words[word + 1], shifted(limb, offset - 64));
        }
        for (lane, row) in lanes.iter_mut().zip(transpose(words)) {
            let (low, high) = (_mm512_castsi512_si256(row), _mm512_extracti64x4_epi64::<1>(row));
            lane.parts_mut()[part].l = [
                _mm256_extract_epi64::<0>(low) as u64,
                _mm256_extract_epi64::<1>(low) as u64,
                _mm256_extract_epi64::<2>(low) as u64,
                _mm256_extract_epi64::<3>(low) as u64,
                _mm256_extract_epi64::<0>(high) as u64,
                _mm256_extract_epi64::<1>(high) as u64,
            ];
        }
    }
}
