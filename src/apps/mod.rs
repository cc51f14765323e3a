//! What each built-in app adds to the command. The apps' rules are in `sumac-apps`.

mod exchange;
mod kv;
pub mod ledger;
mod payments;
pub mod token;

use sumac_apps::{
    kv::client_key,
    ledger::{account_key, asset_key},
};
use sumac_protocol::{F, name::Name};

pub(crate) use self::{exchange::Reader, token::settler::SettlerSettings};
use crate::commands::{Extension, extension};

/// Every built-in app, in the order of the help. The first is the default of `demo` and `bench`.
pub(crate) const EXTENSIONS: &[Extension] =
    &[ledger::EXTENSION, kv::EXTENSION, payments::EXTENSION, exchange::EXTENSION, token::EXTENSION];

/// The flags with which `receipt` names a signer in a ledger, a bank or a key-value store.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Signer {
    /// The signer's asset
    #[arg(long, requires = "reference", conflicts_with_all = ["client", "home"])]
    asset: Option<Name>,
    /// The signer's account
    #[arg(long, requires = "asset")]
    account: Option<Name>,
    /// The signer, in a key-value store
    #[arg(long, requires = "reference", conflicts_with = "home")]
    client: Option<Name>,
}

impl extension::Signer for Signer {
    fn home(&self) -> Option<F> {
        match (&self.asset, &self.account) {
            (Some(asset), Some(account)) => Some(account_key(asset, account)),
            (Some(asset), None) => Some(asset_key(asset)),
            (None, _) => self.client.as_ref().map(client_key),
        }
    }
}
