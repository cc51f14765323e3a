//! Compiles a circuit to its R1CS matrices. See docs/protocol.md#proofs-and-keys.

use sumac_circuits::{
    api::{self, Form, Origin, Sink},
    circuit::{Circuit, constraints},
};
use sumac_groth16::{CompileError, Compiler, R1cs, Variable};
use sumac_protocol::F;

/// Compiles a circuit to its matrices. [`R1cs::compile`] gives the same matrices for the circuit's
/// bellman form, but is slower because it allocates every linear combination again.
pub fn compile(circuit: &impl Circuit) -> Result<R1cs, CompileError> {
    let mut sink = Rows::default();
    constraints(circuit, &mut sink);
    sink.compiler.finish()
}

#[derive(Default)]
struct Rows {
    compiler: Compiler,
    /// Buffers for the current constraint, kept to reuse their allocations.
    row: [Vec<(Variable, F)>; 3],
}

impl Sink for Rows {
    fn variable(&mut self, variable: api::Variable, _: F) {
        match variable {
            api::Variable::Input(_) => self.compiler.input(),
            _ => self.compiler.auxiliary(),
        };
    }

    fn early(&mut self, _: api::Variable, _: F) {
        self.compiler.early();
    }

    fn constraint(&mut self, _: Origin<'_>, a: &Form, b: &Form, c: &Form) {
        for (terms, form) in self.row.iter_mut().zip([a, b, c]) {
            terms.clear();
            terms.extend(form.terms().iter().map(|&(variable, value)| match variable {
                api::Variable::One => (Variable::One, value),
                api::Variable::Input(index) => (Variable::Input(index), value),
                api::Variable::Auxiliary(index) => (Variable::Auxiliary(index), value),
            }));
        }
        let [a, b, c] = &self.row;
        self.compiler.constraint([a, b, c]);
    }
}
