//! An app's test bench: its requests, its index and its views, all in memory.

use std::{collections::BTreeMap, panic::Location};

use serde_json::{Value, value::to_raw_value};
use sumac_circuits::{
    api::{Assumption, Source},
    circuit::BothRounds,
    execute::{Call, Execution, Flaw},
    sizes::{Blank, Scheme},
};
use sumac_framework::app::{
    Answer, App, Erased, Order, Parsed, ReadBy, Reported, State, StateError, ViewError, Walk,
    execute_forced,
};
use sumac_protocol::{
    F,
    encoding::{Element, scalars},
    keys::Role,
    memory::epoch_sum::tree::KEY_BITS,
    service::Mode,
    signature::SecretKey,
};

use crate::{Fault, Finding, Matrices, Rehearsal, mechanical};

/// The size whose lookup tables an app is checked with. Its own rules are the same at every size.
const SUMMED_SIZE: u8 = 14;

/// An in-memory service for testing the app `A`. Its admin is `test_key("admin")`.
///
/// Pass requests to [`Self::run`], and then call [`Self::check`]. The checks start from the requests
/// that have run, so each operation and each refusal should be among them.
pub struct Kit<A> {
    service: Rehearsal<A>,
    index: BTreeMap<Vec<u8>, Vec<u8>>,
    requests: Vec<(Element, Reported)>,
    /// The number of requests in each call of `run` or `run_group`. A forced step counts alone.
    batches: Vec<usize>,
    allowed: Vec<&'static str>,
}

impl<A: App> Default for Kit<A> {
    fn default() -> Self {
        let (service, index, requests, batches, allowed) = Default::default();
        Self { service, index, requests, batches, allowed }
    }
}

impl<A: App> Kit<A> {
    /// Signs `operation` and runs it natively, with the steps that it forces. A request that is
    /// not admitted changes nothing.
    #[track_caller]
    pub fn run(
        &mut self,
        operation: &A::Operation,
        key: &SecretKey,
    ) -> Result<A::Outcome, Finding> {
        encodes::<A>(operation)?;
        let call = self.service.call(operation, key);
        Ok(self.admit(&[call], &[(operation, key)])?.remove(0))
    }

    /// Signs and natively runs the legs of a group, each of which comes with its signer.
    #[track_caller]
    pub fn run_group(
        &mut self,
        legs: &[(A::Operation, SecretKey)],
    ) -> Result<Vec<A::Outcome>, Finding> {
        for (operation, _) in legs {
            encodes::<A>(operation)?;
        }
        let calls = self.service.call_group(legs);
        self.admit(&calls, &legs.iter().map(|(leg, key)| (leg, key)).collect::<Vec<_>>())
    }

    /// Lets [`Self::check`] pass a hint that has several right values, or one that only picks a key
    /// to read, for which the audit vouches.
    pub fn allow(&mut self, hint: &'static str) {
        self.allowed.push(hint);
    }

    /// Compiles the app, and checks that padding and every request so far satisfy its constraints,
    /// that no hint of its own can change a result, and that no signer can break an assumption.
    /// It checks both protocols, unless the app's keys are too wide for protocol 2.
    ///
    /// # Panics
    ///
    /// If the app does not compile, with a message that begins with the file and the line.
    pub fn check(&self) -> Result<(), Finding> {
        self.check_under(Scheme::SetHash(Mode::Private))?;
        if A::SHAPE.key_bits <= KEY_BITS {
            self.check_under(Scheme::EpochSum { size: SUMMED_SIZE })?;
        }
        Ok(())
    }

    fn check_under(&self, scheme: Scheme) -> Result<(), Finding> {
        let (mut compiled, has_two_rounds) =
            (BTreeMap::new(), matches!(scheme, Scheme::EpochSum { .. }));
        let padding =
            |capacity| Blank { app: Erased::<A>::APP, scheme, role: Role::Request, capacity };
        for &slots in [1].iter().chain(&self.batches) {
            compiled.entry(slots).or_insert_with(|| Matrices::compile(&padding(slots)));
        }
        mechanical::satisfies(&compiled[&1], &padding(1), A::SHAPE.at, Fault::Padding)?;
        if has_two_rounds {
            compiled[&1].check_rounds().map_err(|fault| Fault::Rounds(fault).at(A::SHAPE.at))?;
        }

        let mut replay = Rehearsal::<A>::default();
        for &slots in &self.batches {
            let (before, mut stores) = (replay.steps.len(), Vec::new());
            for step in &self.service.steps[before..][..slots] {
                // This check runs natively, and so is the same for both protocols.
                if !has_two_rounds && step.call.forced_operation(A::SHAPE).is_none() {
                    mechanical::fields_are_checked(&replay, &step.call)?;
                }
                stores.push(replay.records.clone());
                replay.force(step.call.clone());
            }
            let summed = replay.summed(before as u64 + 1, slots, SUMMED_SIZE);
            let (audited, matrices) = (mechanical::Audited { summed, stores }, &compiled[&slots]);
            if has_two_rounds {
                let honest = BothRounds::blank(&audited.summed);
                mechanical::satisfies(matrices, &honest, A::SHAPE.at, Fault::Rule)?;
                mechanical::hints_are_bound(&BothRounds::blank(&audited), &self.allowed)?;
            } else {
                mechanical::satisfies(matrices, &audited.summed.batch, A::SHAPE.at, Fault::Rule)?;
                mechanical::hints_are_bound(&audited, &self.allowed)?;
            }
        }
        Ok(())
    }

    /// Returns the answer of the view at `path` to a query string. A table is returned as one string.
    pub fn view(&self, path: &str, query: &str) -> Result<Value, ViewError> {
        self.view_as(None, path, query)
    }

    /// Returns the answer of the view at `path` to a read that is signed for the home record `reader`.
    pub fn view_as(&self, reader: Option<F>, path: &str, query: &str) -> Result<Value, ViewError> {
        let state = &ReadBy(self, reader);
        let view = A::views().into_iter().find(|view| view.path == path);
        let view = view.ok_or_else(|| ViewError::NotFound(format!("there is no view {path}")))?;
        match view.answer(state, query)? {
            Answer::Json(reply) => Ok(reply),
            Answer::Csv(mut table) => {
                let mut text = Vec::new();
                while let Some(page) = table.next_page(state)? {
                    text.extend(page);
                }
                Ok(String::from_utf8_lossy(&text).into())
            }
        }
    }

    /// Copies the service as it stands, for a test in which its operator or a signer cheats.
    pub fn rehearsal(&self) -> Rehearsal<A> {
        self.service.clone()
    }

    #[track_caller]
    fn admit(
        &mut self,
        calls: &[Call],
        legs: &[(&A::Operation, &SecretKey)],
    ) -> Result<Vec<A::Outcome>, Finding> {
        let entry = &mut |key: &[u8]| self.index.get(key).cloned();
        let (runs, app) = (self.service.execute_all(calls, |i| legs[i].0, entry), A::SHAPE.at);
        for ((_, execution), (_, key)) in runs.iter().zip(legs) {
            if execution.signer.is_some_and(|owner| owner != key.public().to_field()) {
                return Err(Fault::WrongSigner.at(Location::caller()));
            }
            flawless(execution, app)?;
        }
        let Some((_, last)) = runs.last() else { return Ok(Vec::new()) };
        if last.carry.iter().any(|field| *field != F::default()) {
            return Err(Fault::Carry.at(app));
        }

        self.batches.push(runs.len());
        let (mut outcomes, mut forces) = (Vec::new(), None);
        for ((call, execution), &(operation, key)) in runs.into_iter().zip(legs) {
            let json = to_raw_value(operation).expect("an operation is JSON");
            let parsed = Erased::<A>::APP.parse(json.get());
            let parsed = parsed.map_err(|invalid| Fault::Malformed(invalid.0).at(app))?;
            let (signer, signature) = (Some(key.public()), call.signature);
            let request =
                Reported { signer, signature, ..Reported::forced(json, call.message.nonce) };
            self.record_run(&*parsed, request, call, &execution);
            let outcome = A::outcome(operation, &execution.response, self);
            outcomes.push(outcome.map_err(|error| Fault::Outcome(error.0).at(app))?);
            forces = execution.due.map(|due| (parsed, due));
        }
        forces.map_or(Ok(()), |(cause, due)| self.force(&*cause, due)).map(|()| outcomes)
    }

    /// Runs the step that is `due`, and those that it forces in turn.
    fn force(&mut self, cause: &dyn Parsed, mut due: Vec<F>) -> Result<(), Finding> {
        let fault = |what: String| Fault::Forced(what).at(A::SHAPE.at);
        for _ in 0..A::SHAPE.max_forced {
            let (operation, call, execution) = execute_forced(
                Erased::<A>::APP,
                self.service.position(),
                (cause, &due),
                |key| self.service.records.get(&key).cloned(),
                &mut |key| self.index.get(key).cloned(),
            )
            .map_err(|invalid| fault(invalid.0))?;
            flawless(&execution, A::SHAPE.at)?;
            self.batches.push(1);
            let request = Reported::forced(operation.to_json(), execution.seq);
            self.record_run(&*operation, request, call, &execution);
            let Some(next) = execution.due else { return Ok(()) };
            due = next;
        }
        Err(fault(format!("there are more than {}", A::SHAPE.max_forced)))
    }

    /// Stores everything about a run that a daemon's store would keep.
    fn record_run(
        &mut self,
        operation: &dyn Parsed,
        request: Reported,
        call: Call,
        run: &Execution,
    ) {
        self.requests.push((Element(call.message.id(self.service.identity.id)), request));
        self.service.force(call);

        let amendments = operation.amend(run, &mut |key| self.index.get(key).cloned());
        self.index.extend(operation.index(run));
        for (key, value) in amendments {
            match value {
                Some(value) => self.index.insert(key, value),
                None => self.index.remove(&key),
            };
        }
    }
}

#[track_caller]
fn encodes<A: App>(operation: &A::Operation) -> Result<(), Finding> {
    let declared = A::SHAPE.operation_fields;
    match A::encode(operation).map(|encoded| encoded.fields.len()) {
        Err(invalid) => Err(Fault::Malformed(invalid.0).at(Location::caller())),
        Ok(found) if found != declared => {
            Err(Fault::Miscounted { declared, found }.at(A::SHAPE.at))
        }
        Ok(_) => Ok(()),
    }
}

/// Checks that a request can be proved and that the app's assumptions held. A fault without a source
/// line of its own is reported at `app`.
fn flawless(execution: &Execution, app: Source) -> Result<(), Finding> {
    let Execution { flaw, broken_at, false_assumption, changes, .. } = execution;
    if let Some(Flaw::Rule(rule)) = *flaw {
        return Err(Fault::Rule(rule).at(broken_at.unwrap_or(app)));
    }
    for (index, change) in changes.iter().enumerate() {
        if let Some(first) = changes[..index].iter().find(|first| first.key == change.key) {
            return Err(Fault::KeyTwice { first: first.at }.at(change.at));
        }
    }
    false_assumption
        .map_or(Ok(()), |Assumption { at, width }| Err(Fault::FalseAssumption { width }.at(at)))
}

impl<A: App> State for Kit<A> {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        let value = self.service.records.get(&key).map(|record| scalars(&record.value));
        Ok(value.filter(|value| value.iter().any(|field| *field != F::default())))
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.index.get(key).cloned())
    }

    fn walk(&self, prefix: &[u8], start: &[u8], order: Order) -> Walk<'_> {
        let (prefix, start) = (prefix.to_vec(), [prefix, start].concat());
        let entries: Box<dyn Iterator<Item = _>> = match order {
            Order::Oldest => Box::new(self.index.range(start..)),
            Order::Newest => Box::new(self.index.range(..=start).rev()),
        };
        Box::new(entries.map_while(move |(key, value)| {
            Some(Ok((key.strip_prefix(&prefix[..])?.to_vec(), value.clone())))
        }))
    }

    fn executed(&self) -> u64 {
        self.requests.len() as u64
    }

    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        let request = self.requests.get((seq as usize).wrapping_sub(1)).cloned();
        request.ok_or_else(|| StateError(format!("there is no request {seq}")))
    }
}
