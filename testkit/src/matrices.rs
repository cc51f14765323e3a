//! Checking witnesses, honest or not, against compiled constraints.

use std::collections::{BTreeMap, BTreeSet};

use ff::Field;
use sumac_circuits::{
    api::{Assignment, Form, Origin, Reading, Sink, Source, Variable, run},
    circuit::Circuit,
};
use sumac_protocol::{
    F,
    encoding::{Hash, Transcript},
    field::power_of_two,
};

/// What a broken constraint is called if it only defines a product.
const PRODUCT: &str = "a product";

/// The ways in which a hint is changed.
pub(super) const CHANGES: [fn(F) -> F; 5] =
    [|x| x + F::ONE, |x| F::ONE - x, |x| -x, |_| F::ZERO, |x| x + power_of_two(253)];

/// A circuit's compiled constraints, against which witnesses are checked.
pub struct Matrices {
    pub(super) rows: Vec<Row>,
    /// For each variable, the hint or rule that was last named before it was made.
    pub(super) variables: Vec<(Variable, &'static str)>,
    /// The early variables. A circuit of one round has none.
    pub(super) early: BTreeSet<Variable>,
    last_name: &'static str,
}

pub(super) struct Row {
    pub rule: &'static str,
    pub at: Source,
    pub forms: [Form; 3],
}

/// A dishonest answer to one hint. The rest of the witness is worked out from it.
pub struct Cheat<'a> {
    hint: &'a str,
    occurrence: usize,
    change: Box<dyn Fn(F) -> F + 'a>,
}

impl<'a> Cheat<'a> {
    /// Makes a cheat that applies `change` to one `occurrence` of `hint`, counted from 0.
    pub fn new(hint: &'a str, occurrence: usize, change: impl Fn(F) -> F + 'a) -> Self {
        Self { hint, occurrence, change: Box::new(change) }
    }
}

/// The result of checking one witness against a circuit's constraints.
pub struct Attempt {
    /// The rules that the witness breaks. A witness that breaks none can be proved.
    pub broken: BTreeSet<&'static str>,
    /// The witness's public inputs.
    pub inputs: Vec<F>,
    /// The values of the early variables, in order. A proof in two rounds has committed to them.
    pub early: Vec<F>,
}

/// The results of changing a circuit's hints, one at a time.
#[derive(Debug, Default)]
pub struct Findings {
    /// The hints that can be changed to prove another statement. Each needs a reason.
    pub free: BTreeSet<&'static str>,
    /// The rules that were alone in rejecting some change, and so are shown to be needed.
    pub needed: BTreeSet<&'static str>,
}

impl Sink for Matrices {
    fn variable(&mut self, variable: Variable, _: F) {
        self.variables.push((variable, self.last_name));
    }

    fn early(&mut self, variable: Variable, value: F) {
        self.early.insert(variable);
        self.variable(variable, value);
    }

    fn constraint(&mut self, origin: Origin<'_>, a: &Form, b: &Form, c: &Form) {
        let forms = [a, b, c].map(Form::clone);
        self.rows.push(Row { rule: origin.name.unwrap_or(PRODUCT), at: origin.at, forms });
    }

    fn hint(&mut self, origin: Origin<'_>, honest: F) -> F {
        self.last_name = origin.name.unwrap_or(PRODUCT);
        honest
    }
}

impl Matrices {
    /// Compiles a circuit's constraints, which do not depend on the circuit's data.
    pub fn compile(circuit: &impl Circuit) -> Self {
        let (rows, variables, early) = Default::default();
        let mut matrices = Self { rows, variables, early, last_name: PRODUCT };
        run(Reading::Constraints(&mut matrices), |cs| circuit.define(cs));
        matrices
    }

    /// Returns the number of the circuit's constraints.
    pub fn constraints(&self) -> usize {
        self.rows.len()
    }

    /// Returns the names of the circuit's rules.
    pub fn rules(&self) -> BTreeSet<&'static str> {
        self.rows.iter().map(|row| row.rule).filter(|&rule| rule != PRODUCT).collect()
    }

    /// Returns the forms `a`, `b` and `c` of each constraint of `rule`.
    pub fn forms_of(&self, rule: &str) -> Vec<&[Form; 3]> {
        self.rows.iter().filter(|row| row.rule == rule).map(|row| &row.forms).collect()
    }

    /// Returns a hash of the circuit's constraints, without their names, and of its early variables.
    pub fn digest(&self) -> Hash {
        let number = |variable: Variable| match variable {
            Variable::One => 0,
            Variable::Input(index) => 1 << 32 | u64::from(index),
            Variable::Auxiliary(index) => 2 << 32 | u64::from(index),
        };
        let term = |transcript: Transcript, &(variable, coefficient): &(Variable, F)| {
            transcript.number(number(variable)).element(coefficient)
        };
        let forms = self.rows.iter().flat_map(|row| &row.forms);
        let rows =
            forms.fold(Transcript::new("sumac/matrices"), |t, form| t.list(form.terms(), term));
        self.early.iter().fold(rows, |transcript, &early| transcript.number(number(early))).finish()
    }

    /// Makes the variables that are named after `hint` early or late, which the circuits' API cannot
    /// do. A test uses it to see what [`Self::check_rounds`] makes of such a circuit.
    pub fn move_to_round(&mut self, hint: &str, is_early: bool) {
        for &(variable, name) in &self.variables {
            if name == hint && is_early && matches!(variable, Variable::Auxiliary(_)) {
                self.early.insert(variable);
            } else if name == hint {
                self.early.remove(&variable);
            }
        }
    }

    /// Makes the witness for `circuit`'s data under `cheats`, and checks it against the constraints.
    ///
    /// # Panics
    ///
    /// If a cheat names no hint, or if the circuit's shape depends on its data.
    pub fn attempt(&self, circuit: &impl Circuit, cheats: &[Cheat<'_>]) -> Attempt {
        let Solution { assignment, .. } = self.solve(circuit, cheats);
        let broken = self.rows.iter().filter(|row| !row.holds(&assignment)).map(|row| row.rule);
        let early = self.early.iter().map(|&variable| value_of(variable, &assignment)).collect();
        Attempt { broken: broken.collect(), early, inputs: assignment.inputs }
    }

    /// The variables of an honest witness that can be changed alone without breaking a constraint,
    /// each by the name of the hint made last before it.
    pub fn unconstrained(&self, circuit: &impl Circuit) -> BTreeSet<&'static str> {
        let Solution { assignment, .. } = self.solve(circuit, &[]);
        let mut constrained = BTreeSet::new();
        for row in &self.rows {
            let [a, b, c] = row.forms.each_ref().map(|form| evaluate(form, &assignment));
            let mut coefficients = BTreeMap::<Variable, [F; 3]>::new();
            for (side, form) in row.forms.iter().enumerate() {
                for &(variable, coefficient) in form.terms() {
                    coefficients.entry(variable).or_default()[side] = coefficient;
                }
            }
            // Adding 7 to a variable adds 7 times its coefficient to each side.
            let breaks = |moves: [F; 3]| {
                let [da, db, dc] = moves.map(|coefficient| coefficient * F::from(7));
                (a + da) * (b + db) != c + dc
            };
            constrained.extend(coefficients.into_iter().filter(|e| breaks(e.1)).map(|e| e.0));
        }
        let free = self.variables.iter().filter(|(variable, _)| !constrained.contains(variable));
        free.map(|&(_, name)| name).collect()
    }

    /// Changes each hint in several ways, and carries each change through the rest of the witness.
    /// Of a hint that occurs more than `most` times, that many are tried, evenly spread.
    pub fn mutate(&self, circuit: &impl Circuit, most: usize) -> Findings {
        let Solution { assignment: honest, hints, .. } = self.solve(circuit, &[]);
        let mut findings = Findings::default();
        for (hint, places) in hints {
            let (count, tried) = (places.len(), places.len().min(most));
            let occurrences = (0..tried).map(|i| i * (count - 1) / (tried - 1).max(1));
            for (occurrence, change) in occurrences.flat_map(|i| CHANGES.map(|change| (i, change)))
            {
                let attempt = self.attempt(circuit, &[Cheat::new(hint, occurrence, change)]);
                match attempt.broken.len() {
                    0 if attempt.inputs != honest.inputs => _ = findings.free.insert(hint),
                    1 => findings.needed.extend(attempt.broken),
                    _ => {}
                }
            }
        }
        findings
    }

    /// Whether a witness has as many variables and constraints as were compiled.
    pub(super) fn fits(&self, Solution { assignment, constraints, .. }: &Solution) -> bool {
        let variables = assignment.inputs.len() + assignment.auxiliary.len();
        (*constraints, variables) == (self.rows.len(), self.variables.len())
    }

    fn solve(&self, circuit: &impl Circuit, cheats: &[Cheat<'_>]) -> Solution {
        let solution = Solution::of(circuit, cheats);
        assert!(self.fits(&solution), "the circuit's shape depends on its data");
        solution
    }
}

/// A witness, honest or not.
pub(super) struct Solution {
    pub assignment: Assignment,
    /// Under each hint's name, the call that made each of its occurrences.
    pub hints: BTreeMap<&'static str, Vec<Source>>,
    pub breaks_a_rule: bool,
    constraints: usize,
}

impl Solution {
    pub fn of(circuit: &impl Circuit, cheats: &[Cheat<'_>]) -> Self {
        let mut prover = Prover { cheats, hints: BTreeMap::new() };
        let run = run(Reading::Variables(&mut prover), |cs| circuit.define(cs));
        for Cheat { hint, occurrence, .. } in cheats {
            let count = prover.hints.get(hint).map_or(0, Vec::len);
            assert!(*occurrence < count, "the hint \"{hint}\" occurs {count} times");
        }
        let (breaks_a_rule, constraints) = (run.broken.is_some(), run.constraints);
        Self { assignment: run.assignment, hints: prover.hints, breaks_a_rule, constraints }
    }
}

impl Row {
    pub fn holds(&self, assignment: &Assignment) -> bool {
        let [a, b, c] = self.forms.each_ref().map(|form| evaluate(form, assignment));
        a * b == c
    }
}

fn evaluate(form: &Form, assignment: &Assignment) -> F {
    form.terms().iter().map(|&(variable, factor)| factor * value_of(variable, assignment)).sum()
}

fn value_of(variable: Variable, assignment: &Assignment) -> F {
    match variable {
        Variable::One => F::ONE,
        Variable::Input(index) => assignment.inputs[index as usize],
        Variable::Auxiliary(index) => assignment.auxiliary[index as usize],
    }
}

struct Prover<'a> {
    cheats: &'a [Cheat<'a>],
    hints: BTreeMap<&'static str, Vec<Source>>,
}

impl Sink for Prover<'_> {
    fn variable(&mut self, _: Variable, _: F) {}

    fn constraint(&mut self, _: Origin<'_>, _: &Form, _: &Form, _: &Form) {}

    fn hint(&mut self, origin: Origin<'_>, honest: F) -> F {
        let name = origin.name.unwrap_or(PRODUCT);
        let places = self.hints.entry(name).or_default();
        let cheat =
            self.cheats.iter().find(|cheat| (cheat.hint, cheat.occurrence) == (name, places.len()));
        places.push(origin.at);
        cheat.map_or(honest, |cheat| (cheat.change)(honest))
    }
}
