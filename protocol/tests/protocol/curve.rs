//! Jubjub against the `jubjub` crate, and the facts on which its formulas rest.

use ff::{Field, PrimeField};
use jubjub::{ExtendedPoint, Fr};
use sumac_protocol::{
    F,
    curve::{EDWARDS_D, GENERATOR, MONTGOMERY_A, MONTGOMERY_SCALE, Point},
    memory::set_hash::NON_SQUARE,
};

use crate::points;

pub fn is_square(x: F) -> bool {
    x.sqrt().is_some().into()
}

pub fn is_on_curve(Point { u, v }: Point) -> bool {
    v.square() - u.square() == F::ONE + *EDWARDS_D * (u * v).square()
}

/// `i·T` for `i` from 0 to 7, where `T` has order 8.
pub fn small_order_points() -> Vec<Point> {
    let times_r = |point: ExtendedPoint| point * -Fr::ONE + point;
    let mut torsion = points(8).map(|point| times_r(point.to_extended()));
    let step = torsion.find(|point| point.double().double() != ExtendedPoint::identity()).unwrap();
    (0..8).map(|i| (step * Fr::from(i)).into()).collect()
}

#[test]
fn what_the_formulas_need_to_be_a_non_square_is_one() {
    let (a, d) = (*MONTGOMERY_A, *EDWARDS_D);
    let facts = [
        (d, "Edwards addition is complete"),
        (-d.invert().unwrap(), "d·v² + 1 is never 0"),
        (a - F::from(2), "no Montgomery point has x = −1"),
        (a.square() - F::from(4), "only (0, 0) has y = 0"),
        (NON_SQUARE, "just one of Elligator's candidates is on the curve"),
        (-NON_SQUARE.invert().unwrap(), "1 + Z·r² is never 0"),
    ];
    for (value, consequence) in facts {
        assert!(!is_square(value), "{consequence}");
    }
    assert!(is_square(-F::ONE));
}

#[test]
fn addition_and_negation_agree_with_the_jubjub_crate_on_the_whole_group() {
    let sample: Vec<Point> = points(1).take(8).flat_map(|point| [point, -point]).collect();
    let sample = [sample, small_order_points()].concat();
    for &a in &sample {
        assert_eq!(-a, Point::from(-a.to_extended()));
        for &b in &sample {
            assert_eq!(a + b, Point::from(a.to_extended() + b.to_extended()));
            assert!(is_on_curve(a + b));
        }
    }
}

#[test]
fn a_sum_starts_from_the_identity() {
    assert_eq!(points(2).take(0).sum::<Point>(), Point::from(ExtendedPoint::identity()));
    let expected: ExtendedPoint = points(2).take(9).map(Point::to_extended).sum();
    assert_eq!(points(2).take(9).sum::<Point>(), expected.into());
}

#[test]
fn the_generator_has_prime_order() {
    assert!(is_on_curve(*GENERATOR));
    assert!(bool::from(GENERATOR.to_extended().is_prime_order()));
}

#[test]
fn a_coordinate_gives_the_point_that_the_jubjub_crate_decodes_with_a_clear_sign_bit() {
    let mut found = 0;
    for v in crate::elements(3).take(64).chain([F::ZERO, F::ONE, -F::ONE]) {
        let theirs = jubjub::AffinePoint::from_bytes(v.to_bytes_le()).into_option();
        assert_eq!(Point::from_v(v), theirs.map(|point| point.to_extended().into()));
        found += usize::from(theirs.is_some());
    }
    assert!((16..52).contains(&found), "about half of all coordinates have a point");
}

#[test]
fn the_montgomery_form_is_on_its_curve_and_converts_back() {
    assert!(bool::from(MONTGOMERY_SCALE.is_even()));
    for point in points(4).take(16) {
        let (x, y) = point.to_montgomery();
        assert_eq!(y.square(), x.cube() + *MONTGOMERY_A * x.square() + x);
        assert_eq!(Point::from_montgomery(x, y), point);
    }
}

#[test]
fn the_polynomial_that_the_circuit_tests_vanishes_on_all_eight_small_points() {
    let vanishes = |&Point { u, v }: &Point| u * v * (u.square() + v.square()) == F::ZERO;
    let small = small_order_points();
    assert!(small.iter().all(vanishes));
    assert!(!small.iter().any(|&point| vanishes(&(point + *GENERATOR))));
}
