//! From a bellman circuit to an [`R1cs`], interning forms and coefficients on the way.

use std::collections::HashMap;
use std::hash::BuildHasher;

use bellman::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blst::blst_fr;
use ff::Field;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::{MAX_LOG_DOMAIN, MAX_SPARE_VARIABLES, R1cs, Term};
use crate::F;

/// Why a circuit could not be compiled.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// The circuit's own `synthesize` failed.
    #[error("the circuit could not be synthesised: {0}")]
    Synthesis(#[from] SynthesisError),
    /// The circuit has too many rows, variables or terms.
    #[error("the circuit is too large: the limit is 2^{MAX_LOG_DOMAIN} rows")]
    TooLarge,
    /// The circuit allocates far more variables than its constraints could mention.
    #[error("the circuit leaves over {MAX_SPARE_VARIABLES} variables unconstrained")]
    Unconstrained,
    /// A constraint uses a variable that had not been allocated.
    #[error("constraint {0} uses a variable that was not allocated")]
    UnknownVariable(usize),
}

/// Marks an auxiliary variable until the number of inputs, and so its place in `z`, is known.
/// As the top bit, it already sorts the auxiliary variables after the inputs.
const AUXILIARY: u32 = 1 << 31;

impl R1cs {
    /// Records a circuit's constraints. No value is asked for, so it needs no witness.
    pub fn compile(circuit: impl Circuit<F>) -> Result<Self, CompileError> {
        let mut compiler = Compiler::new();
        circuit.synthesize(&mut compiler)?;
        compiler.finish()
    }
}

struct Compiler {
    system: R1cs,
    /// Indices into the coefficient table, by Montgomery limbs.
    known_coefficients: HashMap<[u64; 4], u32, FxBuildHasher>,
    /// Each form's hash and index.
    known_forms: HashTable<(u64, u32)>,
    /// The first failure. `enforce` cannot return one.
    error: Option<CompileError>,
}

impl Compiler {
    fn new() -> Self {
        let system = R1cs {
            inputs: 0,
            variables: 1,
            coefficients: Vec::new(),
            form_offsets: vec![0, 0],
            terms: Vec::new(),
            matrices: Default::default(),
        };
        let mut compiler = Self {
            system,
            known_coefficients: HashMap::default(),
            known_forms: HashTable::new(),
            error: None,
        };
        compiler.intern_coefficient(F::ONE);
        compiler.intern_coefficient(-F::ONE);
        compiler
    }

    fn auxiliaries(&self) -> usize {
        self.system.variables - self.system.inputs - 1
    }

    fn intern_coefficient(&mut self, value: F) -> u32 {
        let table = &mut self.system.coefficients;
        *self.known_coefficients.entry(blst_fr::from(value).l).or_insert_with(|| {
            table.push(value);
            table.len() as u32 - 1
        })
    }

    /// Sorts a combination by variable, merges repeated variables and drops zero terms.
    fn normalise(&mut self, combination: &[(Variable, F)]) -> Result<Vec<Term>, CompileError> {
        let mut sorted = Vec::with_capacity(combination.len());
        for (variable, value) in combination {
            let variable = match variable.get_unchecked() {
                Index::Input(index) if index <= self.system.inputs => index as u32,
                Index::Aux(index) if index < self.auxiliaries() => index as u32 | AUXILIARY,
                _ => return Err(CompileError::UnknownVariable(self.system.rows())),
            };
            sorted.push((variable, value));
        }
        sorted.sort_by_key(|&(variable, _)| variable);

        let mut terms = Vec::with_capacity(sorted.len());
        for run in sorted.chunk_by(|a, b| a.0 == b.0) {
            let sum = run[1..].iter().fold(*run[0].1, |sum, term| sum + term.1);
            if blst_fr::from(sum).l != [0; 4] {
                terms.push([run[0].0, self.intern_coefficient(sum)]);
            }
        }
        Ok(terms)
    }

    fn intern_form(&mut self, terms: &[Term]) -> Result<u32, CompileError> {
        if terms.is_empty() {
            return Ok(0);
        }
        let system = &mut self.system;
        let hash = FxBuildHasher.hash_one(terms.as_flattened());
        let same = |known: &(u64, u32)| known.0 == hash && system.form(known.1 as usize) == terms;
        if let Some(&(_, index)) = self.known_forms.find(hash, same) {
            return Ok(index);
        }
        let index = system.forms() as u32;
        system.terms.extend_from_slice(terms);
        let end = u32::try_from(system.terms.len()).map_err(|_| CompileError::TooLarge)?;
        system.form_offsets.push(end);
        self.known_forms.insert_unique(hash, (hash, index), |known| known.0);
        Ok(index)
    }

    fn push_row(&mut self, row: [&[(Variable, F)]; 3]) -> Result<(), CompileError> {
        if self.system.rows() == 1 << MAX_LOG_DOMAIN || self.system.variables > 2 << MAX_LOG_DOMAIN
        {
            return Err(CompileError::TooLarge);
        }
        let mut forms = [0; 3];
        for (form, combination) in forms.iter_mut().zip(row) {
            let terms = self.normalise(combination)?;
            *form = self.intern_form(&terms)?;
        }
        self.system.matrices.iter_mut().zip(forms).for_each(|(matrix, form)| matrix.push(form));
        Ok(())
    }

    fn finish(mut self) -> Result<R1cs, CompileError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        for input in 0..=self.system.inputs {
            let variable = Variable::new_unchecked(Index::Input(input));
            self.push_row([&[(variable, F::ONE)], &[], &[]])?;
        }
        let mut system = self.system;
        if system.variables > system.terms.len() + MAX_SPARE_VARIABLES {
            return Err(CompileError::Unconstrained);
        }
        for [variable, _] in &mut system.terms {
            if *variable & AUXILIARY != 0 {
                *variable = (*variable ^ AUXILIARY) + system.inputs as u32 + 1;
            }
        }
        system.terms.shrink_to_fit();
        Ok(system)
    }
}

impl ConstraintSystem<F> for Compiler {
    type Root = Self;

    fn alloc<V, A, AR>(&mut self, _: A, _: V) -> Result<Variable, SynthesisError> {
        let index = self.auxiliaries();
        self.system.variables += 1;
        Ok(Variable::new_unchecked(Index::Aux(index)))
    }

    fn alloc_input<V, A, AR>(&mut self, _: A, _: V) -> Result<Variable, SynthesisError> {
        self.system.variables += 1;
        self.system.inputs += 1;
        Ok(Variable::new_unchecked(Index::Input(self.system.inputs)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
        LB: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
        LC: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
    {
        if self.error.is_none() {
            let zero = LinearCombination::zero;
            let row = [a(zero()), b(zero()), c(zero())];
            self.error = self.push_row(row.each_ref().map(AsRef::as_ref)).err();
        }
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
