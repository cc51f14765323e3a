//! Apps behind one object-safe trait, which is all that a daemon or a command knows of them.

use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_protocol::{
    F,
    service::{AppRules, Publication},
};

use super::{
    Amendment, App, Emitted, Encoded, IndexEntry, Invalid, Leg, Lookup, Order, Shape, State,
    StateError, Transition, View, ViewError, Walk, from_json,
    schema::{Schemas, add_schema, close},
};

/// An object-safe form of [`App`]. Undocumented methods forward to the item of the same name in `App`.
#[allow(missing_docs)]
pub trait AnyApp: Transition {
    fn confidential(&self) -> bool;
    fn refusal(&self, outcome: &Value) -> Option<String>;
    fn views(&self) -> Vec<View>;
    fn replica_views(&self) -> Vec<View>;
    fn reindex(&self, key: F, read: &mut dyn FnMut(F) -> Vec<F>) -> Vec<IndexEntry>;

    /// Reads an operation from JSON.
    fn parse(&self, operation: &str) -> Result<Box<dyn Parsed>, Invalid>;

    /// The schemas `Operation` and `Outcome`, and those that they refer to.
    fn schemas(&self) -> Schemas;
}

/// An operation of some app. Each method is the one of the same name in [`App`].
#[allow(missing_docs)]
pub trait Parsed: Send + Sync {
    fn encode(&self) -> Result<Encoded, Invalid>;
    fn screen(&self, state: &dyn State) -> Result<(), ViewError>;
    fn hints(&self, read: &mut dyn FnMut(F) -> Vec<F>, entry: &mut Lookup<'_>) -> Vec<F>;
    fn forced(&self, fields: &[F]) -> Option<Box<dyn Parsed>>;
    fn parties(&self, execution: &Execution) -> Vec<F>;
    fn leg(&self) -> Option<Leg>;
    fn index(&self, execution: &Execution) -> Vec<IndexEntry>;
    fn amend(&self, execution: &Execution, entry: &mut Lookup<'_>) -> Vec<Amendment>;
    fn outcome(&self, response: &[F], state: &dyn State) -> Result<Value, StateError>;

    /// Whether `stated` is the outcome that `response` stands for.
    fn has_outcome(&self, response: &[F], stated: &Value) -> bool;

    /// The operation in its normal spelling.
    fn to_json(&self) -> Box<RawValue>;
}

/// `A` as an [`AnyApp`].
pub struct Erased<A>(PhantomData<A>);

impl<A: App> Erased<A> {
    /// The one value of the type.
    pub const APP: &'static dyn AnyApp = &Self(PhantomData);

    /// Wraps one of the app's operations for code that does not know the app.
    pub fn operation(operation: A::Operation) -> Box<dyn Parsed> {
        Box::new(Operation::<A>(operation))
    }
}

impl<A: App> AppRules for Erased<A> {
    fn inputs(&self, batch: Publication<'_>) -> Result<Vec<F>, String> {
        A::inputs(batch)
    }

    fn value_fields(&self) -> Option<usize> {
        Some(A::SHAPE.value_fields)
    }
}

impl<A: App> Transition for Erased<A> {
    fn name(&self) -> &'static str {
        A::NAME
    }

    fn version(&self) -> u32 {
        A::VERSION
    }

    fn shape(&self) -> Shape {
        A::SHAPE
    }

    fn step<'c>(&self, slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        A::step(slot)
    }

    fn data(&self, emitted: &[Vec<F>]) -> Vec<F> {
        A::data(emitted)
    }

    fn finish<'c>(&self, emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
        A::finish(emitted, inputs);
    }
}

impl<A: App> AnyApp for Erased<A> {
    fn confidential(&self) -> bool {
        A::CONFIDENTIAL
    }

    fn refusal(&self, outcome: &Value) -> Option<String> {
        A::refusal(&A::Outcome::deserialize(outcome).ok()?)
    }

    fn views(&self) -> Vec<View> {
        A::views()
    }

    fn replica_views(&self) -> Vec<View> {
        A::replica_views()
    }

    fn reindex(&self, key: F, read: &mut dyn FnMut(F) -> Vec<F>) -> Vec<IndexEntry> {
        A::reindex(key, read)
    }

    fn parse(&self, operation: &str) -> Result<Box<dyn Parsed>, Invalid> {
        Ok(Self::operation(from_json(operation)?))
    }

    fn schemas(&self) -> Schemas {
        let mut schemas = Vec::new();
        add_schema::<A::Operation>("Operation", &mut schemas);
        schemas.iter_mut().for_each(|(_, schema)| close(schema));
        add_schema::<A::Outcome>("Outcome", &mut schemas);
        schemas
    }
}

struct Operation<A: App>(A::Operation);

impl<A: App> Parsed for Operation<A> {
    fn encode(&self) -> Result<Encoded, Invalid> {
        let encoded = A::encode(&self.0)?;
        // The circuit hashes exactly this many, so with any other number no signature would hold.
        let whole = encoded.fields.len() == A::SHAPE.operation_fields;
        whole.then_some(encoded).ok_or_else(|| Invalid(format!("{} miscounts its fields", A::NAME)))
    }

    fn screen(&self, state: &dyn State) -> Result<(), ViewError> {
        A::screen(&self.0, state)
    }

    fn hints(&self, read: &mut dyn FnMut(F) -> Vec<F>, entry: &mut Lookup<'_>) -> Vec<F> {
        A::hints(&self.0, read, entry)
    }

    fn forced(&self, fields: &[F]) -> Option<Box<dyn Parsed>> {
        Some(Box::new(Self(A::forced(&self.0, fields)?)))
    }

    fn parties(&self, execution: &Execution) -> Vec<F> {
        A::parties(&self.0, execution)
    }

    fn leg(&self) -> Option<Leg> {
        A::leg(&self.0)
    }

    fn index(&self, execution: &Execution) -> Vec<IndexEntry> {
        A::index(&self.0, execution)
    }

    fn amend(&self, execution: &Execution, entry: &mut Lookup<'_>) -> Vec<Amendment> {
        A::amend(&self.0, execution, entry)
    }

    fn outcome(&self, response: &[F], state: &dyn State) -> Result<Value, StateError> {
        let outcome = A::outcome(&self.0, response, state)?;
        Ok(serde_json::to_value(outcome).expect("an outcome is JSON"))
    }

    fn has_outcome(&self, response: &[F], stated: &Value) -> bool {
        let entries =
            A::Outcome::deserialize(stated).map(|outcome| Entries(A::entries_in(&outcome)));
        entries.is_ok_and(|entries| {
            self.outcome(response, &entries).is_ok_and(|found| found == *stated)
        })
    }

    fn to_json(&self) -> Box<RawValue> {
        serde_json::value::to_raw_value(&self.0).expect("an operation is JSON")
    }
}

/// A state that holds a few index entries, and nothing else.
struct Entries(Vec<IndexEntry>);

impl State for Entries {
    fn record(&self, _: F) -> Result<Option<Vec<F>>, StateError> {
        Ok(None)
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.0.iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone()))
    }

    fn walk(&self, _: &[u8], _: &[u8], _: Order) -> Walk<'_> {
        Box::new(std::iter::empty())
    }

    fn executed(&self) -> u64 {
        0
    }
}

/// The apps that a program offers.
#[derive(Clone, Default)]
pub struct Registry(Vec<&'static dyn AnyApp>);

impl Registry {
    /// Returns a registry that holds only `app`.
    pub fn of(app: &'static dyn AnyApp) -> Self {
        Self(vec![app])
    }

    /// Adds `A`, in place of any app of the same name.
    #[must_use]
    pub fn with<A: App>(mut self) -> Self {
        self.0.retain(|app| app.name() != A::NAME);
        self.0.push(Erased::<A>::APP);
        self
    }

    /// The app of this name.
    pub fn find(&self, name: &str) -> Option<&'static dyn AnyApp> {
        self.0.iter().copied().find(|app| app.name() == name)
    }

    /// Returns every registered app.
    pub fn apps(&self) -> &[&'static dyn AnyApp] {
        &self.0
    }
}
