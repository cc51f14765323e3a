//! Linear combinations. They exist only while constraints are being compiled or checked.
//! See docs/protocol.md#the-circuits.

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

/// How the constraint system represents a value.
#[derive(Clone, Copy)]
pub(super) enum Wire {
    Constant,
    Variable(Variable),
    Form(u32),
}

/// A linear combination. Its terms are sorted by variable, and no coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Form(Vec<(Variable, F)>);

impl Form {
    pub(crate) fn term(variable: Variable, coefficient: F) -> Self {
        Self(if coefficient == F::ZERO { Vec::new() } else { vec![(variable, coefficient)] })
    }

    /// The sum of `terms`, which are in the variables' order and have no coefficient of zero.
    pub(crate) fn from_sorted(terms: Vec<(Variable, F)>) -> Self {
        debug_assert!(terms.is_sorted_by(|a, b| a.0 < b.0));
        Self(terms)
    }

    /// Each variable with its coefficient, sorted by variable.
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
        self.0.retain(|term| term.1 != F::ZERO);
    }

    /// This form with `input(i)` in place of each `Input(i)`, and with every auxiliary variable's
    /// index raised by `offset`.
    pub(crate) fn substituted(&self, input: impl Fn(usize) -> Self, offset: u32) -> Self {
        let (mut form, mut inputs) = (Self(Vec::with_capacity(self.0.len())), Self::default());
        for &(variable, coefficient) in &self.0 {
            match variable {
                Variable::One => form.0.push((variable, coefficient)),
                Variable::Input(index) => inputs.add_scaled(&coefficient, &input(index as usize)),
                Variable::Auxiliary(index) => {
                    form.0.push((Variable::Auxiliary(index + offset), coefficient));
                }
            }
        }
        if !inputs.0.is_empty() {
            form.add_scaled(&F::ONE, &inputs);
        }
        form
    }
}
