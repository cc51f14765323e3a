//! The constraint system, which runs a circuit in any [`Reading`]. See docs/protocol.md#the-circuits.

use std::{
    cell::{Cell, RefCell},
    mem,
    panic::Location,
};

use ff::Field;
use sumac_protocol::F;

use super::{
    Form, Variable,
    agenda::{Agenda, SavedScopes},
    form::Wire,
};

const NO_FIRST_ROUND: &str = "terms and lookups exist only in the first of two rounds";

/// A file, a line and a column.
pub type Source = &'static Location<'static>;

/// Where in a circuit something was made: the scopes around it, and its own name.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The names of the enclosing scopes, outermost first.
    pub scopes: &'a [&'static str],
    /// The name of a rule or a hint. A product, which only defines a variable, has none.
    pub name: Option<&'static str>,
    /// The source location of the call that made the constraint or hint.
    pub at: Source,
}

/// Receives a circuit's variables and constraints, as they are made.
pub trait Sink {
    /// Receives a new variable and its value.
    fn variable(&mut self, variable: Variable, value: F);

    /// Receives a new early variable, in place of [`Self::variable`]. A proof in two rounds commits to
    /// these before the challenges are drawn.
    fn early(&mut self, variable: Variable, value: F) {
        self.variable(variable, value);
    }

    /// Receives the constraint `a · b = c`.
    fn constraint(&mut self, origin: Origin<'_>, a: &Form, b: &Form, c: &Form);

    /// Returns the value that the prover gives a hint. Only tests return anything other than `honest`.
    fn hint(&mut self, _origin: Origin<'_>, honest: F) -> F {
        honest
    }
}

/// The values of a circuit's variables. They are secret, so they do not print.
#[derive(Default)]
pub struct Assignment {
    /// The public inputs, without the constant 1.
    pub inputs: Vec<F>,
    /// The private variables.
    pub auxiliary: Vec<F>,
}

/// The first rule that a circuit's values broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it breaks the rule \"{0}\"")]
pub struct Unsatisfied(pub &'static str);

/// A call of [`super::Uint::assume`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Assumption {
    pub at: Source,
    pub width: usize,
}

/// How much [`run`] keeps of a circuit.
pub enum Reading<'s> {
    /// Compute the values and check the rules.
    Native,
    /// Compute and check, and keep every variable in a buffer of this capacity.
    Witness(usize),
    /// Make the witness, pass each variable to the sink, and ask the sink for each hint.
    Variables(&'s mut dyn Sink),
    /// Do all that [`Self::Variables`] does, and pass each constraint to the sink.
    Constraints(&'s mut dyn Sink),
}

/// The result of [`run`].
pub struct Run<T> {
    /// What the circuit's definition returned.
    pub output: T,
    /// The variables, unless the reading was native.
    pub assignment: Assignment,
    /// The number of constraints.
    pub constraints: usize,
    /// The first rule that was broken.
    pub broken: Option<Unsatisfied>,
    /// The source location of the first rule that was broken.
    pub broken_at: Option<Source>,
    /// The first assumed width that did not hold. Only the native reading checks assumptions.
    pub false_assumption: Option<Assumption>,
}

/// Runs `define` on a new constraint system. A broken rule is recorded and does not stop the run.
pub fn run<T>(reading: Reading<'_>, define: impl for<'c> FnOnce(Cs<'c>) -> T) -> Run<T> {
    let keeps = !matches!(reading, Reading::Native);
    let compiles = matches!(reading, Reading::Constraints(_));
    let (capacity, recorder) = match reading {
        Reading::Native => (0, None),
        Reading::Witness(capacity) => (capacity, None),
        Reading::Variables(sink) | Reading::Constraints(sink) => {
            let (scopes, saved_scopes, forms) = Default::default();
            (0, Some(RefCell::new(Recorder { sink, scopes, saved_scopes, forms })))
        }
    };
    let assignment = Assignment { inputs: Vec::new(), auxiliary: Vec::with_capacity(capacity) };
    let system = System {
        keeps,
        compiles,
        assignment: RefCell::new(assignment),
        constraints: Cell::new(0),
        broken: Cell::new(None),
        false_assumption: Cell::new(None),
        recorder,
        size: Cell::new(None),
        agenda: RefCell::new(None),
    };
    Run {
        output: define(Cs(&system)),
        assignment: system.assignment.take(),
        constraints: system.constraints.get(),
        broken: system.broken.get().map(|(rule, _)| rule),
        broken_at: system.broken.get().map(|(_, at)| at),
        false_assumption: system.false_assumption.get(),
    }
}

struct System<'c> {
    keeps: bool,
    compiles: bool,
    assignment: RefCell<Assignment>,
    constraints: Cell<usize>,
    broken: Cell<Option<(Unsatisfied, Source)>>,
    false_assumption: Cell<Option<Assumption>>,
    recorder: Option<RefCell<Recorder<'c>>>,
    /// The size that a circuit in two rounds picks its tables for.
    size: Cell<Option<u8>>,
    /// It is `Some` during the first of two rounds.
    agenda: RefCell<Option<Agenda>>,
}

struct Recorder<'c> {
    sink: &'c mut dyn Sink,
    scopes: Vec<&'static str>,
    saved_scopes: Vec<Vec<&'static str>>,
    forms: Vec<Form>,
}

/// A handle on the constraint system.
#[derive(Clone, Copy)]
pub struct Cs<'c>(&'c System<'c>);

impl<'c> Cs<'c> {
    /// Runs `define` under a name, by which its constraints are counted and its failures located.
    pub fn scope<T>(self, name: &'static str, define: impl FnOnce() -> T) -> T {
        self.record(|recorder| recorder.scopes.push(name));
        let output = define();
        self.record(|recorder| recorder.scopes.pop());
        output
    }

    /// Remembers the current scopes, for [`Self::within`].
    #[inline]
    pub(super) fn save_scopes(self) -> SavedScopes {
        let save = |Recorder { scopes, saved_scopes, .. }: &mut Recorder<'c>| {
            if saved_scopes.last() != Some(scopes) {
                saved_scopes.push(scopes.clone());
            }
            SavedScopes(saved_scopes.len() as u32 - 1)
        };
        self.record(save).unwrap_or_default()
    }

    /// Runs `define` in scopes that were saved earlier.
    #[inline]
    pub(super) fn within<T>(self, saved: SavedScopes, define: impl FnOnce() -> T) -> T {
        let outer = self.record(|recorder| {
            mem::replace(&mut recorder.scopes, recorder.saved_scopes[saved.0 as usize].clone())
        });
        let output = define();
        self.record(|recorder| recorder.scopes = outer.unwrap_or_default());
        output
    }

    /// Starts the first of two rounds, in a circuit of `2^size` rows. If that round `stands_alone`, its
    /// early values are kept for [`Self::early_values`], and its terms are not kept.
    pub(crate) fn begin_first_round(self, size: u8, stands_alone: bool) {
        // After the challenges, a second first round could make early variables that depend on them.
        assert!(self.0.size.replace(Some(size)).is_none(), "a circuit has only one first round");
        let early = stands_alone.then(Vec::new);
        self.0.agenda.replace(Some(Agenda { early, ..Agenda::default() }));
    }

    /// Ends a first round that stands alone, and returns its early values in order.
    pub(crate) fn early_values(self) -> Vec<F> {
        self.close_agenda().early.expect("the first round stands alone")
    }

    /// The size that the circuit picks its tables for, or `None` in a circuit of one round.
    #[inline]
    pub(crate) fn size_in_two_rounds(self) -> Option<u8> {
        self.0.size.get()
    }

    #[inline]
    pub(super) fn agenda<T>(self, action: impl FnOnce(&mut Agenda) -> T) -> T {
        action(self.0.agenda.borrow_mut().as_mut().expect(NO_FIRST_ROUND))
    }

    /// Ends the first round. Nothing can make an early variable or a term afterwards.
    pub(super) fn close_agenda(self) -> Agenda {
        self.0.agenda.take().expect(NO_FIRST_ROUND)
    }

    /// Whether this reading builds linear combinations.
    pub(crate) fn compiles(self) -> bool {
        self.0.compiles
    }

    #[track_caller]
    pub(super) fn choose(self, name: &'static str, honest: F) -> F {
        let (name, at) = (Some(name), Location::caller());
        let ask = |recorder: &mut Recorder<'c>| {
            recorder.sink.hint(Origin { scopes: &recorder.scopes, name, at }, honest)
        };
        self.record(ask).unwrap_or(honest)
    }

    pub(super) fn note_false(self, assumption: Assumption) {
        self.0.false_assumption.set(self.0.false_assumption.get().or(Some(assumption)));
    }

    /// The index that the next variable will have.
    pub(crate) fn next_variable(self) -> u32 {
        self.0.assignment.borrow().auxiliary.len() as u32
    }

    /// Notes that the caller's rule is broken, unless an earlier one is.
    #[track_caller]
    pub(super) fn note_broken(self, rule: &'static str) {
        self.0.broken.set(self.0.broken.get().or(Some((Unsatisfied(rule), Location::caller()))));
    }

    pub(super) fn add_input(self, value: F) -> Wire {
        let input = Variable::Input(self.0.assignment.borrow().inputs.len() as u32);
        self.0.assignment.borrow_mut().inputs.push(value);
        self.record(|recorder| recorder.sink.variable(input, value));
        Wire::Variable(input)
    }

    #[inline]
    pub(super) fn add_variable(self, value: F) -> Wire {
        let variable = self.allocate(value);
        self.record(|recorder| recorder.sink.variable(variable, value));
        Wire::Variable(variable)
    }

    #[inline]
    pub(super) fn add_early(self, value: F) -> Wire {
        self.agenda(|agenda| agenda.early.iter_mut().for_each(|early| early.push(value)));
        let variable = self.allocate(value);
        self.record(|recorder| recorder.sink.early(variable, value));
        Wire::Variable(variable)
    }

    #[inline]
    fn allocate(self, value: F) -> Variable {
        let variable = Variable::Auxiliary(self.next_variable());
        if self.0.keeps {
            self.0.assignment.borrow_mut().auxiliary.push(value);
        }
        variable
    }

    /// Adds a constraint that the values are known to satisfy. `forms` is called only when compiling.
    #[inline]
    #[track_caller]
    pub(crate) fn constrain(self, name: Option<&'static str>, forms: impl FnOnce() -> [Form; 3]) {
        self.0.constraints.set(self.0.constraints.get() + 1);
        if self.compiles() {
            let ([a, b, c], at) = (forms(), Location::caller());
            self.record(|recorder| {
                recorder.sink.constraint(Origin { scopes: &recorder.scopes, name, at }, &a, &b, &c);
            });
        }
    }

    #[inline]
    pub(super) fn add_form(self, form: impl FnOnce() -> Form) -> Wire {
        let mut index = 0;
        if let Some(recorder) = self.0.recorder.as_ref().filter(|_| self.compiles()) {
            let form = form();
            let forms = &mut recorder.borrow_mut().forms;
            index = forms.len() as u32;
            forms.push(form);
        }
        Wire::Form(index)
    }

    pub(super) fn form(self, index: u32) -> Form {
        let form = self.record(|recorder| recorder.forms[index as usize].clone());
        form.expect("forms are asked for only while compiling")
    }

    /// `a · b`. Most factors in a transition are bits, and the native reading, which runs under the
    /// ordering lock, does not multiply by those.
    #[inline]
    pub(super) fn multiply(self, a: F, b: F) -> F {
        if self.0.keeps {
            a * b
        } else if a == F::ZERO || b == F::ONE {
            a
        } else if b == F::ZERO || a == F::ONE {
            b
        } else {
            a * b
        }
    }

    /// Whether this reading keeps variables. Every reading does except the native one.
    pub(crate) fn keeps_variables(self) -> bool {
        self.0.keeps
    }

    #[inline]
    fn record<T>(self, action: impl FnOnce(&mut Recorder<'c>) -> T) -> Option<T> {
        self.0.recorder.as_ref().map(|recorder| action(&mut recorder.borrow_mut()))
    }
}
