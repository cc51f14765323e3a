//! Circuits of any size, for benchmarks and tests.

use bellman::{Circuit, ConstraintSystem, SynthesisError};
use ff::Field;

use crate::{Compiler, F, R1cs, Variable, Witness};

/// The recurrence `x_{i+2} = (x_{i+1} + x_i) · (x_{i+1} + 3)`, with its last value public.
///
/// It is a prover's worst case for its size: there is one variable to a constraint, nearly every
/// variable is in both A and B, and the values are distinct and of full width.
#[derive(Clone, Copy, Debug)]
pub struct DenseCircuit {
    constraints: usize,
}

impl DenseCircuit {
    /// Creates a circuit with this many constraints and one public input.
    pub const fn new(constraints: usize) -> Self {
        Self { constraints }
    }

    /// Creates the largest circuit with a domain of `2^log_domain`, which must be at least 2.
    pub const fn filling(log_domain: u32) -> Self {
        Self::new((1 << log_domain) - 2)
    }

    /// Computes an assignment that satisfies the circuit.
    pub fn witness(&self) -> Witness {
        let mut values = self.values();
        let inputs = values.split_off(values.len() - 1);
        Witness::new(inputs, values)
    }

    fn values(&self) -> Vec<F> {
        let mut x = [3, 5].map(|small| F::from(small).invert().expect("not zero")).to_vec();
        for i in 0..self.constraints {
            x.push((x[i + 1] + x[i]) * (x[i + 1] + F::from(3)));
        }
        x
    }
}

impl Circuit<F> for DenseCircuit {
    fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let values = self.values();
        let (last, rest) = values.split_last().expect("there are at least two values");
        let mut x = Vec::with_capacity(values.len());
        for &value in rest {
            x.push(cs.alloc(|| "x", || Ok(value))?);
        }
        x.push(cs.alloc_input(|| "result", || Ok(*last))?);

        let three = F::from(3);
        for x in x.windows(3) {
            cs.enforce(
                || "step",
                |a| a + x[1] + x[0],
                |b| b + x[1] + (three, CS::one()),
                |c| c + x[2],
            );
        }
        Ok(())
    }
}

/// A circuit in two rounds: it commits to values `x_i`, and then shows that `S = Σ x_i / (z − x_i)`. The
/// public inputs are the challenge `z` and the sum `S`.
///
/// Each value has three variables: the early `x_i`, its square and its fraction. So early and late
/// variables alternate, and each early one is in all three matrices.
#[derive(Clone, Debug)]
pub struct FractionCircuit {
    /// The early values.
    pub values: Vec<F>,
}

impl FractionCircuit {
    /// Creates a circuit with `count` early values of full width, and `2·count + 1` constraints.
    pub fn new(count: usize) -> Self {
        let value = |index| F::from(index as u64 + 3).invert().expect("not zero");
        Self { values: (0..count).map(value).collect() }
    }

    /// Records the constraints, which depend only on the number of values.
    pub fn compile(&self) -> R1cs {
        let mut compiler = Compiler::default();
        let [z, sum] = [(); 2].map(|()| (Variable::Input(compiler.input() as u32), F::ONE));
        let mut fractions = Vec::new();
        for _ in &self.values {
            let indices =
                [compiler.early(), compiler.auxiliary() as u32, compiler.auxiliary() as u32];
            let [x, square, fraction] = indices.map(|index| (Variable::Auxiliary(index), F::ONE));
            compiler.constraint([&[x], &[x], &[square]]);
            compiler.constraint([&[fraction], &[z, (x.0, -F::ONE)], &[x]]);
            fractions.push(fraction);
        }
        compiler.constraint([&fractions, &[(Variable::One, F::ONE)], &[sum]]);
        compiler.finish().expect("the circuit is within the limits")
    }

    /// Computes the assignment for `challenge`. It satisfies the circuit if the challenge is none of the
    /// values.
    pub fn witness(&self, challenge: F) -> Witness {
        let (mut aux, mut sum) = (Vec::new(), F::ZERO);
        for &x in &self.values {
            let fraction = x * (challenge - x).invert().unwrap_or(F::ZERO);
            aux.extend([x, x.square(), fraction]);
            sum += fraction;
        }
        Witness::new(vec![challenge, sum], aux)
    }
}
