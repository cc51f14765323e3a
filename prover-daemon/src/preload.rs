//! Starting a service from records that no request wrote, as a benchmark does.
//!
//! Genesis declares such a state, and no verifier accepts it unless told to.

use rayon::prelude::*;
use sumac_framework::app::AnyApp;
use sumac_protocol::{
    F,
    curve::Point,
    encoding::{Element, elements},
    keys::Protocol,
    memory::{epoch_sum::tree::StateOpening, set_hash::hash_record},
    service::{Blinder, EpochNumber, Place},
};
use sumac_storage::{Record, Store, Table};

use crate::{
    StartError,
    epochs::epoch_sum::tree,
    folder::Folder,
    service::stored::{Tables, value_bytes},
};

/// Writes `record(0)` to `record(count − 1)`, each a distinct key with a value that is not zero, to a
/// folder that holds no service yet. Returns the commitment for [`Folder::create`], whose keys have to
/// be for `app` and `protocol`.
pub fn preload(
    folder: &Folder,
    app: &dyn AnyApp,
    protocol: Protocol,
    count: u64,
    record: impl Fn(u64) -> (F, Vec<F>) + Sync,
) -> Result<Element, StartError> {
    const STRIDE: u64 = 1 << 16;
    folder.require_free()?;
    let blinder = Blinder::new(folder.secret_or_new("blinding.key")?.expose());
    let store = Store::create(&folder.store(), &folder.store_key()?)?;
    let mut sum = Point::IDENTITY;
    for start in (0..count).step_by(STRIDE as usize) {
        let records: Vec<_> =
            (start..count.min(start + STRIDE)).into_par_iter().map(&record).collect();
        if protocol == Protocol::SetHash {
            sum = sum + records.par_iter().map(|(key, value)| hash_record(*key, 0, value)).sum();
        }
        let stored = |(key, value): &(F, Vec<F>)| {
            (key.to_bytes_be(), Record { time: 0, value: value_bytes(&elements(value)) })
        };
        store.preload(&records.iter().map(stored).collect::<Vec<_>>())?;
    }
    if protocol == Protocol::EpochSum {
        // The store has sorted the records, which the chain of leaves needs.
        let root = tree::plant(&store, app.shape().value_fields, store.records(&[0; 32]))?;
        return Ok(Element(StateOpening::after(&blinder, EpochNumber(0), root).commit()));
    }
    let opening = blinder.point(Place::state(EpochNumber(0), 0), sum);
    store.save(Table::Notes, b"preloaded", &opening)?;
    Ok(Element(opening.commit()))
}
