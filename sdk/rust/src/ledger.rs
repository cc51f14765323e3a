//! The ledger's operations, groups and views. Amounts are in an asset's smallest unit.

use sumac_apps::ledger as app;
pub use sumac_apps::ledger::{
    Account, Asset, Hold, Operation, Outcome, Verdict,
    account_statement::{Direction, Filter, Line, Movement},
};
use sumac_framework::app::Terms;
use sumac_protocol::{
    encoding::Amount,
    name::Name,
    signature::{PublicKey, SecretKey},
};
use sumac_wire::AnyRequest;

use crate::{AppClient, Client, Delivered, Items, Options, Receipt, Result};

/// A client of a ledger.
pub type Ledger = AppClient<app::Ledger>;

/// Creates an asset. Signed by the admin.
pub fn create_asset(asset: &str, owner: PublicKey, decimals: u8) -> Result<Operation> {
    Ok(Operation::CreateAsset { asset: asset.parse()?, owner, decimals })
}

/// Opens an account. Signed by the asset's owner.
pub fn open_account(asset: &str, account: &str, owner: PublicKey) -> Result<Operation> {
    Ok(Operation::OpenAccount { asset: asset.parse()?, account: account.parse()?, owner })
}

/// Issues new funds to the account `to`. Signed by the asset's owner.
pub fn issue(asset: &str, to: &str, amount: u128) -> Result<Operation> {
    Ok(Operation::Issue { asset: asset.parse()?, to: to.parse()?, amount: Amount(amount) })
}

/// Moves funds between two accounts. Signed by the owner of `from`.
pub fn transfer(asset: &str, from: &str, to: &str, amount: u128) -> Result<Operation> {
    let (asset, from, to) = (asset.parse()?, from.parse()?, to.parse()?);
    Ok(Operation::Transfer { asset, from, to, amount: Amount(amount) })
}

/// Takes funds of the account `from` out of circulation. Signed by the account's owner.
pub fn retire(asset: &str, from: &str, amount: u128) -> Result<Operation> {
    Ok(Operation::Retire { asset: asset.parse()?, from: from.parse()?, amount: Amount(amount) })
}

/// Reads an account's balance, with a receipt. Signed by the account's owner.
pub fn read(asset: &str, account: &str) -> Result<Operation> {
    Ok(Operation::Read { asset: asset.parse()?, account: account.parse()? })
}

/// Replaces the key of an account, an asset or, if neither is named, the admin. Signed by the old key.
pub fn rotate_key(
    asset: Option<&str>,
    account: Option<&str>,
    owner: PublicKey,
) -> Result<Operation> {
    let name = |name: Option<&str>| name.map(str::parse).transpose();
    Ok(Operation::RotateKey { asset: name(asset)?, account: name(account)?, owner })
}

/// Sets funds of `from` aside for `to`. Signed by the payer. The receipt's `seq` is the hold's number.
pub fn hold(
    asset: &str,
    from: &str,
    to: &str,
    amount: u128,
    expires_after: Option<u64>,
) -> Result<Operation> {
    let (asset, from, to) = (asset.parse()?, from.parse()?, to.parse()?);
    Ok(Operation::Hold { asset, from, to, amount: Amount(amount), expires_after })
}

/// Pays a hold's payee `amount`, or by default all of it, and returns the rest. Signed by the payee.
pub fn capture(
    asset: &str,
    hold: u64,
    from: &str,
    to: &str,
    amount: Option<u128>,
) -> Result<Operation> {
    let (asset, from, to) = (asset.parse()?, from.parse()?, to.parse()?);
    Ok(Operation::Capture { asset, hold, from, to, amount: amount.map(Amount) })
}

/// Returns all of a hold to the payer. Signed by the payee.
pub fn void(asset: &str, hold: u64, from: &str, to: &str) -> Result<Operation> {
    Ok(Operation::Void { asset: asset.parse()?, hold, from: from.parse()?, to: to.parse()? })
}

/// Returns an expired hold to the payer. Signed by the payer.
pub fn release(asset: &str, hold: u64, from: &str, to: &str) -> Result<Operation> {
    Ok(Operation::Release { asset: asset.parse()?, hold, from: from.parse()?, to: to.parse()? })
}

/// Leg `index` of a group, which has the reference `name/index`.
fn leg(
    name: &Name,
    legs: &[Operation],
    index: usize,
    options: &Options,
) -> Result<(Operation, Terms)> {
    let options = Options { reference: Some(format!("{name}/{index}")), ..options.clone() };
    Ok((Operation::Leg { group: name.clone(), legs: legs.to_vec(), index }, options.terms()?))
}

impl Client {
    /// Runs a ledger's group, so that all legs take effect or none. `options.reference` is its name.
    pub fn run_legs(
        &self,
        legs: &[(&SecretKey, Operation)],
        options: &Options,
    ) -> Result<Delivered> {
        let (keys, moves): (Vec<_>, Vec<_>) = legs.iter().cloned().unzip();
        self.run_named(options.terms()?.reference.as_ref(), |name| {
            let draft =
                |(index, &key)| leg(name, &moves, index, options).map(|(o, terms)| (o, terms, key));
            keys.iter().enumerate().map(draft).collect()
        })
    }

    /// Fetches an asset of a ledger or a bank, and [checks](Self::decimals) its decimals.
    pub fn asset(&self, asset: &str) -> Result<Asset> {
        let found: Asset = self.view("/asset", &[("asset", asset)])?;
        self.check_decimals(&asset.parse()?, found.decimals).map(|_| found)
    }

    /// Lists every asset of a ledger or a bank, and [checks](Self::decimals) their decimals.
    pub fn assets(&self) -> Items<Asset> {
        let client = self.clone();
        let check =
            move |found: Asset| client.check_decimals(&found.asset, found.decimals).map(|_| found);
        Box::new(self.items("/assets", ()).map(move |found| found.and_then(&check)))
    }
}

/// An app that keeps assets and accounts: the ledger, or a bank.
pub trait HasAccounts {}

impl HasAccounts for app::Ledger {}

impl<A: HasAccounts> AppClient<A> {
    /// Fetches an asset and checks its decimals. No proof covers its other fields.
    pub fn asset(&self, asset: &str) -> Result<Asset> {
        self.client.asset(asset)
    }

    /// Lists every asset, and checks their decimals.
    pub fn assets(&self) -> Items<Asset> {
        self.client.assets()
    }

    /// Fetches an account. No proof covers the answer.
    pub fn account(&self, asset: &str, account: &str) -> Result<Account> {
        self.client.view("/account", &[("asset", asset), ("account", account)])
    }

    /// Lists every account of an asset.
    pub fn accounts(&self, asset: &str) -> Items<Account> {
        self.client.items("/accounts", [("asset", asset)])
    }
}

impl Ledger {
    /// Runs a group, so that all legs take effect or none does. `options.reference` is its name.
    pub fn group(
        &self,
        legs: &[(&SecretKey, Operation)],
        options: &Options,
    ) -> Result<Vec<Receipt<Outcome>>> {
        Self::successes(self.client.run_legs(legs, options)?.acknowledge())
    }

    /// Signs leg `index` of a group that other parties sign too, under the name that all have agreed on.
    /// Whoever collects all the legs passes them to [`send_all`](Self::send_all), in order.
    pub fn prepare_leg(
        &self,
        key: &SecretKey,
        (name, legs): (&str, &[Operation]),
        index: usize,
        options: &Options,
    ) -> Result<AnyRequest> {
        let (leg, terms) = leg(&name.parse()?, legs, index, options)?;
        self.client.prepare(&leg, terms, key)
    }

    /// Lists the open holds on an account's funds, oldest first.
    pub fn holds_from(&self, asset: &str, account: &str) -> Items<Hold> {
        self.client.items("/holds", [("asset", asset), ("account", account), ("role", "payer")])
    }

    /// Lists the open holds that an account can capture, oldest first.
    pub fn holds_to(&self, asset: &str, account: &str) -> Items<Hold> {
        self.client.items("/holds", [("asset", asset), ("account", account), ("role", "payee")])
    }

    /// Lists the lines of an account's statement that match `filter`.
    pub fn statement(&self, filter: &Filter) -> Items<Line> {
        self.client.history("/statement", filter)
    }
}
