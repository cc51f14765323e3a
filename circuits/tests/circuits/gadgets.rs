//! Each gadget computes what the plain code in `sumac-protocol` does.

use ff::Field;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_circuits::{
    api::{Bit, Cs, Uint},
    circuit::{Circuit, witness},
    gadgets::{edwards::Edwards, montgomery, nonce, poseidon, signature},
    memory::set_hash::point as set_hash,
};
use sumac_protocol::{
    F,
    curve::{GENERATOR, Point},
    field::{from_u128, power_of_two},
    poseidon::{Domain, hash},
    request::{MAX_COUNTER, NonceWindow},
};
use sumac_testkit::{Matrices, test_key};

use crate::fixtures::gadget;

/// The public inputs of a circuit, if its compiled constraints hold. The fast witness agrees.
fn outputs(circuit: &impl Circuit) -> Option<Vec<F>> {
    let attempt = Matrices::compile(circuit).attempt(circuit, &[]);
    let outputs = attempt.broken.is_empty().then_some(attempt.inputs);
    assert_eq!(witness(circuit, 0).ok().map(|(assignment, _)| assignment.inputs), outputs);
    outputs
}

pub fn publish_point(point: Edwards<'_>) {
    point.coordinates().into_iter().for_each(|x| x.cs().publish("output", x));
}

fn coordinates(point: impl Into<Point>) -> Option<Vec<F>> {
    let point = point.into();
    Some(vec![point.u, point.v])
}

#[test]
fn poseidon_matches_at_every_width_and_as_a_sponge() {
    for length in (1..=12).chain([22, 23]) {
        let inputs: Vec<F> = (0..length).map(|i| F::from(i).square() - F::from(3)).collect();
        let circuit = gadget(|cs| {
            let inputs: Vec<_> = inputs.iter().map(|&x| cs.hint("input", x)).collect();
            cs.publish("output", poseidon::hash(Domain::LEAF, &inputs));
        });
        assert_eq!(outputs(&circuit), Some(vec![hash(Domain::LEAF, &inputs)]), "length {length}");
    }
}

#[test]
fn the_set_hash_matches() {
    for seed in 0..12 {
        let value = [F::from(seed), -F::from(seed)];
        let circuit = gadget(|cs| {
            let [key, time] = [5, seed].map(|x| cs.hint("input", F::from(x)));
            publish_point(set_hash::hash_record(key, time, &value.map(|x| cs.hint("input", x))));
        });
        let expected = sumac_protocol::memory::set_hash::hash_record(F::from(5), seed, &value);
        assert_eq!(outputs(&circuit), coordinates(expected));
    }
}

#[test]
fn any_run_of_bits_is_the_integer_it_should_be() {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..60 {
        let bits: Vec<bool> = (0..rng.random_range(1..=254)).map(|_| rng.random()).collect();
        let sum = |bits: &[bool]| {
            bits.iter().rfold(F::ZERO, |x, &bit| x.double() + F::from(u64::from(bit)))
        };
        let start = if rng.random() { 0 } else { rng.random_range(0..bits.len()) };
        let end = rng.random_range(start + 1..=bits.len());
        let circuit = gadget(|cs| {
            let all = cs.hint("input", sum(&bits)).to_bits("in range", bits.len());
            cs.publish("output", all.slice(start..end).num());
        });
        assert_eq!(outputs(&circuit), Some(vec![sum(&bits[start..end])]));
    }
}

#[test]
fn a_range_check_stops_exactly_at_its_width() {
    for width in [1, 2, 63, 64, 65, 128, 254] {
        let fits =
            |x: F| outputs(&gadget(|cs| _ = cs.hint("input", x).to_uint("fits", width))).is_some();
        let limit = power_of_two(width);
        assert_eq!([F::ZERO, limit - F::ONE, limit, -F::ONE].map(fits), [true, true, false, false]);
    }
}

#[test]
fn comparison_is_right_at_the_edges() {
    let edges = [0, 1, 1 << 64, u128::MAX - 1, u128::MAX];
    for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
        let circuit = gadget(|cs| {
            let [a, b] = [a, b].map(|x| cs.hint("input", from_u128(x)).to_uint("fits", 128));
            cs.publish("output", a.less_than(b).num());
        });
        assert_eq!(outputs(&circuit), Some(vec![F::from(u64::from(a < b))]), "{a} < {b}");
    }
}

#[test]
#[should_panic(expected = "a value of 256 bits can wrap around the field")]
fn a_product_that_could_wrap_does_not_compile() {
    Matrices::compile(&gadget(|cs| _ = Uint::constant(cs, 1, 128) * Uint::constant(cs, 1, 128)));
}

pub fn ladder(cs: Cs<'_>, key: F, c: u128) {
    let bits: Vec<_> = (0..128).rev().map(|i| cs.hint_bit("input", c >> i & 1 == 1)).collect();
    publish_point(montgomery::ladder(Edwards::public_key(cs.hint("input", key)), &bits));
}

#[test]
fn the_ladder_is_right_for_extreme_challenges_and_keys_with_a_small_part() {
    let order_two = Point { u: F::ZERO, v: -F::ONE };
    let mixed = Point::from_v((*GENERATOR + order_two).v).unwrap();
    for key in [test_key("a").public().point(), mixed, Point::from_v(F::from(3)).unwrap()] {
        for c in [0, 1, 0x0123_4567_89ab_cdef << 33, u128::MAX] {
            let mut multiplier = [0; 32];
            multiplier[..16].copy_from_slice(&(c << 1 | 1).to_le_bytes());
            multiplier[16] = 1 + (c >> 127) as u8;
            let expected = key.to_extended().to_niels().multiply_bits(&multiplier);
            assert_eq!(outputs(&gadget(|cs| ladder(cs, key.v, c))), coordinates(expected));
        }
    }
}

#[test]
fn the_fixed_base_product_is_right_even_where_it_wraps() {
    use jubjub::Fr;
    // The last is twice the top window's term, so that the final addition is a doubling.
    let doubling = Fr::from_raw([0, 0, 0, 1 << 58]);
    for s in [Fr::ZERO, Fr::ONE, -Fr::ONE, Fr::from(77).invert().unwrap(), doubling] {
        let circuit = gadget(|cs| publish_point(montgomery::times_generator(cs, s)));
        assert_eq!(outputs(&circuit), coordinates(GENERATOR.to_extended() * s));
    }
}

#[test]
fn the_circuit_and_admission_accept_the_same_signatures() {
    let (key, other) = (test_key("a"), test_key("b"));
    for message in (0..4).map(F::from) {
        let good = key.sign(message);
        let (mut wrong_c, mut wrong_s) = (good, good);
        wrong_c.c ^= 1 << 127;
        wrong_s.s += jubjub::Fr::ONE;
        let forged = [wrong_c, wrong_s, other.sign(message), key.sign(message + F::ONE)];
        for (signature, valid) in forged.map(|s| (s, false)).into_iter().chain([(good, true)]) {
            let circuit = gadget(|cs| {
                let [key, message] =
                    [key.public().to_field(), message].map(|x| cs.hint("input", x));
                signature::verify(Bit::constant(cs, true), key, message, Some(&signature));
            });
            assert_eq!(outputs(&circuit).is_some(), valid);
            assert_eq!(key.public().verify(message, &signature), valid);
        }
    }
}

#[test]
fn no_point_of_small_order_is_a_key() {
    // r times a generator of the whole group has order 8.
    let whole = [3, 5, 11].map(|v| Point::from_v(F::from(v)).unwrap().to_extended());
    let torsion = whole.map(|point| Point::from(point * -jubjub::Fr::ONE + point));
    let step = torsion.into_iter().find(|&t| t + t + t + t != Point::IDENTITY).unwrap();
    for point in (0..8).map(|multiple| std::iter::repeat_n(step, multiple).sum::<Point>()) {
        let circuit = gadget(|cs| _ = Edwards::public_key(cs.hint("input", point.v)));
        let broken = Matrices::compile(&circuit).attempt(&circuit, &[]).broken;
        assert_eq!(broken, ["a key is not of small order"].into());
    }
}

#[test]
fn the_nonce_window_matches_the_plain_one() {
    let mut rng = SmallRng::seed_from_u64(2);
    let mut window = NonceWindow::default();
    let mut outcomes = [0, 0];
    for round in 0..400 {
        let jump = [-65, -64, -63, -1, 0, 1, 63, 64, 65, 1 << 20, rng.random_range(-70..8)];
        let jump = jump[rng.random_range(0..24).min(jump.len() - 1)];
        let nonce =
            if round == 399 { MAX_COUNTER } else { window.highest.saturating_add_signed(jump) };
        let circuit = gadget(|cs| {
            let [window, nonce] = [window.to_field(), nonce.into()].map(|x| cs.hint("input", x));
            cs.publish("output", nonce::spend(window, nonce));
        });
        let expected = window.spend(nonce).ok();
        assert_eq!(outputs(&circuit), expected.map(|w| vec![w.to_field()]), "{window:?} {nonce}");
        outcomes[usize::from(expected.is_some())] += 1;
        window = expected.unwrap_or(window);
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}
