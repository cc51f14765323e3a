//! A service's trace, a piece at a time.
//!
//! An epoch's line can be hundreds of megabytes long. It is read from the store a batch at a time, and
//! between pieces only a position is kept, so a reader who stops costs next to nothing.

use std::{iter, sync::Arc};

use serde::Serialize;
use sumac_protocol::{
    memory::set_hash::changes::Changes,
    service::Mode,
    trace::{End, Entry, Epoch, upgrade::Upgrade},
};
use sumac_storage::{StoreError, Table};

use crate::service::{
    Service,
    stored::{LogEntry, StoredEpoch, Tables, changes_key},
};

const MISSING: StoreError = StoreError::Damaged("a part of a closed epoch is missing");

/// Bytes of a trace. Nothing is read from the store until its piece is asked for.
pub(crate) type Pieces = Box<dyn Iterator<Item = Result<Vec<u8>, StoreError>> + Send>;

/// The trace as it stands. After genesis it leaves out the statements before the position `from`.
///
/// A store that is damaged, copied or restored may lack later statements, so its trace has no end mark.
pub(crate) fn pieces(service: &Arc<Service>, compact: bool, from: u64) -> Pieces {
    let at = service.clock.now().as_secs();
    let log = service.history.read().bookmark.progress.log.clone();
    let genesis =
        later(service, |service| Ok(line(&Entry::Genesis(service.genesis.clone().into()))));
    let source = service.clone();
    let statements = (from.max(1)..log.size()).flat_map(move |position| {
        statement(&source, position, compact).unwrap_or_else(|error| ready(Err(error)))
    });
    let signer = service.clone();
    let end = iter::once_with(move || {
        signer.store.require_trusted().ok()?;
        Some(Ok(line(&Entry::End(End::sign(signer.identity.id, &log, at, &signer.operator)))))
    });
    Box::new(genesis.chain(statements).chain(end.flatten()))
}

/// A whole entry, as a line.
pub(crate) fn line(entry: &Entry) -> Vec<u8> {
    json("", entry, "\n")
}

fn statement(service: &Arc<Service>, position: u64, compact: bool) -> Result<Pieces, StoreError> {
    let LogEntry { upgrade, progress, checkpoint, .. } =
        service.store.load(Table::Log, &position.to_be_bytes())?.ok_or(MISSING)?;
    let (number, checkpoint) = (progress.epochs, service.cosigned(position + 1, &checkpoint)?);
    let entry = if let Some(upgrade) = upgrade {
        Entry::Upgrade(Upgrade { checkpoint, ..upgrade })
    } else if let Some(stored) = service.epoch(number)? {
        return Ok(epoch(service, &stored, compact, checkpoint));
    } else {
        // An earlier operator's epoch is stored in one piece.
        let followed = service.store.followed(number, compact)?.ok_or(MISSING)?;
        Entry::Epoch(Epoch { checkpoint, ..followed })
    };
    Ok(ready(Ok(line(&entry))))
}

/// A closed epoch in pieces, which join to give exactly the [`line`] of its [`Entry::Epoch`].
fn epoch(
    service: &Arc<Service>,
    stored: &StoredEpoch,
    compact: bool,
    checkpoint: String,
) -> Pieces {
    let (number, sealed_at) = (stored.statement.number, stored.statement.sealed_at);
    let head = format!(r#"{{"epoch":{{"number":{number},"sealed_at":{sealed_at},"batches":["#);
    let batches = batches(service.clone(), stored, compact);
    let chunks = later(service, move |service| {
        Ok(json(r#"],"chunks":"#, &service.epoch(number)?.ok_or(MISSING)?.chunks, ""))
    });
    let published = if service.keys.mode == Mode::Published { stored.chunks.len() } else { 0 };
    let changes = changes(service.clone(), number, published as u64);
    let tail = later(service, move |service| {
        let StoredEpoch { balance, state, .. } = service.epoch(number)?.ok_or(MISSING)?;
        let trees = [json(r#","balance":"#, &balance, ""), json(r#","state":"#, &state, "")];
        let audit = service.tree_audit(number)?.map(|audit| json(r#","tree":"#, &audit, ""));
        Ok([
            trees.concat(),
            audit.unwrap_or_default(),
            json(r#","checkpoint":"#, &checkpoint, "}}\n"),
        ]
        .concat())
    });
    Box::new(ready(Ok(head.into())).chain(batches).chain(chunks).chain(changes).chain(tail))
}

fn batches(service: Arc<Service>, epoch: &StoredEpoch, compact: bool) -> Pieces {
    let mut first = epoch.first;
    Box::new((0..epoch.batches.len()).map(move |index| {
        let batch = service.batch_of(first)?.ok_or(MISSING)?;
        first = batch.cut.last() + 1;
        let entry = batch.proven.ok_or(MISSING)?.into_entry(compact);
        Ok(json(if index == 0 { "" } else { "," }, &entry, ""))
    }))
}

/// The member `changes`, which is left out if there are none.
fn changes(service: Arc<Service>, epoch: u64, count: u64) -> Pieces {
    Box::new((0..count).map(move |index| {
        let bytes = service.store.get(Table::Notes, &changes_key(epoch, index))?.ok_or(MISSING)?;
        let before = if index == 0 { r#","changes":["# } else { "," };
        Ok(json(before, &Changes(bytes), if index + 1 == count { "]" } else { "" }))
    }))
}

fn ready(piece: Result<Vec<u8>, StoreError>) -> Pieces {
    Box::new(iter::once(piece))
}

fn later(
    service: &Arc<Service>,
    read: impl FnOnce(&Service) -> Result<Vec<u8>, StoreError> + Send + 'static,
) -> Pieces {
    let service = service.clone();
    Box::new(iter::once_with(move || read(&service)))
}

fn json(before: &str, value: &impl Serialize, after: &str) -> Vec<u8> {
    let mut bytes = Vec::from(before);
    serde_json::to_writer(&mut bytes, value).expect("a trace is JSON");
    bytes.extend(after.as_bytes());
    bytes
}
