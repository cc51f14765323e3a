//! Checks that need no insight into a circuit: its size, its hash, and what its hints can move.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
};

use sumac_circuits::{
    api::{Assumption, Cs, Source},
    circuit::{Circuit, FirstRound},
    execute::Call,
    request::SummedBatch,
    sizes::{Blank, Scheme},
    slot::Record,
};
use sumac_framework::app::{AnyApp, App};
use sumac_protocol::{
    F,
    field::power_of_two,
    keys::{Protocol, Role},
    memory::epoch_sum::hiding::Masks,
    service::Mode,
};

use crate::{
    Cheat, Costs, Fault, Finding, Findings, Matrices, Rehearsal,
    matrices::{CHANGES, Solution},
};

/// Returns a table of an app's constraints by part. Each scope that its `step` opens is a part.
pub fn costs(app: &dyn AnyApp) -> String {
    format!("{}: {}", app.name(), Costs::of(app))
}

/// Returns a line for each of an app's circuits: the app's name and version, the role, the constraints
/// at a capacity of two, and their hash. Keys are of no use once a circuit changes, so a test should
/// compare these lines with a file, and a change to that file needs a new version.
pub fn pins(app: &dyn AnyApp) -> String {
    [Role::Request, Role::Audit, Role::Combine]
        .map(|role| pin(app, Mode::Private.into(), role))
        .concat()
}

/// Returns the lines of [`pins`] for the two circuits that differ in a published service.
pub fn published_pins(app: &dyn AnyApp) -> String {
    [Role::Audit, Role::Combine].map(|role| pin(app, Mode::Published.into(), role)).concat()
}

/// Returns the lines of [`pins`] for protocol 2's circuits: first at the size 14, and then at 16, from
/// which on a signature looks up the generator's multiples.
pub fn sum_pins(app: &dyn AnyApp) -> String {
    let at =
        |size| Protocol::EpochSum.roles().map(|role| pin(app, Scheme::EpochSum { size }, role));
    [at(14), at(16)].concat().concat()
}

fn pin(app: &dyn AnyApp, scheme: Scheme, role: Role) -> String {
    let matrices = Matrices::compile(&Blank { app, scheme, role, capacity: 2 });
    let (name, version, count) = (app.name(), app.version(), matrices.constraints());
    format!("{name} {version} {role} {count} {}\n", matrices.digest())
}

/// What a prover can change in one witness of a circuit.
pub struct Examined {
    /// The result of changing the hints, from [`Matrices::mutate`].
    pub findings: Findings,
    /// The variables that can be changed alone, from [`Matrices::unconstrained`].
    pub unconstrained: BTreeSet<&'static str>,
}

/// Changes every variable of `circuit`'s witness, and up to six occurrences of each hint.
///
/// # Panics
///
/// If the honest witness breaks a rule.
#[track_caller]
pub fn examine(circuit: &impl Circuit) -> Examined {
    let matrices = Matrices::compile(circuit);
    assert_eq!(matrices.attempt(circuit, &[]).broken, [].into(), "an honest witness breaks these");
    let (findings, unconstrained) = (matrices.mutate(circuit, 6), matrices.unconstrained(circuit));
    Examined { findings, unconstrained }
}

/// Whether a line is an app's, and not that of the slot, a gadget or the API.
fn in_app(at: Source) -> bool {
    let root = file!().trim_end_matches("testkit/src/mechanical.rs");
    let is_ours =
        |file: &str| ["circuits/src/", "testkit/src/"].iter().any(|own| file.starts_with(own));
    !at.file().strip_prefix(root).is_some_and(is_ours)
}

/// Checks `circuit`'s honest witness against `matrices`, which were compiled from padding.
/// `app` is blamed for a difference that comes before any line of its own.
pub(super) fn satisfies(
    matrices: &Matrices,
    circuit: &impl Circuit,
    app: Source,
    broken: fn(&'static str) -> Fault,
) -> Result<(), Finding> {
    let (honest, rows) = (Solution::of(circuit, &[]), &matrices.rows);
    let fits = matrices.fits(&honest);
    let failed = rows.iter().find(|row| fits && !row.holds(&honest.assignment));
    if fits && failed.is_none() {
        return Ok(());
    }
    let own = Matrices::compile(circuit).rows;
    let same = iter::zip(rows, &own).take_while(|(a, b)| a.forms == b.forms).count();
    Err(match failed {
        Some(row) if same == rows.len() => broken(row.rule).at(row.at),
        _ => {
            let so_far = own.iter().take(same + 1).map(|row| row.at);
            Fault::DependsOnValue.at(so_far.rev().find(|at| in_app(at)).unwrap_or(app))
        }
    })
}

/// A batch whose accesses get what is really stored under their keys, as the audit makes them. A hint
/// that picks a key would otherwise seem free, by bringing one key's record along to another.
pub(super) struct Audited<'a> {
    /// The batch. As a [`Circuit`] it is protocol 1's, and as a [`FirstRound`] protocol 2's.
    pub summed: SummedBatch<'a>,
    /// The records before each slot.
    pub stores: Vec<BTreeMap<F, Record>>,
}

impl Circuit for Audited<'_> {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        self.summed.batch.define_reading(cs, &|slot, key, _| self.read(slot, key));
    }
}

impl FirstRound for Audited<'_> {
    type Output = ();

    fn size(&self) -> u8 {
        self.summed.size()
    }

    fn masks(&self) -> Masks {
        self.summed.masks
    }

    fn define(&self, cs: Cs<'_>) {
        self.summed.define_reading(cs, &|slot, key, _| self.read(slot, key));
    }
}

impl Audited<'_> {
    fn read(&self, slot: usize, key: Option<F>) -> Option<Record> {
        self.stores[slot].get(&key?).cloned()
    }
}

/// Changes each of the app's own hints in several ways. None may lead to another statement and
/// break no rule, unless it is `allowed` to.
pub(super) fn hints_are_bound(circuit: &impl Circuit, allowed: &[&str]) -> Result<(), Finding> {
    let honest = Solution::of(circuit, &[]);
    for (&hint, places) in honest.hints.iter().filter(|(hint, _)| !allowed.contains(hint)) {
        for (occurrence, &at) in places.iter().enumerate().filter(|(_, at)| in_app(at)) {
            let passes = |change| {
                let cheat = Solution::of(circuit, &[Cheat::new(hint, occurrence, change)]);
                !cheat.breaks_a_rule && cheat.assignment.inputs != honest.assignment.inputs
            };
            if CHANGES.into_iter().any(passes) {
                return Err(Fault::FreeHint(hint).at(at));
            }
        }
    }
    Ok(())
}

/// Runs `call` with each field in turn set to numbers of many widths, as its signer could have
/// signed it. Whatever is still admitted has to keep to the widths that the app assumes.
pub(super) fn fields_are_checked<A: App>(
    service: &Rehearsal<A>,
    call: &Call,
) -> Result<(), Finding> {
    let (one, signer) = (F::from(1), service.execute(call).signer);
    let values = (8..=248).step_by(8).map(|bits| power_of_two(bits) - one).chain([-one]);
    for (value, field) in values.flat_map(|v| (0..A::SHAPE.operation_fields).map(move |i| (v, i))) {
        let mut altered = call.clone();
        altered.message.operation[field] = value;
        let execution = service.execute(&altered);
        let admitted = execution.flaw.is_none() && execution.signer == signer;
        if let Some(Assumption { at, width }) = execution.false_assumption.filter(|_| admitted) {
            return Err(Fault::UncheckedField { field, width }.at(at));
        }
    }
    Ok(())
}
