//! Compiling a circuit, counting its rows and making its witness. See docs/protocol.md#the-circuits.

use crate::api::{Assignment, Cs, Reading, Sink, Unsatisfied, run};

/// A circuit, with the data for one proof of it.
///
/// The constraints do not depend on the data, so setup uses a circuit that holds only padding.
pub trait Circuit {
    /// The statement that the data proves, with whatever a later proof needs to know of it.
    type Output;

    /// Defines the circuit's variables and constraints. Every reading runs this one definition.
    fn define(&self, cs: Cs<'_>) -> Self::Output;
}

/// Computes a circuit's witness, building no linear combination. `variables` sizes the buffer.
pub fn witness<C: Circuit>(
    circuit: &C,
    variables: usize,
) -> Result<(Assignment, C::Output), Unsatisfied> {
    let run = run(Reading::Witness(variables), |cs| circuit.define(cs));
    run.broken.map_or(Ok((run.assignment, run.output)), Err)
}

/// Counts a circuit's matrix rows: one for each constraint, each input and the constant.
pub fn rows(circuit: &impl Circuit) -> usize {
    let run = run(Reading::Witness(0), |cs| circuit.define(cs));
    run.constraints + run.assignment.inputs.len() + 1
}

/// Compiles a circuit, and hands each of its variables and constraints to `sink`.
pub fn constraints(circuit: &impl Circuit, sink: &mut dyn Sink) {
    run(Reading::Constraints(sink), |cs| circuit.define(cs));
}
