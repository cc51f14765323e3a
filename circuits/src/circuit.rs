//! Compiling a circuit, counting its rows and making its witness. See docs/protocol.md#the-circuits.

use std::collections::BTreeMap;

use bellman::{ConstraintSystem, LinearCombination, SynthesisError};
use sumac_protocol::F;

use crate::api::{Assignment, Cs, Form, Origin, Reading, Sink, Unsatisfied, Variable, run};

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

/// Compiles a circuit, and counts the constraints under each scope, such as `slot/signature`.
/// The total is under the empty name.
pub fn constraints_by_scope(circuit: &impl Circuit) -> BTreeMap<String, usize> {
    struct Counter(BTreeMap<String, usize>);

    impl Sink for Counter {
        fn variable(&mut self, _: Variable, _: F) {}

        fn constraint(&mut self, origin: Origin<'_>, _: &Form, _: &Form, _: &Form) {
            for depth in 0..=origin.scopes.len() {
                *self.0.entry(origin.scopes[..depth].join("/")).or_default() += 1;
            }
        }
    }

    let mut counter = Counter(BTreeMap::new());
    constraints(circuit, &mut counter);
    counter.0
}

/// Adapts a [`Circuit`] to bellman's circuit trait.
pub struct Synthesis<'a, C>(pub &'a C);

impl<C: Circuit> bellman::Circuit<F> for Synthesis<'_, C> {
    fn synthesize<CS: ConstraintSystem<F>>(self, system: &mut CS) -> Result<(), SynthesisError> {
        let mut sink = Bellman { system, inputs: Vec::new(), auxiliary: Vec::new(), error: None };
        constraints(self.0, &mut sink);
        sink.error.map_or(Ok(()), Err)
    }
}

struct Bellman<'a, CS> {
    system: &'a mut CS,
    inputs: Vec<bellman::Variable>,
    auxiliary: Vec<bellman::Variable>,
    error: Option<SynthesisError>,
}

impl<CS: ConstraintSystem<F>> Sink for Bellman<'_, CS> {
    fn variable(&mut self, variable: Variable, value: F) {
        let name = || format!("{variable:?}");
        let (made, list) = match variable {
            Variable::Input(_) => (self.system.alloc_input(name, || Ok(value)), &mut self.inputs),
            _ => (self.system.alloc(name, || Ok(value)), &mut self.auxiliary),
        };
        list.push(made.unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            CS::one()
        }));
    }

    fn constraint(&mut self, origin: Origin<'_>, a: &Form, b: &Form, c: &Form) {
        let convert = |form: &Form, sum: LinearCombination<F>| {
            form.terms().iter().fold(sum, |sum, &(variable, coefficient)| {
                let variable = match variable {
                    Variable::One => CS::one(),
                    Variable::Input(index) => self.inputs[index as usize],
                    Variable::Auxiliary(index) => self.auxiliary[index as usize],
                };
                sum + (coefficient, variable)
            })
        };
        let name = || origin.name.unwrap_or("product");
        self.system.enforce(name, |s| convert(a, s), |s| convert(b, s), |s| convert(c, s));
    }
}
