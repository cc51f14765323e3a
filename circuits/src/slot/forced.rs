//! Forced steps, which nobody signs because the previous slot determines them.
//!
//! Within a batch, the step that is due passes from slot to slot. Between batches it passes through the
//! [memory check](crate::memory). See docs/protocol.md#forced-steps.

use sumac_protocol::{F, request::MAX_COUNTER};

use super::Shape;
use crate::api::{Bit, Cs, Num};

/// Whether the next slot is forced, and to which operation.
#[derive(Clone)]
pub(crate) struct Due<'c> {
    pub any: Bit<'c>,
    pub operation: Vec<Num<'c>>,
}

impl<'c> Due<'c> {
    /// The step that the prover says is due at the start of a batch. `honest` is the operation of the
    /// batch's first step, if that step is forced. Returns `None` for an app that forces nothing.
    pub fn claimed(cs: Cs<'c>, shape: Shape, honest: Option<&[F]>) -> Option<Self> {
        let field = |i: usize| honest.and_then(|fields| fields.get(i).copied()).unwrap_or_default();
        (shape.max_forced > 0).then(|| Self {
            any: cs.hint_bit("a batch starts with a forced step or not", honest.is_some()),
            operation: (0..shape.operation_fields).map(|i| cs.hint("due", field(i))).collect(),
        })
    }

    /// Enforces that an active slot runs the step that is due, if any, and returns whether it is forced.
    /// A forced step's nonce is its sequence number, so that no two forced steps share an id.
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

    /// Returns the step due after a slot that forces `next`. A padding slot passes `self` on unchanged.
    pub fn then(self, active: Bit<'c>, next: Self) -> Self {
        let fields = next.operation.into_iter().zip(self.operation);
        Self {
            any: (active & next.any) | (!active & self.any),
            operation: fields.map(|(next, given)| active.select(next, given)).collect(),
        }
    }

    pub fn value(&self) -> Option<Vec<F>> {
        self.any.value().then(|| self.operation.iter().map(|field| field.value()).collect())
    }
}
