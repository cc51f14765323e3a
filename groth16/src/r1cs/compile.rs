//! From constraints to an [`R1cs`], interning forms and coefficients on the way.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::mem;

use bellman::SynthesisError;
use blst::blst_fr;
use ff::Field;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::{MAX_LOG_DOMAIN, MAX_SPARE_VARIABLES, R1cs, Term};
use crate::{F, require};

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
    /// An early variable, counted among the auxiliary ones from 0, breaks the rule of
    /// [`Compiler::early`]. Its base might then depend on other bases, and `D` would not bind it.
    #[error("early variable {0} may depend on other variables, so no commitment would bind it")]
    DependentEarly(usize),
}

/// Marks an auxiliary variable until the number of inputs, and so its place in `z`, is known.
/// As the top bit, it already sorts the auxiliary variables after the inputs.
const AUXILIARY: u32 = 1 << 31;

/// Forms are looked up by their last variable, in one table for each run of this many variables.
/// A circuit works on its newest variables, so the table in use stays in the processor's cache.
const TABLE_VARIABLES: usize = 1 << 10;

/// A variable, as a [`Compiler`] takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    /// The constant 1.
    One,
    /// A public input, counted from 0.
    Input(u32),
    /// An auxiliary variable, counted from 0.
    Auxiliary(u32),
}

/// Builds an [`R1cs`] from variables and constraints, one at a time. For a bellman circuit there is
/// [`R1cs::compile`].
pub struct Compiler {
    system: R1cs,
    /// Indices into the coefficient table, by Montgomery limbs.
    known_coefficients: HashMap<[u64; 4], u32, FxBuildHasher>,
    /// Each form's hash and index, in the table of its last variable.
    known_forms: Vec<HashTable<(u32, u32)>>,
    /// The latest combination of several terms, and its form. An S-box uses one three times.
    latest: (Vec<(Variable, F)>, u32),
    /// The combination at hand, sorted and then as terms. Both are kept for their allocations.
    sorted: Vec<(u32, F)>,
    terms: Vec<Term>,
    /// The first failure.
    error: Option<CompileError>,
}

impl Default for Compiler {
    fn default() -> Self {
        let system = R1cs {
            inputs: 0,
            variables: 1,
            coefficients: Vec::new(),
            form_offsets: vec![0, 0],
            terms: Vec::new(),
            matrices: Default::default(),
            early: Vec::new(),
        };
        let mut compiler = Self {
            system,
            known_coefficients: HashMap::default(),
            known_forms: Vec::new(),
            latest: (Vec::new(), 0),
            sorted: Vec::new(),
            terms: Vec::new(),
            error: None,
        };
        compiler.intern_coefficient(F::ONE);
        compiler.intern_coefficient(-F::ONE);
        compiler
    }
}

impl Compiler {
    /// Adds a public input, and returns its index among the inputs.
    pub fn input(&mut self) -> usize {
        self.system.variables += 1;
        self.system.inputs += 1;
        self.system.inputs - 1
    }

    /// Adds an auxiliary variable, and returns its index among the auxiliary variables.
    pub fn auxiliary(&mut self) -> usize {
        self.system.variables += 1;
        self.auxiliaries() - 1
    }

    /// Adds an auxiliary variable that the first round commits to, and returns its index among the
    /// auxiliary variables. In the `a`, `b` or `c` of some constraint it must be the only private
    /// variable, apart from any that are themselves the only private variable of some `a`, `b` or `c`.
    pub fn early(&mut self) -> u32 {
        let index = self.auxiliary() as u32;
        self.system.early.push(index);
        index
    }

    /// Adds the constraint `a · b = c`. If that fails, [`finish`](Self::finish) says why.
    pub fn constraint(&mut self, row: [&[(Variable, F)]; 3]) {
        if self.error.is_none() {
            self.error = self.push_row(row).err();
        }
    }

    /// Adds the rows of the constant and the inputs, and returns the system or the first error.
    pub fn finish(mut self) -> Result<R1cs, CompileError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let inputs = (0..self.system.inputs as u32).map(Variable::Input);
        for variable in [Variable::One].into_iter().chain(inputs) {
            self.push_row([&[(variable, F::ONE)], &[], &[]])?;
        }
        let mut system = self.system;
        let most_variables = system.terms.len() + MAX_SPARE_VARIABLES;
        require(system.variables <= most_variables, CompileError::Unconstrained)?;
        for [variable, _] in &mut system.terms {
            if *variable & AUXILIARY != 0 {
                *variable = (*variable ^ AUXILIARY) + system.inputs as u32 + 1;
            }
        }
        system.terms.shrink_to_fit();
        let first_auxiliary = system.inputs + 1;
        system.early.iter_mut().for_each(|variable| *variable += first_auxiliary as u32);
        match system.first_dependent_early() {
            Some(variable) => Err(CompileError::DependentEarly(variable - first_auxiliary)),
            None => Ok(system),
        }
    }

    fn auxiliaries(&self) -> usize {
        self.system.variables - self.system.inputs - 1
    }

    fn push_row(&mut self, row: [&[(Variable, F)]; 3]) -> Result<(), CompileError> {
        require(self.system.rows() < 1 << MAX_LOG_DOMAIN, CompileError::TooLarge)?;
        require(self.system.variables <= 2 << MAX_LOG_DOMAIN, CompileError::TooLarge)?;
        let forms = [self.form_of(row[0])?, self.form_of(row[1])?, self.form_of(row[2])?];
        self.system.matrices.iter_mut().zip(forms).for_each(|(matrix, form)| matrix.push(form));
        Ok(())
    }

    fn form_of(&mut self, combination: &[(Variable, F)]) -> Result<u32, CompileError> {
        if combination == self.latest.0 {
            return Ok(self.latest.1);
        }
        self.normalise(combination)?;
        let form = self.intern_form()?;
        if combination.len() > 1 {
            combination.clone_into(&mut self.latest.0);
            self.latest.1 = form;
        }
        Ok(form)
    }

    /// Leaves a combination in `self.terms`, sorted by variable, with repeated variables merged and
    /// zero terms dropped.
    fn normalise(&mut self, combination: &[(Variable, F)]) -> Result<(), CompileError> {
        let mut sorted = mem::take(&mut self.sorted);
        sorted.clear();
        for &(variable, value) in combination {
            let variable = match variable {
                Variable::One => 0,
                Variable::Input(index) if (index as usize) < self.system.inputs => index + 1,
                Variable::Auxiliary(index) if (index as usize) < self.auxiliaries() => {
                    index | AUXILIARY
                }
                _ => return Err(CompileError::UnknownVariable(self.system.rows())),
            };
            sorted.push((variable, value));
        }
        sorted.sort_unstable_by_key(|&(variable, _)| variable);

        self.terms.clear();
        for run in sorted.chunk_by(|a, b| a.0 == b.0) {
            let sum = run[1..].iter().fold(run[0].1, |sum, term| sum + term.1);
            if sum != F::ZERO {
                let coefficient = self.intern_coefficient(sum);
                self.terms.push([run[0].0, coefficient]);
            }
        }
        self.sorted = sorted;
        Ok(())
    }

    #[inline]
    fn intern_coefficient(&mut self, value: F) -> u32 {
        let table = &mut self.system.coefficients;
        *self.known_coefficients.entry(blst_fr::from(value).l).or_insert_with(|| {
            table.push(value);
            table.len() as u32 - 1
        })
    }

    /// The index of the form that `self.terms` holds.
    fn intern_form(&mut self) -> Result<u32, CompileError> {
        let (system, terms) = (&mut self.system, &self.terms[..]);
        let Some(&[last, _]) = terms.last() else { return Ok(0) };
        let table = (last & !AUXILIARY) as usize / TABLE_VARIABLES;
        if table >= self.known_forms.len() {
            self.known_forms.resize_with(table + 1, || HashTable::with_capacity(TABLE_VARIABLES));
        }
        let table = &mut self.known_forms[table];

        let hash = FxBuildHasher.hash_one(terms.as_flattened()) as u32;
        let place = |hash: u32| FxBuildHasher.hash_one(hash);
        let same = |known: &(u32, u32)| known.0 == hash && system.form(known.1 as usize) == terms;
        if let Some(&(_, index)) = table.find(place(hash), same) {
            return Ok(index);
        }
        let index = system.forms() as u32;
        system.terms.extend_from_slice(terms);
        let end = u32::try_from(system.terms.len()).map_err(|_| CompileError::TooLarge)?;
        system.form_offsets.push(end);
        table.insert_unique(place(hash), (hash, index), |known| place(known.0));
        Ok(index)
    }
}
