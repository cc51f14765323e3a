//! Starting a service from records that no request wrote, as a benchmark does.
//!
//! Genesis declares such a state, and no verifier accepts it unless told to.

use rayon::prelude::*;
use sumac_protocol::{
    F,
    curve::Point,
    encoding::{Element, elements},
    memory::set_hash::hash_record,
    service::{Blinder, EpochNumber, Place},
};
use sumac_storage::{Record, Store, Table};

use crate::{
    StartError,
    folder::Folder,
    service::stored::{Tables, value_bytes},
};

/// Writes `record(0)` to `record(count − 1)`, each a distinct key with a value that is not zero, to a
/// folder that holds no service yet. Returns the commitment for [`Folder::create`].
pub fn preload(
    folder: &Folder,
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
        sum = sum + records.par_iter().map(|(key, value)| hash_record(*key, 0, value)).sum();
        let stored = |(key, value): &(F, Vec<F>)| {
            (key.to_bytes_be(), Record { time: 0, value: value_bytes(&elements(value)) })
        };
        store.preload(&records.iter().map(stored).collect::<Vec<_>>())?;
    }
    let opening = blinder.point(Place::state(EpochNumber(0), 0), sum);
    store.save(Table::Notes, b"preloaded", &opening)?;
    Ok(Element(opening.commit()))
}
