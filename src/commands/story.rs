//! What the apps' demos share.

use std::{path::Path, time::Duration};

use anyhow::Result;
use serde::Serialize;
use sumac_framework::app::Terms;
use sumac_host::{say, state::StateFolder};
use sumac_protocol::{name::Name, signature::SecretKey};
use sumac_sdk::Client;
use sumac_wire::ReceiptReport;

/// How long a call is tried again, if its connection drops.
pub const TIMEOUT: Duration = Duration::from_secs(300);

pub fn name(text: &str) -> Name {
    text.parse().expect("a name")
}

/// Sends `operation` under the reference `what`, and tells of it.
pub fn tell<O: Serialize>(
    client: &Client,
    (what, operation): (&str, &O),
    key: &SecretKey,
    describe: impl Fn(&ReceiptReport) -> Result<(bool, String)>,
) -> Result<ReceiptReport> {
    let terms = Terms { reference: Some(name(what)), ..Terms::default() };
    let report = client.run(operation, terms, key)?;
    say!("   {:>2}  {what:<38} {}", report.receipt.seq, describe(&report)?.1);
    Ok(report)
}

/// A demo's clients keep their state beside its services, and leave the user's own folder alone.
pub fn state_in(dir: &Path, client: &Client) -> StateFolder {
    StateFolder::new(dir.join("state")).service(client.service)
}
