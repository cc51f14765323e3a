//! Cutting the journal into batches, and having them proved.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sumac_protocol::keys::Role;
use sumac_storage::Table;

use super::{Failure, POLL, batch, persist, pool::Pool, wait_for};
use crate::{
    service::Service,
    stored::{Cut, StoredBatch, Tables},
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
            let Some((size, count)) = choose(&sizes, pending, due) else { return Ok(None) };
            let cut = Cut { epoch, first, count, size };
            service.store.save(
                Table::Batches,
                &first.to_be_bytes(),
                &StoredBatch { cut, proven: None },
            )?;
            Ok(Some(cut))
        });
        match next.ok_or(Failure::Stopped)? {
            None => _ = service.wait(POLL, |_| false),
            Some(cut) => {
                // What a full batch leaves over has only just arrived, and can wait for more.
                waiting_since = waiting_since.filter(|_| cut.count < sizes[sizes.len() - 1].1);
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

#[cfg(test)]
mod tests {
    use super::choose;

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
}
