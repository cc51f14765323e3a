//! Checking a table against a service: its assets, its accounts, its keys, and what has run before.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    iter,
};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use sumac_apps::ledger::{Account, Asset, Operation, account_key, asset_key};
use sumac_auditor::progress::bar;
use sumac_circuits::slot::ADMIN_KEY;
use sumac_protocol::{F, encoding::Element, name::Name, signature::SecretKey};
use sumac_sdk::{Bindings, Client, ClientError, Wallet};
use sumac_wire::{Code, Home};

use super::{
    Row, Summary, Table,
    error::Findings,
    names::{self, NewNames, likenesses},
};
use crate::apps::ledger::request::{DECIMALS, require_ledger};

/// The rows that are in memory at once.
const CHUNK: usize = sumac_wire::MAX_BULK_ITEMS;

/// The keys that an import signs with.
pub struct Keys {
    /// The seed from which the keys of assets and accounts are derived.
    pub wallet: Wallet,
    /// The admin's key, which is needed only if an asset has to be created.
    pub admin: Option<SecretKey>,
}

impl Keys {
    fn admin(&self) -> Result<SecretKey> {
        self.admin.clone().context("a new asset needs the admin's key: pass --admin-key")
    }

    pub(super) fn signer(&self, operation: &Operation) -> Result<SecretKey> {
        self.wallet.ledger_signer(operation).map_or_else(|| self.admin(), Ok)
    }
}

/// What the user has said about an import.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The decimal places of new assets.
    pub decimals: u8,
    /// Whether missing assets and accounts are opened, or are an error.
    pub create: bool,
    /// Whether the rows that may have run before are left out.
    pub skip_doubtful: bool,
    /// Whether the user has stated that no row ran before the service was taken over.
    pub new_since_takeover: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { decimals: DECIMALS, create: true, skip_doubtful: false, new_since_takeover: false }
    }
}

/// A record's key, in a form that can be hashed.
pub(super) type Key = [u8; 32];

pub(super) fn key(home: F) -> Key {
    home.to_bytes_be()
}

/// A table that can be sent to a service.
pub struct Plan<'a> {
    pub(super) client: &'a Client,
    pub(super) table: &'a Table,
    pub(super) settings: Settings,
    decimals: BTreeMap<Name, u8>,
    /// The assets that would be created.
    pub(super) new_assets: Vec<Name>,
    /// The records that the table names and the service has.
    pub(super) homes: HashMap<Key, Home>,
    pub(super) bindings: Bindings,
    /// For each row, whether it is still to run.
    pub(super) pending: Vec<bool>,
    /// What became of the rows that are not pending.
    pub(super) summary: Summary,
}

impl<'a> Plan<'a> {
    /// Checks the table's assets, amounts and names against the service. No row is pending yet.
    pub(super) fn look_up(
        client: &'a Client,
        table: &'a Table,
        settings: Settings,
    ) -> Result<Self> {
        require_ledger(client)?;
        let mut plan = Self {
            client,
            table,
            settings,
            decimals: BTreeMap::new(),
            new_assets: Vec::new(),
            homes: look_up_homes(client, table)?,
            bindings: client.bindings(table.rows().map(|row| (row.home(), row.reference)))?,
            pending: Vec::new(),
            summary: Summary::default(),
        };
        plan.find_assets()?;
        table.rows().try_for_each(|row| plan.operation(&row).map(drop))?;
        plan.check_new_names()?;
        Ok(plan)
    }

    /// The decimals of one of the table's assets.
    pub fn decimals(&self, asset: &Name) -> u8 {
        self.decimals[asset]
    }

    /// The accounts that would be opened: each with the first line that names it, and its asset.
    pub fn new_accounts(&self) -> impl Iterator<Item = (u64, Name, Name)> {
        let mut seen = HashSet::new();
        self.pending_rows().flat_map(named).filter(move |(_, asset, account)| {
            self.is_new(asset, account) && seen.insert(key(account_key(asset, account)))
        })
    }

    /// The rows that would run.
    pub fn pending_rows(&self) -> impl Iterator<Item = Row> {
        self.table.rows().zip(&self.pending).filter_map(|(row, pending)| pending.then_some(row))
    }

    pub(super) fn operation(&self, row: &Row) -> Result<Operation> {
        Ok(row.operation(self.decimals(&row.asset))?)
    }

    /// Fails unless `keys` own every record that would sign.
    pub fn check_keys(&self, keys: &Keys) -> Result<()> {
        let owns = |home: F, signer: SecretKey| {
            let found = self.homes.get(&key(home));
            found.is_none_or(|found| found.owner == Element::from(signer.public()))
        };
        if !self.new_assets.is_empty() {
            ensure!(owns(ADMIN_KEY, keys.admin()?), "the key given is not the admin's");
        }
        let mut checked = HashSet::new();
        for row in self.pending_rows().filter(|row| checked.insert(key(row.home()))) {
            let reason = "its signer's key is not the one that this seed gives";
            ensure!(owns(row.home(), keys.signer(&self.operation(&row)?)?), row.error(reason));
        }
        for (line, asset, _) in self.new_accounts() {
            let home = asset_key(&asset);
            let is_fine = !checked.insert(key(home)) || owns(home, keys.wallet.asset(&asset));
            ensure!(is_fine, "line {line}: this seed does not give the key that opens its account");
        }
        Ok(())
    }

    fn is_new(&self, asset: &Name, account: &Name) -> bool {
        !self.homes.contains_key(&key(account_key(asset, account)))
    }

    fn find_assets(&mut self) -> Result<()> {
        for (asset, &line) in &self.table.assets {
            let is_known = self.client.known_decimals(asset).is_some();
            let decimals = if is_known || self.homes.contains_key(&key(asset_key(asset))) {
                self.client.decimals(asset).with_context(|| format!("line {line}"))?
            } else {
                names::check_asset(asset, line)?;
                ensure!(self.settings.create, "line {line}: there is no asset \"{asset}\"");
                self.new_assets.push(asset.clone());
                self.settings.decimals
            };
            self.decimals.insert(asset.clone(), decimals);
        }
        if self.new_assets.is_empty() {
            return Ok(());
        }
        let mut new = HashMap::new();
        for asset in &self.new_assets {
            new.extend(likenesses(asset).into_iter().map(|form| (form, asset)));
        }
        for existing in self.client.items::<Asset>("/assets", ()) {
            let existing = existing?.asset;
            if let Some(new) = likenesses(&existing).iter().find_map(|form| new.get(form)) {
                bail!(
                    "the service has the asset \"{existing}\": spell \"{new}\" that way, or create it first"
                );
            }
        }
        Ok(())
    }

    fn check_new_names(&self) -> Result<()> {
        let (mut missing, mut assets) = (Findings::default(), HashSet::new());
        for (line, asset, account) in self.table.rows().flat_map(named) {
            if self.is_new(&asset, &account) {
                missing.add(line, format_args!("\"{asset}\" has no account \"{account}\""));
                assets.insert(asset);
            }
        }
        if !self.settings.create {
            return Ok(missing.stop("Open the accounts first, or leave out --no-create")?);
        }
        let mut names =
            NewNames::of(self.table.rows(), |asset, account| self.is_new(asset, account));
        for asset in assets.iter().filter(|asset| !self.new_assets.contains(asset)) {
            for existing in self.client.items::<Account>("/accounts", [("asset", asset)]) {
                match existing {
                    // A takeover loses the names.
                    Err(ClientError::Problem(problem)) if problem.code == Code::NotFound => {}
                    existing => names.compare(asset, &existing?.account),
                }
            }
        }
        Ok(names.finish()?)
    }
}

/// The accounts that a row names, each with its line and its asset.
fn named(row: Row) -> Vec<(u64, Name, Name)> {
    row.accounts().map(|account| (row.line, row.asset.clone(), account.clone())).collect()
}

/// `items`, [`CHUNK`] at a time.
pub(super) fn chunks<T>(mut items: impl Iterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    iter::from_fn(move || Some(items.by_ref().take(CHUNK).collect::<Vec<_>>()))
        .take_while(|chunk| !chunk.is_empty())
}

fn look_up_homes(client: &Client, table: &Table) -> Result<HashMap<Key, Home>> {
    let (bar, mut seen) = (bar("checking names", table.len() as u64), HashSet::new());
    let accounts = table.rows().inspect(|_| bar.inc(1)).flat_map(named);
    let accounts = accounts.map(|(_, asset, account)| account_key(&asset, &account));
    let records = table.assets.keys().map(asset_key).chain([ADMIN_KEY]).chain(accounts);
    let mut homes = HashMap::new();
    for records in chunks(records.filter(|&record| seen.insert(key(record)))) {
        let look_up = |record: F| Ok(client.home(record)?.map(|home| (key(record), home)));
        let found = records.into_par_iter().map(look_up).collect::<Result<Vec<_>>>()?;
        homes.extend(found.into_iter().flatten());
    }
    Ok(homes)
}
