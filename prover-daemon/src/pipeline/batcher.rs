//! Cutting the journal into batches, and having them proved.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sumac_protocol::keys::Role;
use sumac_storage::{StoreError, Table};

use super::{Failure, POLL, batch, persist, pool::Pool, wait_for};
use crate::{
    service::Service,
    stored::{Cut, JournalEntry, StoredBatch, Tables, decode},
};

/// A request circuit's size and its slots.
type Size = (u8, u32);

pub(super) fn run(service: &Arc<Service>, pool: &Pool, deadline: Duration) -> Result<(), Failure> {
    let circuits = service.keys.circuits.iter().filter(|key| key.role == Role::Request);
    let sizes: Vec<Size> = circuits.map(|key| (key.size, key.capacity)).collect();
    // Once a batch is cut, a failure must not start the stage again and queue it a second time.
    let queue = |cut: Cut| {
        wait_for(service, |_| true)?;
        persist(service, || batch::prove(service, pool, cut)).ok_or(Failure::Stopped)
    };

    // First, the batches that an earlier process cut and did not prove.
    let (mut first, mut epoch) =
        service.marks(|marks| (marks.finalised + 1, marks.epochs_closed + 1));
    let mut unproven = Vec::new();
    for batch in service.store.batches_from(first) {
        let StoredBatch { cut, proven } = batch?;
        (first, epoch) = (cut.last() + 1, cut.epoch);
        service.mark(|marks| marks.count(&cut));
        unproven.extend(proven.is_none().then_some(cut));
    }
    unproven.into_iter().try_for_each(queue)?;

    let mut waiting_since = None;
    loop {
        wait_for(service, |_| true)?;
        let next = persist(service, || {
            let (durable, sealed) = service.store.durable();
            let seal = if epoch <= sealed { service.store.seal_of(epoch)? } else { None };
            let pending = seal.map_or(durable, |seal| seal.last) + 1 - first;
            if pending == 0 {
                (epoch, waiting_since) = (epoch + u64::from(seal.is_some()), None);
                return Ok(None);
            }
            let due = seal.is_some()
                || waiting_since.get_or_insert_with(Instant::now).elapsed() >= deadline;
            let Some((_, wanted)) = choose(&sizes, pending, due) else { return Ok(None) };
            let carries = |count: u32| {
                let last = first + u64::from(count) - 1;
                Ok(decode::<JournalEntry>(&service.store.entries(last..=last)?[0])?.carries)
            };
            let (size, count) = spare_groups(&sizes, pending, wanted, carries)?
                .ok_or(Failure::GroupTooLong(first))?;
            let cut = Cut { epoch, first, count, size };
            service.store.save(
                Table::Batches,
                &first.to_be_bytes(),
                &StoredBatch { cut, proven: None },
            )?;
            // What a full batch leaves over has only just arrived, and can wait for more.
            waiting_since = waiting_since.filter(|_| wanted < sizes[sizes.len() - 1].1);
            Ok(Some(cut))
        });
        match next.ok_or(Failure::Stopped)? {
            None => _ = service.wait(POLL, |_| false),
            Some(cut) => {
                service.mark(|marks| marks.count(&cut));
                first = cut.last() + 1;
                queue(cut)?;
            }
        }
    }
}

/// The size and count of the next batch, out of `pending` requests.
///
/// Only the largest circuit is cut before its time. After that, the smallest circuit that takes them
/// all is used, unless it would be under half full and a smaller one can be filled instead.
fn choose(sizes: &[Size], pending: u64, due: bool) -> Option<Size> {
    match sizes.iter().position(|&(_, capacity)| pending < capacity.into()) {
        None => sizes.last().copied(),
        Some(_) if !due => None,
        Some(index) if index > 0 && 2 * pending < sizes[index].1.into() => Some(sizes[index - 1]),
        Some(index) => Some((sizes[index].0, pending as u32)),
    }
}

/// The batch nearest to `wanted` requests that splits no group. `carries` says whether one of a given
/// count would. The batch stops short of a group at its end, and grows to hold one at its start.
fn spare_groups(
    sizes: &[Size],
    pending: u64,
    wanted: u32,
    carries: impl Fn(u32) -> Result<bool, StoreError>,
) -> Result<Option<Size>, StoreError> {
    for &(_, capacity) in sizes.iter().filter(|&&(_, capacity)| capacity >= wanted) {
        for count in (1..=pending.min(capacity.into()) as u32).rev() {
            if !carries(count)? {
                return Ok(sizes.iter().find(|size| size.1 >= count).map(|size| (size.0, count)));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::{choose, spare_groups};

    #[test]
    fn a_batch_is_cut_when_full_or_due_and_wastes_little() {
        let sizes = [(14, 2), (16, 11), (18, 46)];
        let cases = [
            (45, false, None),
            (46, false, Some((18, 46))),
            (500, false, Some((18, 46))),
            (1, true, Some((14, 1))),
            (2, true, Some((14, 2))),
            (5, true, Some((14, 2))),
            (6, true, Some((16, 6))),
            (22, true, Some((16, 11))),
            (23, true, Some((18, 23))),
        ];
        for (pending, due, expected) in cases {
            assert_eq!(choose(&sizes, pending, due), expected, "{pending} pending");
        }
    }

    #[test]
    fn no_batch_ends_inside_a_group() {
        let sizes = [(14, 2), (16, 9)];
        // The lengths of the pending groups, where a request of none counts as 1.
        let cases: [(&[u32], _); 6] = [
            (&[1, 1, 1], Some((14, 2))),
            (&[1, 2], Some((14, 1))),
            (&[3, 1], Some((16, 4))),
            (&[8, 1, 8], Some((16, 9))),
            (&[2, 8], Some((14, 2))),
            (&[10], None),
        ];
        for (groups, expected) in cases {
            let ends: Vec<u32> = (1..=groups.len()).map(|n| groups[..n].iter().sum()).collect();
            let pending = ends[ends.len() - 1].into();
            let (_, wanted) = choose(&sizes, pending, true).unwrap();
            let cut = spare_groups(&sizes, pending, wanted, |count| Ok(!ends.contains(&count)));
            assert_eq!(cut.unwrap(), expected, "{groups:?}");
        }
    }
}
