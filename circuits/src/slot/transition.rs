//! The part of an app that defines its circuits. See docs/protocol.md#the-circuits.

use sumac_protocol::{F, service::AppRules};

use super::{Shape, Slot};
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

/// What one slot passed to [`Slot::emit`].
pub struct Emitted<'c> {
    /// Whether the slot holds a request. If not, its values are the prover's choice.
    pub active: Bit<'c>,
    /// The emitted values, in order.
    pub values: Vec<Num<'c>>,
}
