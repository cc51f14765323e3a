//! An app's test bench: its requests, its index and its views, all in memory.

use std::{collections::BTreeMap, panic::Location};

use serde_json::{Value, value::to_raw_value};
use sumac_protocol::{
    F,
    encoding::{Element, scalars},
    request::SignedRequest,
    signature::SecretKey,
};

use super::{Fault, Finding, Matrices, Rehearsal, mechanical};
use crate::{
    api::{Assumption, Source},
    app::{Answer, AnyRequest, App, Erased, Order, State, StateError, ViewError, Walk},
    execute::{Execution, Flaw},
    request::RequestCircuit,
};

/// A service of the app `A`, whose admin is `test_key("admin")`.
///
/// [`Self::run`] what the app should do, and then [`Self::check`] it. The checks start from the
/// requests that have run, so each operation and each refusal should be among them.
pub struct Kit<A> {
    service: Rehearsal<A>,
    index: BTreeMap<Vec<u8>, Vec<u8>>,
    requests: Vec<(Element, AnyRequest)>,
    allowed: Vec<&'static str>,
}

impl<A: App> Default for Kit<A> {
    fn default() -> Self {
        let (service, index, requests, allowed) = Default::default();
        Self { service, index, requests, allowed }
    }
}

impl<A: App> Kit<A> {
    /// Signs `operation` and runs it natively. After an error nothing has changed.
    #[track_caller]
    pub fn run(
        &mut self,
        operation: &A::Operation,
        key: &SecretKey,
    ) -> Result<A::Outcome, Finding> {
        let (test, app) = (Location::caller(), A::SHAPE.at);
        let encoded = A::encode(operation).map_err(|error| Fault::Malformed(error.0).at(test))?;
        let (declared, found) = (A::SHAPE.operation_fields, encoded.fields.len());
        if found != declared {
            return Err(Fault::Miscounted { declared, found }.at(app));
        }
        let call = self.service.call(operation, key);
        let execution = self.service.execute(&call);
        if execution.signer.is_some_and(|owner| owner != key.public().to_field()) {
            return Err(Fault::WrongSigner.at(test));
        }
        flawless(&execution, app)?;

        let id = call.message.id(self.service.identity.id);
        let request = SignedRequest {
            operation: to_raw_value(operation).expect("an operation is JSON"),
            nonce: call.message.nonce,
            valid_until: None,
            reference: None,
            memo: String::new(),
            signer: key.public(),
            signature: call.signature.expect("a rehearsal signs its calls"),
        };
        self.requests.push((Element(id), request));
        self.index.extend(A::index(operation, &execution));
        let response = self.service.force(call);
        A::outcome(operation, &response, self).map_err(|error| Fault::Outcome(error.0).at(app))
    }

    /// Lets [`Self::check`] pass a hint that has several right values, or one that only picks a key
    /// to read, for which the audit vouches.
    pub fn allow(&mut self, hint: &'static str) {
        self.allowed.push(hint);
    }

    /// Compiles the app, and checks that padding and every request so far satisfy its constraints,
    /// that no hint of its own can change a result, and that no signer can break an assumption.
    ///
    /// # Panics
    ///
    /// If the app does not compile, with a message that begins with the file and the line.
    pub fn check(&self) -> Result<(), Finding> {
        let padding = RequestCircuit::blank(Erased::<A>::APP, 1);
        let matrices = Matrices::compile(&padding);
        mechanical::satisfies(&matrices, &padding, A::SHAPE.at, Fault::Padding)?;
        let mut replay = Rehearsal::<A>::default();
        for step in &self.service.steps {
            mechanical::fields_are_checked(&replay, &step.call)?;
            replay.force(step.call.clone());
            mechanical::satisfies(&matrices, &replay.latest(), A::SHAPE.at, Fault::Rule)?;
            mechanical::hints_are_bound(&replay.latest(), &self.allowed)?;
        }
        Ok(())
    }

    /// What the view at `path` answers to a query string. A table comes as one string.
    pub fn view(&self, path: &str, query: &str) -> Result<Value, ViewError> {
        let view = A::views().into_iter().find(|view| view.path == path);
        let view = view.ok_or_else(|| ViewError::NotFound(format!("there is no view {path}")))?;
        match view.answer(self, query)? {
            Answer::Json(reply) => Ok(reply),
            Answer::Csv(mut table) => {
                let mut text = Vec::new();
                while let Some(page) = table.next_page(self)? {
                    text.extend(page);
                }
                Ok(String::from_utf8_lossy(&text).into())
            }
        }
    }

    /// A copy of the service as it stands, for a test in which its operator or a signer cheats.
    pub fn rehearsal(&self) -> Rehearsal<A> {
        self.service.clone()
    }
}

/// Whether a request can be proved, and the app's assumptions held. `app` is blamed for what has no
/// line of its own.
fn flawless(execution: &Execution, app: Source) -> Result<(), Finding> {
    let Execution { flaw, broken_at, false_assumption, changes, carry, .. } = execution;
    if let Some(Flaw::Rule(rule)) = *flaw {
        return Err(Fault::Rule(rule).at(broken_at.unwrap_or(app)));
    }
    for (index, change) in changes.iter().enumerate() {
        if let Some(first) = changes[..index].iter().find(|first| first.key == change.key) {
            return Err(Fault::KeyTwice { first: first.at }.at(change.at));
        }
    }
    match *false_assumption {
        Some(Assumption { at, width }) => Err(Fault::FalseAssumption { width }.at(at)),
        None if carry.iter().any(|field| *field != F::default()) => Err(Fault::Carry.at(app)),
        None => Ok(()),
    }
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

    fn request(&self, seq: u64) -> Result<(Element, AnyRequest), StateError> {
        let request = self.requests.get((seq as usize).wrapping_sub(1)).cloned();
        request.ok_or_else(|| StateError(format!("there is no request {seq}")))
    }
}
