//! Forced steps: slots that nobody signs, because the slot before them says what they are.
//!
//! Within a batch, what is due passes from slot to slot. Between batches it passes through the set
//! hash. A batch that ends with a step due adds the point of that step and its sequence number to its
//! delta, and a batch that starts with a forced step subtracts it. No record hashes to such a point,
//! so no audit can cancel one. An epoch therefore balances only if each step that fell due ran at the
//! very next sequence number, in that epoch, and no other forced step ran.

use sumac_protocol::{
    F,
    curve::Point,
    poseidon::{self, Domain},
    request::MAX_COUNTER,
    set_hash,
};

use crate::{
    api::{Bit, Cs, Num},
    app::Shape,
    execute::{Call, values},
    gadgets::{edwards::Edwards, poseidon::hash, set_hash::map_to_curve},
};

/// The point that stands for `operation` being due at `seq`.
pub fn point(seq: u64, operation: &[F]) -> Point {
    set_hash::map_to_curve(poseidon::hash(Domain::Due, &[&[F::from(seq)], operation].concat()))
}

/// Whether the next slot is forced, and to which operation.
#[derive(Clone)]
pub(crate) struct Due<'c> {
    pub any: Bit<'c>,
    pub operation: Vec<Num<'c>>,
}

impl<'c> Due<'c> {
    /// What the prover says is due where `first` runs. `None` for an app that forces nothing.
    pub fn claimed(cs: Cs<'c>, shape: Shape, first: Option<&Call>) -> Option<Self> {
        let honest = first.and_then(|call| call.forced_operation(shape));
        let field = |i: usize| honest.and_then(|fields| fields.get(i).copied()).unwrap_or_default();
        (shape.max_forced > 0).then(|| Self {
            any: cs.hint_bit("a batch starts with a forced step or not", honest.is_some()),
            operation: (0..shape.operation_fields).map(|i| cs.hint("due", field(i))).collect(),
        })
    }

    /// The rule that a slot runs what is due, if anything is. Its nonce is its sequence number, so
    /// that no two have one id. Returns whether it is forced.
    pub fn enforce(
        &self,
        active: Bit<'c>,
        [seq, nonce, valid_until]: [Num<'c>; 3],
        operation: &[Num<'c>],
    ) -> Bit<'c> {
        let forced = active & self.any;
        let differences = operation.iter().zip(&self.operation).map(|(&ran, &due)| ran - due);
        for difference in differences.chain([nonce - seq, valid_until - MAX_COUNTER]) {
            forced.enforce_implies_zero("what is due runs next", difference);
        }
        forced
    }

    /// What is due after a slot that asks for `next`. Padding passes on what it was given.
    pub fn then(self, active: Bit<'c>, next: Self) -> Self {
        let fields = next.operation.into_iter().zip(self.operation);
        Self {
            any: (active & next.any) | (!active & self.any),
            operation: fields.map(|(next, given)| active.select(next, given)).collect(),
        }
    }

    /// As [`point`], or the identity if nothing is due.
    pub fn point(&self, seq: Num<'c>) -> Edwards<'c> {
        map_to_curve(hash(Domain::Due, &[&[seq], &self.operation[..]].concat())).when(self.any)
    }

    pub fn value(&self) -> Option<Vec<F>> {
        self.any.value().then(|| values(&self.operation))
    }
}
