//! The protocol's primitives and formats, each against a plain version or an outside reference.

mod attestation;
mod changes;
mod checkpoint;
mod consistency;
mod curve;
mod encoding;
mod forged;
mod hiding;
mod log;
mod nonce;
mod poseidon;
mod receipt_tree;
mod set_hash;
mod signature;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumac_protocol::{F, curve::Point, field::from_be_bytes};

/// An endless run of field elements, the same for each seed.
fn elements(seed: u64) -> impl Iterator<Item = F> {
    let mut rng = StdRng::seed_from_u64(seed);
    // The product of two 248-bit integers wraps around, and so reaches the whole field.
    let mut factor = move || from_be_bytes(&rng.random::<[u8; 31]>());
    std::iter::repeat_with(move || factor() * factor())
}

/// An endless run of points from the whole group, each with an even `u`.
fn points(seed: u64) -> impl Iterator<Item = Point> {
    elements(seed).filter_map(Point::from_v)
}
