//! The JSON of the HTTP API, where `sumac-protocol` does not already define it.

pub mod events;
pub mod last_line;
mod problem;
pub mod read;
#[cfg(feature = "server")]
mod server;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub use sumac_framework::app::{AnyRequest, ReceiptReport, Reported};
use sumac_protocol::{
    encoding::Element,
    trace::{Batch, Epoch},
};
use utoipa::{ToSchema, openapi};

pub use problem::{Code, Problem};

/// The schema of a list of at least `LEAST` signed requests.
fn requests_schema<const LEAST: usize>() -> openapi::ArrayBuilder {
    let requests =
        openapi::ArrayBuilder::new().items(openapi::Ref::from_schema_name("SignedRequest"));
    requests.min_items(Some(LEAST)).max_items(Some(MAX_BULK_ITEMS))
}

/// The most requests in a bulk call.
pub const MAX_BULK_ITEMS: usize = 1000;

/// The legs of a group, of which all take effect or none does.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// Every leg, in order.
    #[schema(schema_with = requests_schema::<2>)]
    pub requests: Vec<Box<RawValue>>,
}

/// What came of a group that ran, now or before.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupReceipts {
    /// A receipt for each leg, in order.
    pub receipts: Vec<ReceiptReport>,
}

/// Several requests, which take effect in this order.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bulk {
    /// The signed requests, of which there are at most 1,000.
    #[schema(schema_with = requests_schema::<0>)]
    pub requests: Vec<Box<RawValue>>,
    /// Run nothing after the first request that gets an error. A refusal is not one.
    #[serde(default)]
    pub stop_on_error: bool,
}

/// The result of one request of a bulk call.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BulkResult {
    /// The request ran, in this call or in an earlier one.
    Ok(Box<ReceiptReport>),
    /// The request was not admitted.
    Error(Problem),
}

/// The results of a bulk call.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BulkResults {
    /// A result for each request, in order.
    pub results: Vec<BulkResult>,
}

/// What a client needs to know of a home record to sign for it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Home {
    /// The key that owns the home record.
    pub owner: Element,
    /// The lowest nonce above all that have been used.
    pub next_nonce: u64,
}

/// A snapshot that the service keeps for a while, so that several reads agree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    /// The number of requests in the snapshot. A view takes this as its parameter `as_of`.
    pub as_of: u64,
}

/// A batch that has been cut.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchReport {
    /// The batch's epoch.
    pub epoch: u64,
    /// The sequence number of the first request.
    pub first: u64,
    /// The number of requests in the batch.
    pub count: u32,
    /// The size of the batch's circuit.
    pub size: u8,
    /// The batch's statement and proof, once it has them. A list leaves out the leaves.
    pub proven: Option<Batch>,
}

/// An epoch that has been sealed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EpochReport {
    /// The epoch's number.
    pub number: u64,
    /// The sequence number of the first request.
    pub first: u64,
    /// The sequence number of the last request.
    pub last: u64,
    /// When the epoch was sealed, in seconds since 1970.
    pub sealed_at: u64,
    /// Whether the epoch is closed, which makes its requests final.
    pub closed: bool,
    /// The epoch's entry in the compact trace, once it is closed. A list leaves this out.
    pub entry: Option<Epoch>,
}

/// Whether proofs are being made.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Proving {
    /// While this is set, requests still run, and no new proof is started.
    pub paused: bool,
}

/// How a service stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// The service's id.
    pub service: Element,
    /// The name of the service's app.
    pub app: String,
    /// The key that signs the service's checkpoints, in the form that a cosigner is configured with.
    pub log_key: String,
    /// The back end that the service proves on.
    pub backend: String,
    /// Whether proving is paused.
    pub paused: bool,
    /// Why the service has stopped taking requests, if it has.
    pub halted: Option<String>,
    /// Every request up to this one is durable.
    pub executed: u64,
    /// Every request up to this one is proven.
    pub proven: u64,
    /// Every request up to this one is final.
    #[serde(rename = "final")]
    pub finalised: u64,
    /// The number of epochs that are sealed.
    pub epochs_sealed: u64,
    /// The number of epochs that are closed.
    pub epochs_closed: u64,
}
