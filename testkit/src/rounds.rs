//! Checks on the compiled matrices of a circuit in two rounds, for the two rules that protocol 2 rests
//! on. They read no name and trust no type. See docs/protocol-2.md#groth16-in-two-rounds.

use std::collections::BTreeSet;

use sumac_circuits::api::{Form, Variable};

use crate::{Matrices, matrices::Row};

/// The public inputs that are not hashed into the challenges: `a`, `z` and `S`, which come last.
const UNHASHED_INPUTS: usize = 3;

/// How a circuit lets its prover choose something after the challenges. Each holds a constraint's rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum RoundFault {
    #[error("\"{0}\" combines the challenges with a late variable that they do not determine")]
    LateInTerm(&'static str),
    #[error("\"{0}\" ties an early variable or a hashed input to the challenges")]
    EarlyAfterChallenges(&'static str),
}

impl Matrices {
    /// Checks that terms and weights hold only constants, hashed inputs and early variables, and that
    /// none of those depends on the challenges.
    ///
    /// A variable belongs to the *second round* if it is an unhashed input, or is defined from one. A
    /// constraint that has such a variable may define one new variable, as a product or a quotient of
    /// the second round's variables and of values that were fixed before it. Otherwise the constraint
    /// may hold only the second round's variables.
    pub fn check_rounds(&self) -> Result<(), RoundFault> {
        let inputs = self.variables.iter().filter(|made| matches!(made.0, Variable::Input(_)));
        let mut second: BTreeSet<_> =
            inputs.rev().take(UNHASHED_INPUTS).map(|made| made.0).collect();
        let mut first = BTreeSet::new();
        for row in &self.rows {
            let all: BTreeSet<_> = row.forms.iter().flat_map(variables).collect();
            if !all.iter().any(|variable| second.contains(variable)) {
                first.extend(all);
                continue;
            }
            let (fixed, late): (Vec<_>, Vec<_>) = (all.into_iter())
                .filter(|variable| !second.contains(variable))
                .partition(|v| matches!(v, Variable::Input(_)) || self.early.contains(v));
            match late[..] {
                [] if fixed.is_empty() => {}
                [] => return Err(RoundFault::EarlyAfterChallenges(row.rule)),
                [new] if !first.contains(&new) && defines(row, new) => _ = second.insert(new),
                _ => return Err(RoundFault::LateInTerm(row.rule)),
            }
        }
        Ok(())
    }
}

fn variables(form: &Form) -> impl Iterator<Item = Variable> {
    form.terms().iter().map(|term| term.0).filter(|&variable| variable != Variable::One)
}

/// Whether `row` has `new` only in its result, or else only as the whole of its first factor.
fn defines(row: &Row, new: Variable) -> bool {
    match row.forms.each_ref().map(|form| variables(form).any(|variable| variable == new)) {
        [false, false, true] => true,
        [true, false, false] => row.forms[0].terms().len() == 1,
        _ => false,
    }
}
