//! The secret assignment to a circuit's variables.

use std::fmt;

use ff::Field;

use crate::F;

/// A value for every variable of a circuit. It neither prints nor serialises its contents.
#[derive(Clone)]
pub struct Witness {
    /// `z = (1, inputs, auxiliary values)`.
    assignment: Vec<F>,
    inputs: usize,
}

impl Witness {
    /// Joins the public `inputs`, without the leading 1, and the auxiliary values, each in the
    /// order in which the circuit allocates them.
    ///
    /// `aux` is reused without reallocating if it has room for `inputs.len() + 1` more values.
    pub fn new(inputs: Vec<F>, mut aux: Vec<F>) -> Self {
        aux.reserve_exact(inputs.len() + 1);
        aux.splice(0..0, [F::ONE].iter().chain(&inputs).copied());
        Self { assignment: aux, inputs: inputs.len() }
    }

    /// The public inputs, without the leading 1.
    pub fn inputs(&self) -> &[F] {
        &self.assignment[1..=self.inputs]
    }

    /// The secret vector `z`, indexed by variable: 1, the inputs, then the auxiliary values.
    pub fn assignment(&self) -> &[F] {
        &self.assignment
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Witness({} variables)", self.assignment.len())
    }
}
