//! The second round of a circuit: the challenges, a fraction for each term, and the two sums.
//!
//! No other code sees the challenges. It reads only [early](super::terms::Early) values, and makes no
//! early variable. See docs/protocol-2.md#terms.

use std::collections::BTreeMap;

use ff::Field;
use sumac_protocol::{F, field::invert_or_zero, memory::epoch_sum::terms::Challenges};

use super::{
    Cs, Form, Num, Variable,
    agenda::{Agenda, Fraction, Saved, Sum},
    form::Wire,
};

/// A sum is added up in one step for each `2^ROWS_PER_STEP_LOG` rows of the circuit. A single row for the
/// whole sum would keep one thread of a GPU busy while the others wait.
const ROWS_PER_STEP_LOG: u8 = 12;

impl Cs<'_> {
    /// Ends the first round, and publishes `a`, `z` and the circuit's share of the epoch's sum, which it
    /// returns. `size` is that of the circuit.
    pub(crate) fn second_round(self, size: u8, challenges: Challenges) -> F {
        let Agenda { epoch, lookups, .. } = self.close_agenda();
        let input = |value| Num { cs: self, value, wire: self.add_input(value) };
        let (a, z) = (input(challenges.a.0), input(challenges.z.0));
        let mut folder = Folder { z, powers: vec![a], starts: BTreeMap::new() };
        let steps = 1 << size.saturating_sub(ROWS_PER_STEP_LOG).min(20);

        // The counts of a table's rows are free field elements, so lookups have a sum of their own. In
        // the epoch's sum, one circuit's table could cancel another circuit's terms.
        if !lookups.fractions.is_empty() {
            self.enforce("every lookup is in its table", 0, 0, folder.add_up(&lookups, steps));
        }
        let share = folder.add_up(&epoch, steps);
        self.publish("the sum is the public one", share);
        share.value()
    }
}

/// Turns tuples into denominators.
struct Folder<'c> {
    z: Num<'c>,
    /// `a, a², a³, …`, as far as they have been needed.
    powers: Vec<Num<'c>>,
    /// `z − a·kind` for each kind so far.
    starts: BTreeMap<u64, Num<'c>>,
}

impl<'c> Folder<'c> {
    /// Constrains a fraction for each term of `sum`, and returns their total.
    fn add_up(&mut self, Sum { fractions, fields }: &Sum, steps: usize) -> Num<'c> {
        let cs = self.z.cs;
        let fold = |Fraction { kind, tuple, scopes, .. }: &Fraction| {
            cs.within(*scopes, || self.denominator(*kind, &fields[tuple.clone()]))
        };
        let denominators: Vec<_> = fractions.iter().map(fold).collect();
        let mut values = quotients(fractions, &denominators);

        // The denominator is fixed before `z` is drawn, so it is 0 only with negligible probability.
        // It goes in B: a limb is small and so is cheap in G2, which its inverse is not.
        let first = cs.next_variable();
        for ((fraction, denominator), value) in fractions.iter().zip(denominators).zip(&mut values)
        {
            cs.within(fraction.scopes, || {
                let (quotient, weight) =
                    (cs.hint("a fraction", *value), cs.restore(fraction.weight));
                let rule = "a fraction is its weight over its denominator";
                cs.enforce(rule, quotient, denominator, weight);
                *value = quotient.value;
            });
        }
        total(cs, first, &values, steps)
    }

    /// `z − x₁ − a·kind − a²·x₂ − … − aⁿ·xₙ`. One constraint for each variable after `x₁`.
    fn denominator(&mut self, kind: u64, tuple: &[Saved]) -> Num<'c> {
        let (cs, a) = (self.z.cs, self.powers[0]);
        while self.powers.len() < tuple.len() {
            self.powers.push(self.powers[self.powers.len() - 1] * a);
        }
        let mut folded = cs.restore(tuple[0]);
        for (index, &field) in tuple.iter().enumerate().skip(1) {
            let (field, power) = (cs.restore(field), self.powers[index]);
            // The last product takes in the others, which leaves one private variable for B.
            if index + 1 == tuple.len() && !matches!(field.wire, Wire::Constant) {
                folded = field.mul_add(power, folded);
            } else {
                folded += field * power;
            }
        }
        *self.starts.entry(kind).or_insert_with(|| self.z - a * kind) - folded
    }
}

/// Each weight over its denominator, with one inversion for all. A denominator of 0 gives 0.
fn quotients(fractions: &[Fraction], denominators: &[Num<'_>]) -> Vec<F> {
    let is_needed = |&index: &usize| {
        fractions[index].weight.value != F::ZERO && denominators[index].value != F::ZERO
    };
    let needed: Vec<_> = (0..fractions.len()).filter(is_needed).collect();
    let (mut quotients, mut product) = (vec![F::ZERO; fractions.len()], F::ONE);
    for &index in &needed {
        quotients[index] = product * fractions[index].weight.value;
        product *= denominators[index].value;
    }
    let mut inverse = invert_or_zero(product);
    for &index in needed.iter().rev() {
        quotients[index] *= inverse;
        inverse *= denominators[index].value;
    }
    quotients
}

/// Adds up the consecutive variables from `first` on, which have these `values`, in `steps` constraints.
fn total<'c>(cs: Cs<'c>, first: u32, values: &[F], steps: usize) -> Num<'c> {
    let length = values.len().div_ceil(steps);
    (0..steps).fold(cs.constant(0), |before, step| {
        let [start, end] = [step, step + 1].map(|step| (step * length).min(values.len()));
        let after = cs.variable(before.value + values[start..end].iter().sum::<F>());
        cs.constrain(None, || {
            let term = |index| (Variable::Auxiliary(first + index as u32), F::ONE);
            let mut form = Form::from_sorted((start..end).map(term).collect());
            form.add_scaled(&F::ONE, &(before - after).form());
            [Form::default(), Form::default(), form]
        });
        after
    })
}
