//! From a bellman circuit to an [`R1cs`].

use bellman::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError};

use super::{CompileError, Compiler, R1cs, Variable};
use crate::F;

impl R1cs {
    /// Records a circuit's constraints. No value is asked for, so it needs no witness.
    pub fn compile(circuit: impl Circuit<F>) -> Result<Self, CompileError> {
        let mut compiler = Compiler::default();
        circuit.synthesize(&mut compiler)?;
        compiler.finish()
    }
}

impl ConstraintSystem<F> for Compiler {
    type Root = Self;

    fn alloc<V, A, AR>(&mut self, _: A, _: V) -> Result<bellman::Variable, SynthesisError> {
        Ok(bellman::Variable::new_unchecked(Index::Aux(self.auxiliary())))
    }

    fn alloc_input<V, A, AR>(&mut self, _: A, _: V) -> Result<bellman::Variable, SynthesisError> {
        Ok(bellman::Variable::new_unchecked(Index::Input(self.input() + 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
        LB: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
        LC: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
    {
        let zero = LinearCombination::zero;
        let [a, b, c] = [a(zero()), b(zero()), c(zero())].map(terms);
        self.constraint([&a, &b, &c]);
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}

fn terms(combination: LinearCombination<F>) -> Vec<(Variable, F)> {
    // No system has `u32::MAX` variables, so an index that does not fit stays unknown.
    let narrow = |index: usize| u32::try_from(index).unwrap_or(u32::MAX);
    let term = |&(variable, value): &(bellman::Variable, F)| match variable.get_unchecked() {
        Index::Input(0) => (Variable::One, value),
        Index::Input(index) => (Variable::Input(narrow(index - 1)), value),
        Index::Aux(index) => (Variable::Auxiliary(narrow(index)), value),
    };
    combination.as_ref().iter().map(term).collect()
}
