//! The nonce window as constraints. [`sumac_protocol::request::NonceWindow`] is the native version. See
//! docs/protocol.md#requests.

use sumac_protocol::{
    field::{low_u128, power_of_two},
    request::{COUNTER_BITS, WINDOW},
};

use crate::api::Num;

/// The number of bits in `seen`, the window's bitmap of used nonces.
const SEEN: usize = WINDOW as usize;

/// The number of bits in an index into `seen`.
const POSITION: usize = SEEN.ilog2() as usize;

/// Enforces that `nonce` is fresh in `window`. Returns the window with the nonce marked as used.
pub fn spend<'c>(window: Num<'c>, nonce: Num<'c>) -> Num<'c> {
    let cs = window.cs();
    nonce.to_uint("a nonce has 48 bits", COUNTER_BITS);
    let window = window.to_bits("a window has 112 bits", SEEN + COUNTER_BITS);
    let (seen, highest) =
        (window.slice(0..SEEN).num(), window.slice(SEEN..SEEN + COUNTER_BITS).num());

    // A wrong `ahead` makes the distance negative, which the range check refuses.
    let honest = low_u128(nonce.value()) > low_u128(highest.value());
    let ahead = cs.hint_bit("a nonce is ahead or not", honest);
    let distance = ahead.select(nonce - highest - 1, highest - nonce);
    let distance = distance.to_bits("a nonce is on the side claimed", COUNTER_BITS);
    let near = distance.slice(POSITION..COUNTER_BITS).num().is_zero();
    (!ahead).enforce_implies("the nonce is not too old", near);

    // 2^distance, if near. As a product of powers of two it is never 0.
    let factor = |bit: usize| distance.bit(bit).select(power_of_two(1 << bit), 1);
    let power = (1..POSITION).fold(factor(0), |power, bit| power * factor(bit));

    // One shift serves both cases. For a nonce that is ahead, it slides the window, or clears it after a
    // long jump. For any other nonce, it brings the nonce's own bit to position 63.
    let top = cs.constant(power_of_two(SEEN - 1));
    let position = low_u128(distance.slice(0..POSITION).num().value()) as usize % SEEN;
    let guess = power_of_two(SEEN - 1 - position);
    let to_top = cs.divide_with_guess("the shift to a nonce's bit", top, power, guess);
    let shifted = seen * ahead.select(near * power * 2, to_top);
    let shifted = shifted.to_bits("the shifted window's bits add up", 2 * SEEN);
    (!ahead).enforce_implies("the nonce is unused", !shifted.bit(SEEN - 1));

    let slid = nonce * power_of_two(SEEN) + shifted.slice(0..SEEN) + 1;
    ahead.select(slid, highest * power_of_two(SEEN) + seen + power)
}
