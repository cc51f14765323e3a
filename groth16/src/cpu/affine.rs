//! Affine additions in batches: six multiplications each, where a projective one takes ten.

use std::sync::LazyLock;

use crate::ffi::field::{Coordinate, invert_all};
use crate::ffi::{self, Point};

/// Whether the operator has asked for blst's arithmetic alone.
static PORTABLE: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("SUMAC_CPU_PORTABLE").is_some_and(|value| value == "1"));

/// `sums[i] += addends[i]`, where no point is the identity and no pair shares its `x`.
pub(crate) fn add_distinct<G: Point>(sums: &mut [G], addends: &[G]) {
    let done = if *PORTABLE { 0 } else { ffi::add_distinct_vectorised(sums, addends) };
    add_distinct_portable(&mut sums[done..], &addends[done..]);
}

/// ```text
/// λ = (y₂ − y₁) / (x₂ − x₁)      x₃ = λ² − x₁ − x₂      y₃ = λ·(x₁ − x₃) − y₁
/// ```
fn add_distinct_portable<G: Point>(sums: &mut [G], addends: &[G]) {
    let zero = G::Coordinate::default();
    let mut inverses = vec![zero; sums.len()];
    for ((run, p), q) in inverses.iter_mut().zip(&*sums).zip(addends) {
        run.set_difference(q.xy()[0], p.xy()[0]);
    }
    invert_all(&mut inverses);

    let [mut slope, mut scratch] = [zero; 2];
    for ((inverse, p), q) in inverses.iter().zip(sums).zip(addends) {
        let ([x, y], [x2, y2]) = (p.xy_mut(), q.xy());
        slope.set_difference(y2, y);
        slope.multiply(inverse);
        scratch.set_square(&slope);
        scratch.subtract(x);
        x.set_difference(&scratch, x2);
        // The line passes through both points, so y₃ is also λ·(x₂ − x₃) − y₂.
        scratch.set_difference(x2, x);
        scratch.multiply(&slope);
        y.set_difference(&scratch, y2);
    }
}

#[cfg(test)]
mod tests {
    use blst::{blst_fp, blst_fp2};
    use blstrs::{G1Affine, G2Affine};
    use group::{Curve, Group};
    use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::*;

    fn agree_with_blst<G: Point>() {
        let rng = &mut StdRng::seed_from_u64(1);
        let points: Vec<G> = (0..66).map(|_| G::Curve::random(rng).to_affine()).collect();
        for length in [0, 1, 7, 8, 31, 33] {
            let (left, right) = (&points[..length], &points[33..33 + length]);
            let expected: Vec<G> =
                left.iter().zip(right).map(|(p, q)| (p.to_curve() + q).to_affine()).collect();
            for add in [add_distinct, add_distinct_portable] {
                let mut sums = left.to_vec();
                add(&mut sums, right);
                assert_eq!(sums, expected, "{length} pairs");
            }
        }
    }

    /// Zero, and then runs of one bits and their negatives.
    fn extreme_values() -> Vec<blst_fp> {
        let mut values = vec![blst_fp::default()];
        for bits in [1, 20, 52, 64, 104, 208, 364, 380] {
            let word = |i: u32| (1u128 << u32::saturating_sub(bits, 64 * i).min(64)) - 1;
            let mut ones = blst_fp { l: [0, 1, 2, 3, 4, 5].map(|i| word(i) as u64) };
            values.push(ones);
            ones.negate();
            values.push(ones);
        }
        values
    }

    /// The formulas do not use the curve's equation, so any coordinates will do.
    fn agree_on_extreme_limbs<G: Point>() {
        let (values, rng) = (extreme_values(), &mut StdRng::seed_from_u64(2));
        let mut point = || {
            let mut point = G::identity();
            let parts = point.xy_mut().into_iter().flat_map(Coordinate::parts_mut);
            parts.for_each(|part| *part = *values.choose(rng).unwrap());
            point
        };
        let pairs = (0..20_000).map(|_| (point(), point()));
        let (mut sums, addends): (Vec<G>, Vec<G>) =
            pairs.filter(|(p, q)| !p.shares_x_with(q)).unzip();
        let mut expected = sums.clone();
        add_distinct_portable(&mut expected, &addends);
        add_distinct(&mut sums, &addends);
        assert!(sums == expected);
    }

    #[test]
    fn differences_and_inverses_agree_with_blst() {
        let values = extreme_values();
        let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b]));
        let elements: Vec<_> = pairs.skip(1).map(|fp| blst_fp2 { fp }).collect();
        let mut inverses = elements.clone();
        invert_all(&mut inverses);
        for (element, inverse) in elements.iter().zip(inverses) {
            let [mut expected, mut square] = [blst_fp2::default(); 2];
            expected.set_inverse(element);
            assert_eq!(inverse, expected);

            // The real part of (a + b·u)², which blst works out, is a² − b².
            let [mut a, mut b] = element.fp;
            a.set_square(&element.fp[0]);
            b.set_square(&element.fp[1]);
            a.subtract(&b);
            square.set_square(element);
            assert_eq!(a, square.fp[0]);
        }
    }

    #[test]
    fn vectorised_additions_carry_correctly_at_the_edges_of_limbs() {
        agree_on_extreme_limbs::<G1Affine>();
        agree_on_extreme_limbs::<G2Affine>();
    }

    #[test]
    fn vectorised_and_portable_additions_agree_with_blst() {
        agree_with_blst::<G1Affine>();
        agree_with_blst::<G2Affine>();
    }
}
