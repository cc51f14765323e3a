//! What an app is: a transition function, and the JSON that goes into it and comes out.

mod erased;
mod forced;
mod group;
mod json;
mod report;
mod view;

use serde::{Serialize, de::DeserializeOwned};
use sumac_protocol::{
    F,
    encoding::Element,
    name::Name,
    request::{MAX_COUNTER, MAX_MEMO_BYTES, Message, SignedRequest, text_hash},
    signature::SecretKey,
    trace::BatchStatement,
    verifier::{AppRules, NothingPublished},
};
use utoipa::ToSchema;

pub use erased::{AnyApp, Erased, Parsed, Registry, Schemas, accesses};
pub use forced::execute_forced;
pub use group::{Leg, execute_all};
pub use json::from_json;
pub use report::{AnyRequest, ReceiptReport, ReportError, Reported};
pub use view::*;

use crate::{
    api::{Bit, Num},
    execute::Execution,
    slot::Slot,
};

/// The widths that an app's circuits are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The bits of a key.
    pub key_bits: usize,
    /// The fields of a record. In a home record the first two are the owner and the nonces.
    pub value_fields: usize,
    /// The fields of an operation.
    pub operation_fields: usize,
    /// The fields that pass from slot to slot.
    pub carry_fields: usize,
    /// The app's own public inputs to a batch.
    pub batch_inputs: usize,
    /// The most steps that one request forces: see [`Slot::force_next`]. The app's rules have to keep
    /// to it, for a request that would force more is not admitted.
    pub max_forced: usize,
    /// Where the app declares this, for the message when the app does not keep to it.
    pub at: &'static std::panic::Location<'static>,
}

impl Shape {
    /// The shape of an app that carries nothing, forces nothing and has no inputs of its own.
    #[track_caller]
    pub const fn new(key_bits: usize, value_fields: usize, operation_fields: usize) -> Self {
        let at = std::panic::Location::caller();
        Self {
            key_bits,
            value_fields,
            operation_fields,
            carry_fields: 0,
            batch_inputs: 0,
            max_forced: 0,
            at,
        }
    }
}

/// An operation as its owner signs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// The key of the home record.
    pub home: F,
    /// What [`Slot::operation`] returns.
    pub fields: Vec<F>,
    /// Whatever else the operation says, which is signed but which no circuit reads.
    pub text: Vec<String>,
}

impl Encoded {
    /// An operation that is all in its fields.
    pub fn new(home: impl Into<F>, fields: impl Into<Vec<F>>) -> Self {
        Self { home: home.into(), fields: fields.into(), text: Vec::new() }
    }
}

/// Why a request cannot be put into field elements.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// A key of an app's index, and its new value. `None` removes the entry.
pub type Amendment = (Vec<u8>, Option<Vec<u8>>);

/// Reads an entry of an app's index, as every earlier request has left it.
pub type Lookup<'a> = dyn FnMut(&[u8]) -> Option<Vec<u8>> + 'a;

/// What one slot passed to [`Slot::emit`].
pub struct Emitted<'c> {
    /// Whether the slot holds a request. If not, its values are the prover's choice.
    pub active: Bit<'c>,
    /// The values.
    pub values: Vec<Num<'c>>,
}

/// A state machine that Sumac can run and prove.
pub trait App: Send + Sync + 'static {
    /// The name by which services and traces refer to it.
    const NAME: &'static str;
    /// The version of its circuits. Any change to [`Self::step`] needs a new one.
    const VERSION: u32;
    /// Its widths.
    const SHAPE: Shape;
    /// Whether its clients are kept from each other. If so, the application token alone opens no
    /// receipt, event, home or view: a read has to be signed for a home, and shows only that home's.
    const CONFIDENTIAL: bool = false;

    /// What a client asks for. It should deny unknown fields, for they are not signed.
    type Operation: Serialize + DeserializeOwned + ToSchema + Send + Sync;
    /// What the client is told.
    type Outcome: Serialize + DeserializeOwned + ToSchema;

    /// The transition, which returns the response. It has to authenticate exactly once.
    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>>;

    /// Puts an operation into field elements. No two operations may share an encoding.
    fn encode(operation: &Self::Operation) -> Result<Encoded, Invalid>;

    /// Reads a response.
    fn outcome(
        operation: &Self::Operation,
        response: &[F],
        state: &dyn State,
    ) -> Result<Self::Outcome, StateError>;

    /// Why the request with this outcome was refused, if it was. Commands exit 3 on a refusal. The
    /// default is the outcome's member `result`, unless that is absent or `ok`.
    fn refusal(outcome: &Self::Outcome) -> Option<String> {
        let outcome = serde_json::to_value(outcome).ok()?;
        outcome["result"].as_str().filter(|result| *result != "ok").map(str::to_owned)
    }

    /// Turns away a signed request that the rules would run, but that the index shows to be a
    /// mistake. This is not proved, and `state` may lack the latest requests.
    fn screen(_: &Self::Operation, _: &dyn State) -> Result<(), ViewError> {
        Ok(())
    }

    /// Works out what [`Slot::hint`] will return. It is asked again once the request has its place.
    fn hints(
        _: &Self::Operation,
        _read: &mut dyn FnMut(F) -> Vec<F>,
        _: &mut Lookup<'_>,
    ) -> Vec<F> {
        Vec::new()
    }

    /// The operation whose encoding has these `fields`, and the home 0. It is one of the steps that
    /// [`Slot::force_next`] has asked for, since the request `cause`.
    fn forced(_cause: &Self::Operation, _fields: &[F]) -> Option<Self::Operation> {
        None
    }

    /// In a confidential app, the homes that may see a step's receipt besides the one that signed it.
    fn parties(_: &Self::Operation, _: &Execution) -> Vec<F> {
        Vec::new()
    }

    /// Where the operation stands in a group, if it is a leg of one.
    fn leg(_: &Self::Operation) -> Option<Leg> {
        None
    }

    /// Entries for the app's own index, which is stored with the request but is not proved.
    fn index(_: &Self::Operation, _: &Execution) -> Vec<IndexEntry> {
        Vec::new()
    }

    /// Changes to the index that remove entries, or depend on what `entry` finds there. No other
    /// request is ordered while an entry is read, so read few.
    fn amend(_: &Self::Operation, _: &Execution, _: &mut Lookup<'_>) -> Vec<Amendment> {
        Vec::new()
    }

    /// The index entries that [`Self::outcome`] read, out of what it returned. With them a client,
    /// which has no store, can work the outcome out again.
    fn entries_in(_: &Self::Outcome) -> Vec<IndexEntry> {
        Vec::new()
    }

    /// The app's read-only routes.
    fn views() -> Vec<View> {
        Vec::new()
    }

    /// The routes of a replica, which has the records and no index. One that reads the index there
    /// answers that it cannot.
    fn replica_views() -> Vec<View> {
        Self::views()
    }

    /// Index entries that follow from the record under `key`, and from others that it leads to. An
    /// operator that takes a published service over starts with these and no others, so they have to
    /// cover whatever [`Self::hints`] looks up.
    fn reindex(_key: F, _read: &mut dyn FnMut(F) -> Vec<F>) -> Vec<IndexEntry> {
        Vec::new()
    }

    /// What a batch publishes in the trace, given what each of its requests emitted.
    fn data(_emitted: &[Vec<F>]) -> Vec<F> {
        Vec::new()
    }

    /// The verifier's check of that data, which yields the app's own public inputs.
    fn inputs(batch: &BatchStatement) -> Result<Vec<F>, String> {
        NothingPublished.inputs(batch)
    }

    /// The rules that tie those inputs to what the slots emitted.
    fn finish<'c>(_emitted: &[Emitted<'c>], _inputs: &[Num<'c>]) {}
}

/// What a request says besides its operation.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The nonce.
    pub nonce: u64,
    /// The last sequence number at which it may run.
    pub valid_until: Option<u64>,
    /// The client's own name for it.
    pub reference: Option<Name>,
    /// Free text.
    pub memo: String,
}

impl Terms {
    /// The terms of `request`.
    pub fn of<Operation>(request: &SignedRequest<Operation>) -> Self {
        let (reference, memo) = (request.reference.clone(), request.memo.clone());
        Self { nonce: request.nonce, valid_until: request.valid_until, reference, memo }
    }

    /// The message that asks for `operation` on these terms.
    pub fn message(&self, operation: Encoded) -> Result<Message, Invalid> {
        let valid_until = self.valid_until.unwrap_or(MAX_COUNTER);
        if self.nonce > MAX_COUNTER || valid_until > MAX_COUNTER {
            return Err(Invalid("nonce and valid_until must be below 2^48".to_owned()));
        }
        if self.memo.len() > MAX_MEMO_BYTES {
            return Err(Invalid(format!("a memo cannot be longer than {MAX_MEMO_BYTES} bytes")));
        }
        let text = text_hash(self.reference.as_ref(), &self.memo, &operation.text);
        let Encoded { home, fields, .. } = operation;
        Ok(Message { home, nonce: self.nonce, valid_until, operation: fields, text })
    }

    /// Signs `operation`, whose encoding is `encoded`. Returns the request's id too.
    pub fn sign_encoded<Operation>(
        self,
        service: F,
        operation: Operation,
        encoded: Encoded,
        key: &SecretKey,
    ) -> Result<(Element, SignedRequest<Operation>), Invalid> {
        let id = self.message(encoded)?.id(service);
        let Self { nonce, valid_until, reference, memo } = self;
        let (signer, signature) = (key.public(), key.sign(id));
        let request =
            SignedRequest { operation, nonce, valid_until, reference, memo, signer, signature };
        Ok((Element(id), request))
    }

    /// Signs an operation of the app `A`.
    pub fn sign<A: App>(
        self,
        service: F,
        operation: A::Operation,
        key: &SecretKey,
    ) -> Result<SignedRequest<A::Operation>, Invalid> {
        let encoded = A::encode(&operation)?;
        Ok(self.sign_encoded(service, operation, encoded, key)?.1)
    }
}
