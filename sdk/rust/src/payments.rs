//! A bank of the payment network. Amounts are in an asset's smallest unit, and `bank` is always the
//! other bank's service id.
//!
//! For what happens inside one bank, convert one of the [ledger's](crate::ledger) operations with
//! `try_into`.

pub use sumac_apps::payments::{Event, Link, Note, Operation, Outcome, Payment, Verdict};
use sumac_apps::payments::{Payments, salt};
use sumac_protocol::{
    encoding::{Amount, Element},
    field::power_of_two,
    signature::{PublicKey, SecretKey},
};
use sumac_wire::Code;

use crate::{
    AppClient, Client, ClientError, Delivered, Options, Receipt, Result, delivery::UNNAMED,
    ledger::HasAccounts,
};

/// A client of a bank.
pub type Bank = AppClient<Payments>;

impl HasAccounts for Payments {}

/// Names the key that returns notes for which there is no link. Signed by the admin.
pub fn appoint_relay(owner: PublicKey) -> Operation {
    Operation::AppointRelay { owner }
}

/// Links an asset to another bank, or changes the link's key. Signed by the asset's owner.
pub fn link(asset: &str, bank: Element, owner: PublicKey) -> Result<Operation> {
    Ok(Operation::Link { asset: asset.parse()?, bank, owner })
}

/// Raises the amount that the other bank may pay in. Signed by the asset's owner.
pub fn raise_limit(asset: &str, bank: Element, amount: u128) -> Result<Operation> {
    Ok(Operation::RaiseLimit { asset: asset.parse()?, bank, amount: Amount(amount) })
}

/// Lowers the amount that the other bank may pay in. Signed by the asset's owner.
pub fn lower_limit(asset: &str, bank: Element, amount: u128) -> Result<Operation> {
    Ok(Operation::LowerLimit { asset: asset.parse()?, bank, amount: Amount(amount) })
}

impl Client {
    /// Pays an account at another bank as [`Bank::pay`] does, but returns a refusal as a receipt.
    pub fn pay(
        &self,
        key: &SecretKey,
        (asset, from): (&str, &str),
        (bank, to): (Element, &str),
        amount: u128,
        options: &Options,
    ) -> Result<Delivered> {
        let terms = options.terms()?;
        self.run_named(terms.reference.as_ref(), |reference| {
            let (asset, from, to) = (asset.parse()?, from.parse()?, to.parse()?);
            // What is asked must not depend on the key, which may change before a retry.
            let salt = if terms.reference.is_none() && reference.as_str() == UNNAMED {
                Element(power_of_two(128))
            } else {
                salt(key, self.service, &asset, &from, reference)
            };
            let debit = Operation::Debit { asset, from, bank, to, amount: Amount(amount), salt };
            Ok(vec![(debit, terms.clone(), key)])
        })
    }
}

impl Bank {
    /// Pays the account `to` at another bank. The outcome has the hash of the payment's note.
    ///
    /// The note's salt is derived from `key` and the reference, so a repeated call pays only once.
    pub fn pay(
        &self,
        key: &SecretKey,
        (asset, from): (&str, &str),
        (bank, to): (Element, &str),
        amount: u128,
        options: &Options,
    ) -> Result<Receipt<Outcome>> {
        let delivered = self.client.pay(key, (asset, from), (bank, to), amount, options)?;
        Ok(Self::successes(delivered.acknowledge())?.swap_remove(0))
    }

    /// Lists an asset's links to other banks.
    pub fn links(&self, asset: &str) -> impl Iterator<Item = Result<Link>> {
        self.client.items("/links", [("asset", asset)])
    }

    /// Fetches what this bank has done with a note, or `None` if it has neither sent nor received it.
    pub fn note(&self, hash: Element) -> Result<Option<Payment>> {
        match self.client.view("/note", &[("note", &hash.to_string())]) {
            Err(ClientError::Problem(problem)) if problem.code == Code::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Lists the notes to `bank` that are not yet settled or refunded, oldest first.
    pub fn open_notes(&self, bank: Element) -> impl Iterator<Item = Result<Payment>> + use<> {
        self.client.items("/notes", [("bank", bank)])
    }
}
