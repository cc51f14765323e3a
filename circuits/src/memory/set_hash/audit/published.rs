//! Ψ_Δ, within Ψ_audit: a chunk's Δ is exactly its records whose time is in the epoch.
//! See docs/protocol.md#published-state.
//!
//! Public: the epoch's first sequence number, a challenge `z`, and `y`, the fold of those records.
//!
//! The records are the ones that the audit sums, so each is the only one under its key and was the last
//! to be written there. No old value is involved. Piperine's Ψ_Δ subtracts old records of the prover's
//! choice, and so accepts a false entry together with an equal old one.

use sumac_protocol::{F, request::COUNTER_BITS};

use crate::api::{Bit, Cs, Num};

/// One place in a chunk, as the audit has hashed it.
pub(super) struct Row<'c> {
    pub active: Bit<'c>,
    pub key: Num<'c>,
    pub time: Num<'c>,
    pub value: Vec<Num<'c>>,
}

/// Adds the three inputs, and the rules that tie them to `rows`. The verifier derives `z`.
pub(super) fn fold<'c>(cs: Cs<'c>, rows: &[Row<'c>], first: u64, z: F) {
    let honest = |time: Num<'c>| time.value() >= F::from(first);
    let (first, z) = (cs.hint("first", first.into()), cs.hint("challenge", z));
    let mut y = cs.constant(1);
    for Row { active, key, time, value } in rows {
        cs.scope("record", || {
            let changed = cs.hint_bit("a record is in the changes or not", honest(*time));
            changed.enforce_implies("padding is not in the changes", *active);

            // The two differences add up to −1, so whatever the time is, at most one is below 2^48.
            // One of them is if the record was ever written, since its time is then below 2^48 too.
            changed.select(*time - first, first - *time - 1).to_uint(
                "a record is in the changes just if its time is in the epoch",
                COUNTER_BITS,
            );

            let folded =
                [key, time].into_iter().chain(value).fold(y, |y, &word| y.mul_add(z, word));
            y = (folded - y).mul_add(changed.num(), y);
        });
    }
    cs.publish("the epoch's start is the public one", first);
    cs.publish("the challenge is the public one", z);
    cs.publish("the fold of the changes is the public one", y);
}
