//! The part of an app that defines its circuits. See docs/protocol.md#the-circuits.

use sumac_protocol::{F, verifier::AppRules};

use super::Slot;
use crate::api::{Bit, Num};

/// Everything that an app contributes to its circuits. An app's author implements the trait `App` of
/// `sumac-framework`, which provides this one.
pub trait Transition: AppRules {
    /// The name by which services and traces refer to the app.
    fn name(&self) -> &'static str;

    /// The version of the app's circuits.
    fn version(&self) -> u32;

    /// The widths of the app's keys, records and operations.
    fn shape(&self) -> Shape;

    /// Runs the app's rules on the request in `slot`, and returns the response.
    fn step<'c>(&self, slot: &mut Slot<'c, '_>) -> Vec<Num<'c>>;

    /// The data that a batch publishes in the trace, given what each of its requests emitted.
    fn data(&self, emitted: &[Vec<F>]) -> Vec<F>;

    /// Enforces the rules that tie the app's public `inputs` to what the slots emitted.
    fn finish<'c>(&self, emitted: &[Emitted<'c>], inputs: &[Num<'c>]);
}

/// The widths that an app's circuits are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of bits in a record's key.
    pub key_bits: usize,
    /// The number of fields in a record. A home record starts with its owner and its nonce window.
    pub value_fields: usize,
    /// The number of fields in an operation.
    pub operation_fields: usize,
    /// The number of fields that each slot passes to the next.
    pub carry_fields: usize,
    /// The number of public inputs that the app adds to a batch.
    pub batch_inputs: usize,
    /// The most steps that one request may force: see [`Slot::force_next`]. The app's rules must respect
    /// this limit, because a request that would force more is not admitted.
    pub max_forced: usize,
    /// The source location of this declaration, for the panic message if the app violates it.
    pub at: &'static std::panic::Location<'static>,
}

impl Shape {
    /// The shape of an app that carries nothing, forces nothing and has no inputs of its own.
    #[track_caller]
    pub const fn new(key_bits: usize, value_fields: usize, operation_fields: usize) -> Self {
        let at = std::panic::Location::caller();
        Self {
            key_bits,
            value_fields,
            operation_fields,
            carry_fields: 0,
            batch_inputs: 0,
            max_forced: 0,
            at,
        }
    }
}

/// What one slot passed to [`Slot::emit`].
pub struct Emitted<'c> {
    /// Whether the slot holds a request. If not, its values are the prover's choice.
    pub active: Bit<'c>,
    /// The emitted values, in order.
    pub values: Vec<Num<'c>>,
}
