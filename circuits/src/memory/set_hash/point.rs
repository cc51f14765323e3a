//! The point of a record: Poseidon, then Elligator 2 in 72 constraints.
//! See docs/protocol.md#the-set-hash.

use ff::Field;
use sumac_protocol::{
    F,
    curve::MONTGOMERY_A,
    memory::set_hash::{CanonicalRoot, EXPONENT_BITS, Elligator, NON_SQUARE, ROOT_OF_UNITY},
    poseidon::Domain,
};

use crate::{
    api::{Cs, Num},
    gadgets::{edwards::Edwards, montgomery::Montgomery, poseidon::hash},
};

/// Hashes a record to its point on the curve.
pub fn hash_record<'c>(key: Num<'c>, time: Num<'c>, value: &[Num<'c>]) -> Edwards<'c> {
    map_to_curve(hash(Domain::RECORD, &[&[key, time], value].concat()))
}

/// Maps `r` to the curve with Elligator 2. The constraints allow exactly one point.
pub fn map_to_curve(r: Num<'_>) -> Edwards<'_> {
    let (cs, a) = (r.cs(), *MONTGOMERY_A);
    let honest = Elligator::map(r.value());

    // 1 + Z·r² is never 0, because −1 is a square and Z is not.
    let denominator = r.square() * NON_SQUARE + 1;
    let candidate = cs.divide_with_guess(
        "Elligator's candidate",
        cs.constant(-a),
        denominator,
        honest.candidate,
    );

    // x is x₁ or x₂ = −A − x₁. For r ≠ 0 just one of them is on the curve, and it has y ≠ 0.
    r.enforce_nonzero("the map's input is not zero");
    let x = cs.hint("Elligator's x", honest.x);
    let quadratic = (x + a) * x;
    cs.enforce("x is one of the two candidates", candidate + a, candidate, quadratic);

    // A prover who has picked another x goes on with that one's root, if it has one.
    let root =
        (x.value() != honest.x).then(|| CanonicalRoot::of(x.value() * (quadratic + 1).value()));
    let y = canonical(cs, &root.flatten().unwrap_or(honest.y));
    cs.enforce("the image is on the curve", quadratic + 1, x, y.square());
    Montgomery { x, y }.to_edwards()
}

/// An element `z^(2^32) · g^e` with `e < 2^31`. Of `y` and `−y`, only one has that form.
fn canonical<'c>(cs: Cs<'c>, honest: &CanonicalRoot) -> Num<'c> {
    // Square and multiply, from the top bit of e: the next w is w² or g·w².
    (0..EXPONENT_BITS).rev().fold(cs.hint("z", honest.base).square(), |w, bit| {
        let (square, set) = (w.square(), honest.exponent >> bit & 1 == 1);
        let stepped = square * ROOT_OF_UNITY;
        let next = cs.hint("a step towards y", if set { stepped } else { square }.value());
        cs.enforce("y has the canonical sign", next - square, next - stepped, F::ZERO);
        next
    })
}
