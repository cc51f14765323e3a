//! Groups: requests that run in consecutive slots of one batch, tied together by the app's carry.

use std::collections::BTreeMap;

use ff::Field;
use sumac_circuits::{
    execute::{Call, Execution, Position, execute},
    slot::Record,
};
use sumac_protocol::{
    F,
    encoding::{Element, elements, scalars},
};

use super::AnyApp;

/// A record's fields, which are zero if it is absent.
pub(super) fn value_of(app: &dyn AnyApp, record: Option<Record>) -> Vec<F> {
    record.map_or_else(|| vec![F::ZERO; app.shape().value_fields], |record| scalars(&record.value))
}

/// Runs one request, or the legs of a group, each on what those before it left. Nothing is written.
/// Each call is returned with the hints that it ran on, which `hints` works out from its index.
///
/// A slot cannot undo an earlier one, so every leg has to know from the start whether its group will
/// fail. If a group breaks a rule, it is therefore run again with one more hint for each leg: 1.
pub fn execute_all(
    app: &dyn AnyApp,
    first: Position<'_>,
    calls: &[Call],
    mut read: impl FnMut(F) -> Option<Record>,
    mut hints: impl FnMut(usize, &mut dyn FnMut(F) -> Vec<F>) -> Vec<F>,
) -> Vec<(Call, Execution)> {
    let mut attempt = |last_hint: Option<Element>| {
        let mut written = BTreeMap::<F, Record>::new();
        let mut runs: Vec<(Call, Execution)> = Vec::new();
        for (seq, call) in (first.seq..).zip(calls) {
            let mut carry = first.carry;
            if let Some((_, previous)) = runs.last() {
                let record = |value: &Vec<_>| Record { time: seq - 1, value: value.clone() };
                written.extend(previous.writes.iter().map(|(key, value)| (*key, record(value))));
                carry = &previous.carry;
            }
            let mut read = |key| written.get(&key).cloned().or_else(|| read(key));
            let mut value = |key| value_of(app, read(key));
            let mut call = Call { hints: elements(&hints(runs.len(), &mut value)), ..call.clone() };
            call.hints.extend(last_hint);
            let execution = execute(app, Position { seq, carry, ..first }, &call, read);
            runs.push((call, execution));
        }
        runs
    };
    let runs = attempt(None);
    let flawed = runs.iter().any(|(_, execution)| execution.flaw.is_some());
    if flawed && calls.len() > 1 { attempt(Some(Element(F::ONE))) } else { runs }
}
