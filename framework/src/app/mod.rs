//! What an app is: a transition function, and the JSON that goes into it and comes out.

mod erased;
mod forced;
mod group;
mod report;
mod view;

use serde::{Serialize, de::DeserializeOwned};
use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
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

pub use erased::{AnyApp, Erased, Parsed, Registry, Schemas};
pub use forced::execute_forced;
pub use group::{Leg, execute_all};
pub use report::{AnyRequest, ReceiptReport, ReportError, Reported};
pub use sumac_circuits::slot::{Emitted, Shape, Transition};
pub use view::*;

/// An operation as its owner signs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// The key of the home record.
    pub home: F,
    /// What [`Slot::operation`] returns.
    pub fields: Vec<F>,
    /// Any further content of the operation, which is signed but which no circuit reads.
    pub text: Vec<String>,
}

impl Encoded {
    /// Returns an operation that has only fields and no text.
    pub fn new(home: impl Into<F>, fields: impl Into<Vec<F>>) -> Self {
        Self { home: home.into(), fields: fields.into(), text: Vec::new() }
    }
}

/// Why a request cannot be put into field elements.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Reads `text` as a `T`. An error begins with the path of the member at fault, as in `legs[1].to`.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Invalid> {
    sumac_host::json::parse(text).map_err(Invalid)
}

/// A key of an app's index, and its new value. `None` removes the entry.
pub type Amendment = (Vec<u8>, Option<Vec<u8>>);

/// Reads an entry of an app's index, as every earlier request has left it.
pub type Lookup<'a> = dyn FnMut(&[u8]) -> Option<Vec<u8>> + 'a;

/// A state machine that Sumac can run and prove.
pub trait App: Send + Sync + 'static {
    /// The name by which services and traces refer to the app.
    const NAME: &'static str;
    /// The version of the app's circuits. Any change to [`Self::step`] needs a new version.
    const VERSION: u32;
    /// The widths of the app's keys, records and operations.
    const SHAPE: Shape;
    /// Whether clients are hidden from each other. If so, the application token alone opens no receipt,
    /// event, home or view: a read must be signed for a home, and shows only that home's data.
    const CONFIDENTIAL: bool = false;

    /// What a client asks for. The type should deny unknown fields, because they are not signed.
    type Operation: Serialize + DeserializeOwned + ToSchema + Send + Sync;
    /// A request's result as the client sees it, decoded from the response.
    type Outcome: Serialize + DeserializeOwned + ToSchema;

    /// Runs the app's rules on `slot` and returns the response. It must authenticate exactly once.
    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>>;

    /// Puts an operation into field elements. No two operations may share an encoding.
    fn encode(operation: &Self::Operation) -> Result<Encoded, Invalid>;

    /// Decodes a step's response into the outcome that the client sees.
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

    /// Computes the values of [`Slot::hint`]. It is called again once the request has been ordered.
    fn hints(
        _: &Self::Operation,
        _read: &mut dyn FnMut(F) -> Vec<F>,
        _: &mut Lookup<'_>,
    ) -> Vec<F> {
        Vec::new()
    }

    /// Decodes a step that [`Slot::force_next`] has asked for since the request `cause`. Returns the
    /// operation whose encoding has these `fields` and the home 0.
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

    /// Recovers from an outcome the index entries that [`Self::outcome`] read. With these entries a
    /// client, which has no store, can recompute the outcome.
    fn entries_in(_: &Self::Outcome) -> Vec<IndexEntry> {
        Vec::new()
    }

    /// The app's read-only routes.
    fn views() -> Vec<View> {
        Vec::new()
    }

    /// The routes of a replica, which has the records but no index. On a replica, a route that reads the
    /// index returns an error.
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

    /// Checks, for the verifier, the data that a batch publishes. Returns the app's own public inputs.
    fn inputs(batch: &BatchStatement) -> Result<Vec<F>, String> {
        NothingPublished.inputs(batch)
    }

    /// Enforces the rules that tie the app's public inputs to what the slots emitted.
    fn finish<'c>(_emitted: &[Emitted<'c>], _inputs: &[Num<'c>]) {}
}

/// What a request says besides its operation.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// A number that the request's home can use only once.
    pub nonce: u64,
    /// The last sequence number at which the request may run.
    pub valid_until: Option<u64>,
    /// The client's own name for the request.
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
