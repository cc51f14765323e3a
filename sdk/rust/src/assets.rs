//! An asset's decimals, which turn what a person types into what is signed.
//!
//! Decimals are in no record, so no proof covers them. The client takes them from the admin's signed
//! `create_asset` and its receipt, and remembers them in the state folder.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sumac_apps::ledger::{Asset, MAX_DECIMALS, Operation, asset_key};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::Invalid;
use sumac_protocol::{encoding::Element, name::Name, signature::PublicKey};
use sumac_wire::{Code, ReceiptReport};

use crate::{Client, ClientError, Result};

/// Why an asset's decimals cannot be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum AssetError {
    #[error("\"{asset}\" has {known} decimals, and not {claimed}")]
    Changed { asset: Name, known: u8, claimed: u8 },
    #[error("there is no asset \"{asset}\": the name only shares its 64-bit id with \"{other}\"")]
    Collision { asset: Name, other: Name },
    #[error(
        "the service shows no `create_asset` for \"{0}\" that its admin has signed, as after a \
         takeover. The admin can sign it again, or you can state the decimals: see `sumac asset`"
    )]
    Unproved(Name),
}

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

    /// The decimals of an asset, if they are remembered. This makes no call.
    pub fn known_decimals(&self, asset: &Name) -> Option<u8> {
        Some(self.recall(asset).ok()??.decimals)
    }

    /// Returns `claimed` if the asset has that many decimals.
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

    /// The evidence for an asset's decimals: the receipts by which the admin's key has changed, in
    /// order, and then that of `create_asset`. It is empty if the user has stated them.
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
            *history = self.read_admin_history()?;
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

    fn read_admin_history(&self) -> Result<History> {
        let (mut history, taken_over) = (History::default(), self.was_taken_over());
        for report in self.unchecked_receipts(ADMIN_KEY, None) {
            let report = report?;
            match serde_json::from_str(report.request.operation.get()) {
                Ok(Operation::RotateKey { asset: None, account: None, owner }) => {
                    history.rotations.push((owner, report));
                }
                // A takeover loses the request that took effect. The first attempt to repeat it counts.
                Ok(Operation::CreateAsset { asset, decimals, .. })
                    if taken_over || report.outcome["result"] == "ok" =>
                {
                    let record = asset_key(&asset).to_bytes_be();
                    let first = history.creations.get(&record);
                    if first.is_none_or(|(.., first)| report.receipt.seq < first.receipt.seq) {
                        history.creations.insert(record, (asset, decimals, report));
                    }
                }
                _ => {}
            }
        }
        history.rotations.sort_by_key(|(_, report)| report.receipt.seq);
        Ok(history)
    }
}

/// What the admin has done that bears on decimals, with receipts that are not yet checked.
#[derive(Default)]
pub(crate) struct History {
    /// By the key of an asset's record: its name and its decimals.
    creations: HashMap<[u8; 32], (Name, u8, ReceiptReport)>,
    /// Each new key of the admin, in order.
    rotations: Vec<(PublicKey, ReceiptReport)>,
}

/// Names that share an id share a file, so that the second is noticed.
fn file_of(asset: &Name) -> String {
    format!("{}.json", Element(asset_key(asset)))
}
