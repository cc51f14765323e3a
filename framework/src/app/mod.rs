//! What an app is: a transition function, and the JSON that goes into it and comes out.

mod erased;
mod forced;
mod group;
mod report;
mod request;
mod schema;
mod view;

use serde::{Serialize, de::DeserializeOwned};
use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_protocol::{
    F,
    request::SignedRequest,
    service::{AppRules, NothingPublished, ServiceId},
    signature::SecretKey,
};
use utoipa::ToSchema;

pub use erased::{AnyApp, Erased, Parsed, Registry};
pub use forced::execute_forced;
pub use group::execute_all;
pub use report::{ReceiptReport, ReportError};
pub use request::{AnyRequest, Encoded, Invalid, Leg, Reported, Terms, from_json};
pub use schema::Schemas;
pub use sumac_circuits::slot::{Emitted, Shape, Transition};
pub use sumac_protocol::service::Publication;
pub use view::*;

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
    ///
    /// Under protocol 2 it also pads each epoch's audit to the worst case for the epoch's number of
    /// requests, so that the audit's size hides how many keys they touched. That costs more proofs.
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
    fn inputs(batch: Publication<'_>) -> Result<Vec<F>, String> {
        NothingPublished.inputs(batch)
    }

    /// Enforces the rules that tie the app's public inputs to what the slots emitted.
    fn finish<'c>(_emitted: &[Emitted<'c>], _inputs: &[Num<'c>]) {}
}

impl Terms {
    /// Signs an operation of the app `A`.
    pub fn sign<A: App>(
        self,
        service: ServiceId,
        operation: A::Operation,
        key: &SecretKey,
    ) -> Result<SignedRequest<A::Operation>, Invalid> {
        let encoded = A::encode(&operation)?;
        Ok(self.sign_encoded(service, operation, encoded, key)?.1)
    }
}
