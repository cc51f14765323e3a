//! An asset's decimals, which turn what a person types into what is signed.
//!
//! Decimals are in no record, so no proof covers them. The client takes them from the admin's signed
//! `create_asset` and its receipt, and remembers them in the state folder.

use serde::{Deserialize, Serialize};
use sumac_apps::ledger::{Asset, MAX_DECIMALS, asset_key};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::Invalid;
use sumac_protocol::{encoding::Element, name::Name};
use sumac_wire::{Code, ReceiptReport};

use crate::{AssetError, Client, ClientError, Result, admin_history::AdminHistory};

/// What is remembered of an asset.
#[derive(Serialize, Deserialize)]
struct Known {
    asset: Name,
    decimals: u8,
    /// What [`Client::asset_origin`] returned. It is empty if the user has stated the decimals.
    origin: Vec<ReceiptReport>,
}

impl Client {
    /// Returns a ledger or bank asset's decimals. Fails if the operator now reports different ones.
    pub fn decimals(&self, asset: &Name) -> Result<u8> {
        let shown: Option<Asset> = self.api.find("/asset", &[("asset", asset.as_str())])?;
        match shown {
            Some(shown) => self.check_decimals(asset, shown.decimals),
            None if self.recall(asset)?.is_none() && self.home(asset_key(asset))?.is_none() => {
                Err(Code::NotFound.because(format!("there is no asset \"{asset}\"")).into())
            }
            None => Ok(self.establish(asset)?.decimals),
        }
    }

    /// Returns an asset's decimals if the state folder has them, without calling the service.
    pub fn known_decimals(&self, asset: &Name) -> Option<u8> {
        Some(self.recall(asset).ok()??.decimals)
    }

    /// Returns `claimed` if the asset has that many decimals, and otherwise fails.
    pub fn check_decimals(&self, asset: &Name, claimed: u8) -> Result<u8> {
        match self.establish(asset)?.decimals {
            known if known == claimed => Ok(known),
            known => Err(AssetError::Changed { asset: asset.clone(), known, claimed }.into()),
        }
    }

    /// Remembers an asset's decimals on the user's own word, if the service has no evidence for them.
    pub fn state_decimals(&self, asset: &Name, decimals: u8) -> Result<()> {
        if decimals > MAX_DECIMALS {
            return Err(Invalid(format!("an asset has at most {MAX_DECIMALS} decimals")).into());
        }
        match self.check_decimals(asset, decimals) {
            Err(ClientError::Asset(AssetError::Unproved(asset))) => {
                self.remember(&Known { asset, decimals, origin: Vec::new() })
            }
            checked => checked.map(drop),
        }
    }

    /// Returns the evidence for an asset's decimals: the receipts that changed the admin's key, in
    /// order, and then the receipt of `create_asset`. The list is empty if the user stated the decimals.
    pub fn asset_origin(&self, asset: &Name) -> Result<Vec<ReceiptReport>> {
        Ok(self.establish(asset)?.origin)
    }

    fn recall(&self, asset: &Name) -> Result<Option<Known>> {
        let known: Option<Known> =
            self.state.folder("assets").read(&file_of(asset)).map_err(ClientError::State)?;
        match known {
            Some(Known { asset: other, .. }) if other != *asset => {
                Err(AssetError::Collision { asset: asset.clone(), other }.into())
            }
            known => Ok(known),
        }
    }

    fn remember(&self, known: &Known) -> Result<()> {
        self.state.folder("assets").write(&file_of(&known.asset), known).map_err(ClientError::State)
    }

    fn establish(&self, asset: &Name) -> Result<Known> {
        if let Some(known) = self.recall(asset)? {
            return Ok(known);
        }
        // One reading of the admin's receipts serves every asset that existed by then.
        let mut history = self.shared.admin_history.lock();
        let record = asset_key(asset).to_bytes_be();
        if !history.creations.contains_key(&record) {
            let taken_over = self.was_taken_over();
            *history = AdminHistory::read(self.unchecked_receipts(ADMIN_KEY, None), taken_over)?;
        }
        let unproved = || AssetError::Unproved(asset.clone());
        let (name, decimals, creation) = history.creations.get(&record).ok_or_else(unproved)?;

        let (mut admin, mut origin) = (self.shared.genesis.charter.admin, Vec::new());
        let rotations = history.rotations.iter().map(|(owner, report)| (Some(*owner), report));
        let rotations =
            rotations.take_while(|(_, report)| report.receipt.seq < creation.receipt.seq);
        for (successor, report) in rotations.chain([(None, creation)]) {
            self.check(report)?;
            if report.request.signer != Some(admin) {
                return Err(unproved().into());
            }
            admin = successor.unwrap_or(admin);
            origin.push(report.clone());
        }
        if name != asset {
            return Err(AssetError::Collision { asset: asset.clone(), other: name.clone() }.into());
        }
        let known = Known { asset: asset.clone(), decimals: *decimals, origin };
        self.remember(&known).map(|()| known)
    }
}

/// Names that share an id share a file, so that the second is noticed.
fn file_of(asset: &Name) -> String {
    format!("{}.json", Element(asset_key(asset)))
}
