//! Affine additions in batches: six multiplications each, where a projective one takes ten.

use std::sync::LazyLock;

use blst::{blst_fp, blst_fp2};
use blstrs::{G1Affine, G2Affine};
use group::CurveAffine;

use crate::F;
use crate::ffi::{self, field::Coordinate};

/// Whether the operator has asked for blst's arithmetic alone.
static PORTABLE: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("SUMAC_CPU_PORTABLE").is_some_and(|value| value == "1"));

/// A point of G1 or G2 with its coordinates exposed. The identity is `(0, 0)`.
pub(crate) trait Point: CurveAffine<Scalar = F> + Default {
    /// The field of the coordinates.
    type Coordinate: Coordinate;

    /// `[x, y]`.
    fn xy(&self) -> [&Self::Coordinate; 2];

    /// `[x, y]`, to be written.
    fn xy_mut(&mut self) -> [&mut Self::Coordinate; 2];

    /// Whether this point of the curve is in the prime-order subgroup.
    fn in_subgroup(&self) -> bool;

    /// Both curves have odd order, so no other point has `y = 0`.
    #[inline]
    fn is_identity_vartime(&self) -> bool {
        self.xy()[1].parts().iter().all(|part| part.l.iter().all(|&limb| limb == 0))
    }

    /// Whether the points are equal or opposite.
    #[inline]
    fn shares_x_with(&self, other: &Self) -> bool {
        let mut parts = self.xy()[0].parts().iter().zip(other.xy()[0].parts());
        parts.all(|(a, b)| a.l[0] == b.l[0] && a == b)
    }
}

macro_rules! point {
    ($point:ty, $coordinate:ty) => {
        impl Point for $point {
            type Coordinate = $coordinate;

            #[inline]
            fn xy(&self) -> [&$coordinate; 2] {
                [&self.as_ref().x, &self.as_ref().y]
            }

            #[inline]
            fn xy_mut(&mut self) -> [&mut $coordinate; 2] {
                let point = self.as_mut();
                [&mut point.x, &mut point.y]
            }

            fn in_subgroup(&self) -> bool {
                self.is_torsion_free().into()
            }
        }
    };
}

point!(G1Affine, blst_fp);
point!(G2Affine, blst_fp2);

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

/// Inverts non-zero values with one inversion and three multiplications each: if `P_i` is the
/// product of the values up to `v_i`, then `1/v_i = P_{i−1} / P_i` and `1/P_{i−1} = v_i / P_i`.
pub(super) fn invert_all<C: Coordinate>(values: &mut [C]) {
    let Some(last) = values.len().checked_sub(1) else { return };
    let mut products = values.to_vec();
    for i in 1..=last {
        let (before, rest) = products.split_at_mut(i);
        rest[0].multiply(&before[i - 1]);
    }
    let mut inverse = C::default();
    inverse.set_inverse(&products[last]);
    for i in (1..=last).rev() {
        products[i - 1].multiply(&inverse);
        inverse.multiply(&values[i]);
    }
    values[0] = inverse;
    values[1..].copy_from_slice(&products[..last]);
}

#[cfg(test)]
mod tests {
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

    /// The formulas do not use the curve's equation, so any coordinates will do.
    fn agree_on_extreme_limbs<G: Point>() {
        let mut values = vec![blst_fp::default()];
        for bits in [1, 20, 52, 64, 104, 208, 364, 380] {
            let word = |i: u32| (1u128 << u32::saturating_sub(bits, 64 * i).min(64)) - 1;
            let mut ones = blst_fp { l: [0, 1, 2, 3, 4, 5].map(|i| word(i) as u64) };
            values.push(ones);
            ones.negate();
            values.push(ones);
        }
        let rng = &mut StdRng::seed_from_u64(2);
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
