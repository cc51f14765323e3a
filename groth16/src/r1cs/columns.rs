//! Whether a variable's column of the matrices is a combination of other columns.
//!
//! A variable's base in a key is linear in its column. A column is independent of all the others just
//! when the vectors `Az`, `Bz` and `Cz` determine the variable. The inputs are determined by their own
//! rows. Any other variable is, if some form has it and otherwise only determined variables.

use std::collections::BTreeMap;

use ff::Field;

use super::R1cs;
use crate::F;

/// A form's coefficients, by variable, without the variables that are known to be determined.
type Row = BTreeMap<u32, F>;

impl R1cs {
    /// A private variable, counted among the auxiliary ones from 0, whose column is not zero and is a
    /// combination of other columns. A circuit has one if, say, it uses two hints only as their sum.
    pub fn dependent_variable(&self) -> Option<usize> {
        let (determined, forms) = self.peel();
        let row = |&form: &usize| -> Row {
            let open = self.form(form).iter().filter(|term| !determined[term[0] as usize]);
            open.map(|&[variable, at]| (variable, self.coefficients[at as usize])).collect()
        };
        let mut pivots = BTreeMap::new();
        forms.iter().for_each(|form| eliminate(row(form), &mut pivots));
        let mut open = forms.iter().flat_map(|form| row(form).into_keys());
        let dependent = open.find(|variable| !pivots.contains_key(variable))?;
        Some(dependent as usize - self.inputs - 1)
    }

    /// The first early variable that [`Self::peel`] does not show to be determined. This takes time in
    /// proportion to the system's size, so it is safe on a file from a stranger.
    pub(super) fn first_dependent_early(&self) -> Option<usize> {
        if self.early.is_empty() {
            return None;
        }
        let (determined, _) = self.peel();
        self.early.iter().map(|&variable| variable as usize).find(|&variable| !determined[variable])
    }

    /// Finds, in two passes, each variable that stands alone in a form, and each that shares a form only
    /// with those. Returns which variables are determined, and the forms that may have others.
    fn peel(&self) -> (Vec<bool>, Vec<usize>) {
        let mut used = vec![false; self.forms()];
        self.matrices.iter().flatten().for_each(|&form| used[form as usize] = true);
        let mut forms: Vec<_> = (0..self.forms()).filter(|&form| used[form]).collect();

        let mut determined = vec![false; self.variables];
        determined[..=self.inputs].fill(true);
        for _ in 0..2 {
            forms.retain(|&form| {
                let variables = self.form(form).iter().map(|term| term[0] as usize);
                let mut open = variables.filter(|&variable| !determined[variable]);
                let (first, second) = (open.next(), open.next());
                if let (Some(variable), None) = (first, second) {
                    determined[variable] = true;
                }
                second.is_some()
            });
        }
        (determined, forms)
    }
}

/// One step of Gaussian elimination. Each of `pivots` is filed under its last variable, whose
/// coefficient is 1. This reduces `row` by them, and files what is left of it.
fn eliminate(mut row: Row, pivots: &mut BTreeMap<u32, Row>) {
    while let Some((&last, &factor)) = row.last_key_value() {
        let Some(pivot) = pivots.get(&last) else {
            let inverse = factor.invert().expect("a row has no coefficient of zero");
            row.values_mut().for_each(|coefficient| *coefficient *= inverse);
            pivots.insert(last, row);
            return;
        };
        for (&variable, coefficient) in pivot {
            *row.entry(variable).or_insert(F::ZERO) -= factor * coefficient;
        }
        row.retain(|_, coefficient| *coefficient != F::ZERO);
    }
}
