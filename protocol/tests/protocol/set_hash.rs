//! Canonical roots and Elligator 2, against versions that take no short cut.

use ff::Field;
use sumac_protocol::{
    F,
    curve::Point,
    field::to_limbs,
    memory::set_hash::{CanonicalRoot, Elligator, ROOT_OF_UNITY, hash_record},
    poseidon::{Domain, hash},
};

use crate::{
    curve::{is_on_curve, is_square},
    elements,
};

/// `x^t`, where `p − 1 = 2^32 · t`. This clears the part of `x` that has odd order.
fn to_the_t(x: F) -> F {
    let limbs = to_limbs(-F::ONE);
    let next = |i: usize| limbs.get(i + 1).map_or(0, |limb| limb << 32);
    x.pow_vartime([0, 1, 2, 3].map(|i| limbs[i] >> 32 | next(i)))
}

/// The `e` for which `y / g^e` has odd order, a bit at a time.
fn naive_exponent(y: F) -> u64 {
    let (target, step) = (to_the_t(y), to_the_t(ROOT_OF_UNITY).invert().unwrap());
    (0..32).fold(0, |known, bit| {
        let rest = target * step.pow_vartime([known]);
        known | u64::from(rest.pow_vartime([1 << (31 - bit)]) != F::ONE) << bit
    })
}

fn naive_root(square: F) -> Option<F> {
    let root = square.sqrt().into_option()?;
    Some(if naive_exponent(root) < 1 << 31 { root } else { -root })
}

fn naive_elligator(r: F) -> (F, F) {
    let a = F::from(40962);
    let curve = |x: F| x.cube() + a * x.square() + x;
    let first = -a * (F::ONE + F::from(7) * r.square()).invert().unwrap();
    let second = -a - first;
    assert_ne!(is_square(curve(first)), is_square(curve(second)));
    let x = if is_square(curve(first)) { first } else { second };
    (x, naive_root(curve(x)).unwrap())
}

#[test]
fn the_root_of_unity_is_seven_to_the_t_and_has_order_two_to_the_32() {
    assert_eq!(ROOT_OF_UNITY, to_the_t(F::from(7)));
    assert_eq!(ROOT_OF_UNITY.pow_vartime([1 << 31]), -F::ONE);
}

#[test]
fn a_canonical_root_is_the_naive_one_and_has_the_form_that_it_claims() {
    for x in elements(1).take(64).chain([F::ONE, -F::ONE, F::from(7)]) {
        let found = CanonicalRoot::of(x);
        assert_eq!(found.as_ref().map(|found| found.root), naive_root(x));
        if let Some(CanonicalRoot { root, base, exponent }) = found {
            let even_part = ROOT_OF_UNITY.pow_vartime([exponent.into()]);
            assert_eq!(root, base.pow_vartime([1 << 32]) * even_part);
        }
    }
    assert_eq!(CanonicalRoot::of(F::ZERO).unwrap().root, F::ZERO);
}

#[test]
fn the_sign_of_a_root_turns_at_the_exponent_two_to_the_31() {
    let odd_part = F::from(3).pow_vartime([1 << 32]);
    for exponent in [0, 1, 127, 128, 255, 256, 1 << 16, 1 << 24, (1 << 31) - 1] {
        for (top, sign) in [(0, F::ONE), (1 << 31, -F::ONE)] {
            let y = odd_part * ROOT_OF_UNITY.pow_vartime([top + exponent]);
            let found = CanonicalRoot::of(y.square()).unwrap();
            assert_eq!((found.root, u64::from(found.exponent)), (sign * y, exponent));
        }
    }
}

#[test]
fn elligator_equals_the_naive_map_on_both_branches() {
    let mut branches = [0; 2];
    for r in elements(2).take(48).chain([F::ONE, -F::ONE]) {
        let image = Elligator::map(r);
        assert_eq!((image.x, image.y.root), naive_elligator(r));
        branches[usize::from(image.x == image.candidate)] += 1;
    }
    assert!(branches.iter().all(|&taken| taken > 8), "{branches:?}");
}

#[test]
fn a_record_maps_to_the_image_of_its_key_time_and_value() {
    for (time, key) in (1..).zip(elements(3).take(8)) {
        let value = [key.square(), F::ZERO];
        let (x, y) = naive_elligator(hash(Domain::RECORD, &[key, time.into(), value[0], value[1]]));
        let point = hash_record(key, time, &value);
        assert_eq!(point, Point::from_montgomery(x, y));
        assert!(is_on_curve(point));
    }
}
