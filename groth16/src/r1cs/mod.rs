//! A rank-1 constraint system as sparse matrices that share their rows.

mod columns;
mod compile;
mod synthesis;

use std::fmt;

use ff::Field;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::{F, Witness, require};

pub use compile::{CompileError, Compiler, Variable};

/// A system has at most `2^MAX_LOG_DOMAIN` rows, and at most twice as many variables.
pub const MAX_LOG_DOMAIN: u32 = 27;

/// A system has at most this many more variables than terms. A variable that no term mentions
/// takes no room in a key file, so without a limit a tiny file could ask a card for gigabytes.
pub(crate) const MAX_SPARE_VARIABLES: usize = 1 << 16;

/// One term of a linear form: `[variable, index into the coefficient table]`.
pub type Term = [u32; 2];

/// The constraints `⟨A_j, z⟩ · ⟨B_j, z⟩ = ⟨C_j, z⟩` on `z = (1, inputs, auxiliary values)`.
///
/// Hash circuits use one long linear combination several times, and few distinct coefficients. So
/// each distinct combination, a *form*, is stored and evaluated once; its terms point into a table
/// of coefficients; and a matrix is one form index per row.
///
/// After the circuit's own constraints comes one row `z_i · 0 = 0` for the constant and for each
/// input. These make the inputs' polynomials linearly independent, which soundness needs.
///
/// Some auxiliary variables may be *early*: a proof then has two rounds, and the first commits to
/// their values. See docs/protocol-2.md#groth16-in-two-rounds.
///
/// Invariants:
/// - the early variables are auxiliary and strictly increase, and each has a column that is
///   independent of all other columns;
/// - form 0 is empty, and no other is;
/// - coefficients 0 and 1 are `1` and `−1`, and none is zero;
/// - within a form the variables strictly increase;
/// - every index is in range, and each matrix has [`rows`](Self::rows) entries.
#[derive(Clone, PartialEq, Eq)]
pub struct R1cs {
    pub(crate) inputs: usize,
    pub(crate) variables: usize,
    pub(crate) coefficients: Vec<F>,
    /// Form `f` is `terms[form_offsets[f]..form_offsets[f + 1]]`.
    pub(crate) form_offsets: Vec<u32>,
    pub(crate) terms: Vec<Term>,
    pub(crate) matrices: [Vec<u32>; 3],
    pub(crate) early: Vec<u32>,
}

/// Why a witness does not satisfy a system.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsatisfied {
    /// The witness is for a circuit of another size.
    #[error(
        "the witness has {} inputs and {} variables, but the circuit has {} and {}",
        found.0, found.1, expected.0, expected.1
    )]
    Shape {
        /// The circuit's numbers of inputs and of variables.
        expected: (usize, usize),
        /// The witness's numbers of inputs and of variables.
        found: (usize, usize),
    },
    /// The first round's values are for a circuit with another number of early variables.
    #[error("there are {found} early values, but the circuit has {expected} early variables")]
    EarlyCount {
        /// The circuit's number of early variables.
        expected: usize,
        /// The number of values.
        found: usize,
    },
    /// The first constraint that fails, counted from 0 in the order the circuit enforces them.
    #[error("constraint {0} is not satisfied")]
    Row(usize),
}

impl R1cs {
    /// The number of constraints that the circuit enforces.
    pub fn constraints(&self) -> usize {
        self.rows() - self.inputs - 1
    }

    /// The number of public inputs, without the constant 1.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The length of `z`: the constant 1, the inputs and the auxiliary variables.
    pub fn variables(&self) -> usize {
        self.variables
    }

    /// The early variables, as increasing indices into `z`. Plain Groth16 has none.
    pub fn early(&self) -> &[u32] {
        &self.early
    }

    /// The values that `witness` gives the early variables. Fails if it is for another circuit's shape.
    pub fn early_values(&self, witness: &Witness) -> Result<Vec<F>, Unsatisfied> {
        self.check_shape(witness)?;
        Ok(self.early.iter().map(|&variable| witness.assignment()[variable as usize]).collect())
    }

    /// The height of the matrices: `constraints + inputs + 1`.
    pub fn rows(&self) -> usize {
        self.matrices[0].len()
    }

    /// The base-2 logarithm of the evaluation domain, the least power of two that holds the rows.
    pub fn log_domain(&self) -> u32 {
        self.rows().next_power_of_two().ilog2()
    }

    /// The distinct coefficients. The first two are `1` and `−1`.
    pub fn coefficients(&self) -> &[F] {
        &self.coefficients
    }

    /// The terms of all forms, end to end.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The matrices A, B and C, each as the form of every row. The rest of the domain is zero.
    pub fn matrices(&self) -> [&[u32]; 3] {
        self.matrices.each_ref().map(Vec::as_slice)
    }

    /// The number of distinct forms.
    pub fn forms(&self) -> usize {
        self.form_offsets.len() - 1
    }

    /// The terms of one form. Panics unless `index < self.forms()`.
    pub fn form(&self, index: usize) -> &[Term] {
        &self.terms[self.form_offsets[index] as usize..self.form_offsets[index + 1] as usize]
    }

    /// The SHA-256 of the system. It depends on the rows, their order and the early variables, and not
    /// on how a circuit spells a linear combination: terms are sorted and merged first.
    pub fn digest(&self) -> [u8; 32] {
        let mut hash = Sha256::new_with_prefix(b"sumac r1cs 1");
        let sizes =
            [self.inputs, self.variables, self.rows(), self.forms(), self.coefficients.len()];
        sizes.iter().for_each(|&size| hash.update((size as u64).to_le_bytes()));
        self.coefficients.iter().for_each(|value| hash.update(value.to_bytes_le()));
        let [a, b, c] = self.matrices();
        // The sizes and offsets fix the length of every list but the last, so that one needs no count.
        for words in [&self.form_offsets, self.terms.as_flattened(), a, b, c, &self.early] {
            for chunk in words.chunks(1 << 12) {
                hash.update(
                    chunk.iter().map(|w| w.to_le_bytes()).collect::<Vec<_>>().as_flattened(),
                );
            }
        }
        hash.finalize().into()
    }

    /// Checks every constraint, and names the first that fails.
    pub fn check(&self, witness: &Witness) -> Result<(), Unsatisfied> {
        self.check_shape(witness)?;
        let values = self.evaluate_forms(witness.assignment());
        let failed = (0..self.constraints()).into_par_iter().find_first(|&row| {
            let [a, b, c] = self.matrices().map(|matrix| values[matrix[row] as usize]);
            a * b != c
        });
        failed.map_or(Ok(()), |row| Err(Unsatisfied::Row(row)))
    }

    pub(crate) fn check_shape(&self, witness: &Witness) -> Result<(), Unsatisfied> {
        let expected = (self.inputs, self.variables);
        let found = (witness.inputs().len(), witness.assignment().len());
        require(expected == found, Unsatisfied::Shape { expected, found })
    }

    /// `Az`, `Bz` and `Cz`, each padded with zeros to the domain.
    pub(crate) fn products(&self, z: &[F]) -> [Vec<F>; 3] {
        let values = self.evaluate_forms(z);
        self.matrices().map(|matrix| {
            (0..1usize << self.log_domain())
                .into_par_iter()
                .map(|row| matrix.get(row).map_or(F::ZERO, |&form| values[form as usize]))
                .collect()
        })
    }

    fn evaluate_forms(&self, z: &[F]) -> Vec<F> {
        let evaluate = |index| {
            let mut sum = F::ZERO;
            for &[variable, coefficient] in self.form(index) {
                let value = &z[variable as usize];
                match coefficient {
                    0 => sum += value,
                    1 => sum -= value,
                    _ => sum += &(value * self.coefficients[coefficient as usize]),
                }
            }
            sum
        };
        (0..self.forms()).into_par_iter().with_min_len(256).map(evaluate).collect()
    }

    /// Checks the invariants of a system that came from a file, and names the one that fails.
    pub(crate) fn validate(&self) -> Result<(), &'static str> {
        require(self.inputs < self.variables.min(self.rows()), "there are too many inputs")?;
        require(
            self.coefficients.starts_with(&[F::ONE, -F::ONE])
                && !self.coefficients.contains(&F::ZERO),
            "the coefficient table is invalid",
        )?;
        require(
            self.form_offsets.starts_with(&[0, 0])
                && self.form_offsets[1..].is_sorted_by(|a, b| a < b)
                && self.form_offsets[self.forms()] as usize == self.terms.len(),
            "the forms do not partition the terms",
        )?;
        let in_range = |&[variable, coefficient]: &Term| {
            (variable as usize) < self.variables && (coefficient as usize) < self.coefficients.len()
        };
        let valid =
            |form: &[Term]| form.is_sorted_by(|a, b| a[0] < b[0]) && form.iter().all(in_range);
        require(
            (0..self.forms()).into_par_iter().all(|index| valid(self.form(index))),
            "a term is out of order or out of range",
        )?;
        require(
            self.matrices.iter().flatten().all(|&form| (form as usize) < self.forms()),
            "a row names a form that does not exist",
        )?;
        let binds = |input: usize| {
            let [a, b, c] = self.matrices().map(|matrix| matrix[self.constraints() + input]);
            self.form(a as usize) == [[input as u32, 0]] && b == 0 && c == 0
        };
        require((0..=self.inputs).all(binds), "an input has no row of its own")?;
        let auxiliary = self.inputs + 1..self.variables;
        require(
            self.early.is_sorted_by(|a, b| a < b)
                && self.early.iter().all(|&variable| auxiliary.contains(&(variable as usize))),
            "the early variables are out of order or out of range",
        )?;
        require(self.first_dependent_early().is_none(), "an early variable may depend on others")
    }
}

impl fmt::Debug for R1cs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("R1cs")
            .field("constraints", &self.constraints())
            .field("inputs", &self.inputs)
            .field("variables", &self.variables)
            .finish_non_exhaustive()
    }
}
