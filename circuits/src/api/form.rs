//! Linear combinations. They exist only while constraints are being compiled or checked.

use ff::Field;
use sumac_protocol::F;

/// A variable of the constraint system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variable {
    /// The constant 1.
    One,
    /// A public input.
    Input(u32),
    /// A variable of the witness.
    Auxiliary(u32),
}

/// A sum of multiples of variables, in the variables' order, with no coefficient of zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Form(Vec<(Variable, F)>);

impl Form {
    pub(crate) fn term(variable: Variable, coefficient: F) -> Self {
        Self(if coefficient.is_zero_vartime() { Vec::new() } else { vec![(variable, coefficient)] })
    }

    /// The terms.
    pub fn terms(&self) -> &[(Variable, F)] {
        &self.0
    }

    /// `self += factor · other`.
    pub(crate) fn add_scaled(&mut self, factor: &F, other: &Self) {
        let mut position = 0;
        for &(variable, coefficient) in &other.0 {
            position += self.0[position..].iter().take_while(|term| term.0 < variable).count();
            match self.0.get_mut(position) {
                Some(term) if term.0 == variable => term.1 += factor * coefficient,
                _ => self.0.insert(position, (variable, factor * coefficient)),
            }
        }
        self.0.retain(|term| !term.1.is_zero_vartime());
    }
}
