//! What each built-in app adds to the command. The apps' rules are in `sumac-apps`.

mod exchange;
mod kv;
pub mod ledger;
mod payments;
pub mod token;

use anyhow::{Context, Result};
use sumac_apps::{
    kv::client_key,
    ledger::{account_key, asset_key},
};
use sumac_protocol::{F, encoding::Element, name::Name};
use sumac_sdk::Client;

pub(crate) use self::{exchange::Reader, token::settler::SettlerSettings};
use crate::commands::Extension;

/// Every built-in app, in the order of the help. The first is the default of `demo` and `bench`.
pub(crate) const EXTENSIONS: &[Extension] =
    &[ledger::EXTENSION, kv::EXTENSION, payments::EXTENSION, exchange::EXTENSION, token::EXTENSION];

/// The flags with which `receipt` finds a request: its id, or its reference and its signer.
#[derive(clap::Args)]
pub(crate) struct Lookup {
    /// The request's id
    #[arg(required_unless_present = "reference", conflicts_with = "reference")]
    id: Option<Element>,
    /// Find the request by its reference instead. Name its signer with --asset and --account, --client or --home
    #[arg(long)]
    reference: Option<Name>,
    /// The signer's asset
    #[arg(long, requires = "reference", conflicts_with_all = ["client", "home"])]
    asset: Option<Name>,
    /// The signer's account
    #[arg(long, requires = "asset")]
    account: Option<Name>,
    /// The signer, in a key-value store
    #[arg(long, requires = "reference", conflicts_with = "home")]
    client: Option<Name>,
    /// The key of the signer's home record. The admin's home has the key of all zeros
    #[arg(long, requires = "reference", value_name = "KEY")]
    home: Option<Element>,
}

impl Lookup {
    /// The request's id. If these flags name no signer, the request is one of the `reader`'s.
    pub fn id(&self, client: &Client, reader: Option<F>) -> Result<Element> {
        let Some(reference) = &self.reference else { return Ok(self.id.unwrap_or_default()) };
        let home = match self {
            Self { home: Some(home), .. } => home.0,
            Self { client: Some(name), .. } => client_key(name),
            Self { asset: Some(asset), account: Some(account), .. } => account_key(asset, account),
            Self { asset: Some(asset), .. } => asset_key(asset),
            _ => reader.context(
                "a reference needs its signer: --asset and --account, --client, --trader or --home",
            )?,
        };
        let found = client.receipt_by_reference(home, reference)?;
        Ok(found.context("that signer has no request with this reference")?.receipt.id)
    }
}
