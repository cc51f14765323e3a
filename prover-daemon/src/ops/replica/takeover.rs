//! Becoming a published service's operator, with nothing but what is public.
//!
//! The proving keys and a new signing key are written first. One write to the store then holds the
//! takeover and the opening of the state, and `genesis.json` comes last. So an attempt that is cut
//! short can be repeated, and signs one takeover only.

use std::{collections::BTreeMap, path::Path};

use rayon::prelude::*;
use sumac_framework::app::{AnyApp, Registry};
use sumac_protocol::{
    F,
    commitment::PointOpening,
    curve::Point,
    encoding::{Element, scalars},
    keys::{KeySet, PINS_VERSION, Pins},
    memory::set_hash::{changes::Changes, hash_record},
    operator::Operator,
    trace::{self, Genesis, upgrade::Upgrade},
    verifier::{Bookmark, Progress, Trust, Verifier},
};
use sumac_storage::{Key, Record, Seal, StoreError, Table};

use super::{Replica, ReplicaError, to_stored};
use crate::{
    clock::now,
    execute::checking_reads,
    folder::{ADMIN_TOKEN, APP_TOKEN, Folder, FolderError, files},
    service::stored::{self, Inheritance, LogEntry, Put, Tables, encode},
};

/// The records that are hashed at a time.
const STRIDE: usize = 1 << 16;

/// Where a service stands for a verifier that keeps no log, such as a contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The number of epochs that the verifier has accepted.
    pub epochs: u64,
    /// The last sequence number in the accepted epochs.
    pub requests: u64,
    /// The commitment to the state after the accepted epochs.
    pub state: Element,
}

/// Makes `folder` the service that goes on from `standing`, given the Δ of every chunk up to there,
/// in order, and a folder of the proving keys that `genesis` names. Returns its takeover.
///
/// Its trace lacks those epochs, so only the verifier that accepted them can accept the next.
pub fn take_over(
    folder: &Folder,
    registry: &Registry,
    genesis: &Genesis,
    proving_keys: &Path,
    standing: Standing,
    changes: impl IntoIterator<Item = Changes>,
) -> Result<Upgrade, ReplicaError> {
    folder.require_free()?;
    let replica = Replica::new(folder, registry, genesis.clone(), true)?;
    folder.draft_genesis(genesis)?;
    let mut records = BTreeMap::new();
    for changes in changes {
        let changes = changes.unpack(replica.app.shape().value_fields)?;
        records.extend(changes.iter().map(to_stored));
    }
    records.retain(|_, record| record.outlives(u64::MAX));

    let Standing { epochs, requests, state } = standing;
    let opening = replica
        .open_state(records.iter().map(|(key, record)| Ok((*key, record.clone()))), state)?;
    match replica.store.durable() {
        found if found == (requests, epochs) => {}
        (0, 0) => {
            let seal = Seal { epoch: epochs, last: requests, sealed_at: now() };
            replica.store.adopt(seal, records.into_iter().collect(), Vec::new())?;
        }
        _ => return Err(FolderError::Taken(folder.path().to_owned()).into()),
    }

    if replica.store.inheritance()?.is_none() {
        let keys = sumac_keys::adopt(replica.app, proving_keys, &folder.keys(), &|_, _, _, _| ())?;
        if keys != genesis.keys {
            return Err(ReplicaError::OtherKeys);
        }
        let progress = Progress { epochs, requests, state, ..replica.progress() };
        replica.succeed(progress, None, opening, epochs)?;
    }
    replica.found()
}

impl Replica {
    /// Makes its folder the service's, from the last epoch that it has. Returns the takeover.
    ///
    /// `proving_keys` is shown the keys in force, and writes proving keys to the folder given. If
    /// those are others, the takeover puts them in force.
    pub fn promote<E: From<ReplicaError>>(
        self,
        proving_keys: impl FnOnce(&'static dyn AnyApp, &KeySet, &Path) -> Result<KeySet, E>,
    ) -> Result<Upgrade, E> {
        if self.store.inheritance().map_err(ReplicaError::from)?.is_none() {
            let progress = self.progress();
            let opening = self.open_state(self.store.records(&[0; 32]), progress.state)?;
            let authority = self.history.read().authority(&self.genesis);
            let in_force = authority.map_err(ReplicaError::from)?.keys;
            let made = self.folder.keys_since(progress.log.size());
            let new =
                Some(proving_keys(self.app, &in_force, &made)?).filter(|new| *new != in_force);
            if new.is_none() {
                self.keep_keys(&made).map_err(ReplicaError::from)?;
            }
            self.succeed(progress, new, opening, 0)?;
        }
        Ok(self.found()?)
    }

    /// Moves a folder of the keys in force to where a daemon looks for them.
    fn keep_keys(&self, made: &Path) -> Result<(), FolderError> {
        let place = self.folder.keys_since(self.history.read().keys_since());
        if place.exists() {
            fs_err::remove_dir_all(&place)?;
        }
        Ok(fs_err::rename(made, &place)?)
    }

    /// The opening of `state`, which has no blinding, if these are its records.
    fn open_state(
        &self,
        mut records: impl Iterator<Item = Result<(Key, Record), StoreError>>,
        state: Element,
    ) -> Result<PointOpening, ReplicaError> {
        let mut point = Point::IDENTITY;
        loop {
            let some = records.by_ref().take(STRIDE).map(|record| self.shown(record?));
            let some = some.collect::<Result<Vec<_>, _>>()?;
            if some.is_empty() {
                break;
            }
            point = point
                + some.par_iter().map(|r| hash_record(r.key.0, r.time, &scalars(&r.value))).sum();
        }
        let opening = PointOpening { point, ..PointOpening::ZERO };
        (opening.commit() == state.0).then_some(opening).ok_or(ReplicaError::OtherState)
    }

    /// Signs and stores the takeover that follows `progress`.
    fn succeed(
        &self,
        mut progress: Progress,
        keys: Option<KeySet>,
        opening: PointOpening,
        epochs_unseen: u64,
    ) -> Result<(), ReplicaError> {
        let (service, requests) = (self.genesis.id(), progress.requests);
        let seed = self.folder.secret_or_new(&Folder::operator_since(progress.log.size()))?;
        let operator = Operator::from_seed(seed.expose());
        let upgrade =
            Upgrade::sign(service, &progress.log, keys, &operator, Some((&operator, requests)));
        let start = Bookmark { progress: progress.clone(), ..self.history.read().bookmark.clone() };
        Verifier::resume(start, &Trust::everything(), self.app)?.verify_upgrade(&upgrade)?;

        let mut entries = self.reindex()?;
        let (leaf, checkpoint) = (upgrade.leaf(service), upgrade.checkpoint.clone());
        trace::append(&mut progress.log, leaf);
        entries.push(LogEntry { leaf, upgrade: Some(upgrade), progress, checkpoint }.to_put());
        let inheritance = Inheritance { requests, epochs_unseen, opening };
        entries.push((Table::Notes, Inheritance::KEY.to_vec(), encode(&inheritance)));
        self.change(|store| store.put(&entries))
    }

    /// What the app can make again of its index.
    fn reindex(&self) -> Result<Vec<Put>, StoreError> {
        let (mut entries, zeros) = (Vec::new(), vec![F::default(); self.app.shape().value_fields]);
        let value = |key: &F| Ok(self.record(Element(*key))?.map(|record| scalars(&record.value)));
        for record in self.store.records(&[0; 32]) {
            let key = stored::field(record?.0)?.0;
            let found = checking_reads(value, |read| {
                self.app.reindex(key, &mut |key| read(&key).unwrap_or_else(|| zeros.clone()))
            })?;
            let put = |(key, value): (Vec<u8>, _)| (Table::Index, stored::app_key(&key), value);
            entries.extend(found.into_iter().map(put));
        }
        Ok(entries)
    }

    /// Writes the files that make its folder a service's. Returns the takeover.
    fn found(self) -> Result<Upgrade, ReplicaError> {
        let (folder, history) = (&self.folder, self.history.read());
        let upgrades = &history.bookmark.upgrades;
        for name in [APP_TOKEN, ADMIN_TOKEN] {
            folder.secret_or_new(name)?;
        }
        let sets = [&self.genesis.keys].into_iter().chain(upgrades.iter().flat_map(|u| &u.keys));
        let keys = sets.flat_map(KeySet::pins).collect();
        let pins = Pins { version: PINS_VERSION, service: self.genesis.service, keys };
        folder.found(&self.genesis, &pins)?;
        files::remove(&folder.replica_mark())?;
        Ok(upgrades.last().expect("the takeover is stored").clone())
    }
}
