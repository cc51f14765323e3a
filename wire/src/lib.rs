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

fn requests_schema(least: usize) -> openapi::ArrayBuilder {
    let request = openapi::Ref::from_schema_name("SignedRequest");
    openapi::ArrayBuilder::new().items(request).min_items(Some(least)).max_items(Some(1000))
}

fn bulk_schema() -> openapi::ArrayBuilder {
    requests_schema(0)
}

fn group_schema() -> openapi::ArrayBuilder {
    requests_schema(2)
}

/// The legs of a group, of which all take effect or none does.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// Every leg, in order.
    #[schema(schema_with = group_schema)]
    pub requests: Vec<Box<RawValue>>,
}

/// What came of a group that ran, now or before.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupReceipts {
    /// One for each leg, in order.
    pub receipts: Vec<ReceiptReport>,
}

/// Several requests, which take effect in this order.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bulk {
    /// At most 1,000.
    #[schema(schema_with = bulk_schema)]
    pub requests: Vec<Box<RawValue>>,
    /// Run nothing after the first request that gets an error. A refusal is not one.
    #[serde(default)]
    pub stop_on_error: bool,
}

/// What came of one of them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BulkResult {
    /// It ran, now or before.
    Ok(Box<ReceiptReport>),
    /// It was not admitted.
    Error(Problem),
}

/// What came of each of them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BulkResults {
    /// One for each request, in order.
    pub results: Vec<BulkResult>,
}

/// What a client needs to know of a home record to sign for it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Home {
    /// The key that owns it.
    pub owner: Element,
    /// The lowest nonce above all that have been used.
    pub next_nonce: u64,
}

/// A snapshot that the service keeps for a while, so that several reads agree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    /// The number of requests in it. A view takes this as its parameter `as_of`.
    pub as_of: u64,
}

/// A batch that has been cut.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchReport {
    /// Its epoch.
    pub epoch: u64,
    /// Its first sequence number.
    pub first: u64,
    /// Its number of requests.
    pub count: u32,
    /// Its circuit's size.
    pub size: u8,
    /// Its statement and proof, once it has them. A list leaves out the leaves.
    pub proven: Option<Batch>,
}

/// An epoch that has been sealed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EpochReport {
    /// Its number.
    pub number: u64,
    /// Its first sequence number.
    pub first: u64,
    /// Its last sequence number.
    pub last: u64,
    /// When it was sealed, in seconds since 1970.
    pub sealed_at: u64,
    /// Whether it is closed, and its requests final.
    pub closed: bool,
    /// Its entry in the compact trace, once it is closed. A list leaves this out.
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
    /// Its app.
    pub app: String,
    /// The key that signs its checkpoints, in the form that a witness is configured with.
    pub log_key: String,
    /// The back end that it proves on.
    pub backend: String,
    /// Whether proving is paused.
    pub paused: bool,
    /// Why it has stopped taking requests, if it has.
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
    /// The number of them that are closed.
    pub epochs_closed: u64,
}
