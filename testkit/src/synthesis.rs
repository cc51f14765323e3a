//! A circuit in bellman's terms, against which Sumac's own compiler and witness are compared.

use bellman::{ConstraintSystem, LinearCombination, SynthesisError};
use sumac_circuits::{
    api::{Form, Origin, Sink, Variable},
    circuit::{Circuit, constraints},
};
use sumac_protocol::F;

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
