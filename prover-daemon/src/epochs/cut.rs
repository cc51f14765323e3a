//! Cutting the journal into batches.
//!
//! The trace shows each batch's count of requests and its circuit's size, and a batch cannot split a
//! group. So that the size shows no group, it follows from the count alone, by a rule under which
//! single requests lead to every count too.

use std::time::{Duration, Instant};

use sumac_protocol::keys::Role;
use sumac_storage::StoreError;

use super::{
    stage::{Failure, RECHECK, persist, wait_while_paused},
    store::save_batch,
};
use crate::service::{
    Service,
    stored::{Cut, StoredBatch, Tables},
};

/// A request circuit's size and its slots.
type Size = (u8, u32);

/// Cuts batches for as long as the service runs, and gives each to `take` once the cut is durable.
pub(super) fn run(
    service: &Service,
    deadline: Duration,
    take: impl Fn(Cut) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let sizes: Vec<Size> =
        service.circuits(Role::Request).map(|key| (key.size, key.capacity)).collect();
    // Once a batch is cut, a failure must not start the stage again and queue it a second time.
    let queue = |cut: Cut| {
        wait_while_paused(service)?;
        persist(service, || take(cut)).ok_or(Failure::Stopped)
    };

    // First, the batches that an earlier process cut and did not prove.
    let (mut first, mut epoch) =
        service.marks(|marks| (marks.finalised + 1, marks.epochs_closed + 1));
    let mut unproven = Vec::new();
    for batch in service.store.batches_from(first) {
        let cut = batch?.cut;
        (first, epoch) = (cut.last() + 1, cut.epoch);
        service.mark(|marks| marks.count(&cut));
        unproven.extend(service.marks(|marks| !marks.is_proven(cut.first)).then_some(cut));
    }
    unproven.into_iter().try_for_each(queue)?;

    let (mut waiting_since, mut seen, mut pause) = (None, 0, Duration::ZERO);
    while service.wait_for_news(&mut seen, pause) {
        wait_while_paused(service)?;
        // Each turn either cuts a batch, or says how long there is nothing to do unless news comes.
        let turn = || {
            let (durable, sealed) = service.store.durable();
            let seal = if epoch <= sealed { service.store.seal_of(epoch)? } else { None };
            let pending = seal.map_or(durable, |seal| seal.last) + 1 - first;
            if pending == 0 {
                (epoch, waiting_since) = (epoch + u64::from(seal.is_some()), None);
                return Ok(if seal.is_some() { Duration::ZERO } else { RECHECK });
            }
            let left =
                deadline.saturating_sub(waiting_since.get_or_insert_with(Instant::now).elapsed());
            let is_full = pending >= service.largest_batch().into();
            if seal.is_none() && !is_full && !left.is_zero() {
                return Ok(left.min(RECHECK));
            }
            let carries = |count| Ok(service.entry(first + u64::from(count) - 1)?.carries);
            let (size, count) =
                choose(&sizes, pending, carries)?.ok_or(Failure::GroupTooLong(first))?;
            let cut = Cut { epoch, first, count, size };
            save_batch(service, &StoredBatch { cut, proven: None })?;
            // What a full batch leaves over has only just arrived, and can wait for more.
            (first, waiting_since) = (cut.last() + 1, waiting_since.filter(|_| !is_full));
            queue(cut).map(|()| Duration::ZERO)
        };
        pause = persist(service, turn).ok_or(Failure::Stopped)?;
    }
    Ok(())
}

/// The size and count of the next batch: as many of the `pending` requests as the largest circuit
/// takes without splitting a group, in the smallest circuit that holds them. `carries` says whether a
/// batch of a given count would split a group.
///
/// Filling a smaller circuit first would waste fewer slots. But a group that is too long for that
/// circuit would then be the only reason for a larger one to be nearly empty.
fn choose(
    sizes: &[Size],
    pending: u64,
    carries: impl Fn(u32) -> Result<bool, StoreError>,
) -> Result<Option<Size>, StoreError> {
    let largest = sizes.last().map_or(0, |&(_, slots)| slots);
    for count in (1..=pending.min(largest.into()) as u32).rev() {
        if !carries(count)? {
            return Ok(sizes.iter().find(|size| size.1 >= count).map(|size| (size.0, count)));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::{Size, choose};

    const SIZES: [Size; 3] = [(14, 2), (16, 9), (18, 40)];

    /// The first batch of pending groups of these lengths, where a single request counts as 1.
    fn cut(groups: &[u32]) -> Option<Size> {
        let ends: Vec<u32> = (1..=groups.len()).map(|n| groups[..n].iter().sum()).collect();
        choose(&SIZES, ends[ends.len() - 1].into(), |count| Ok(!ends.contains(&count))).unwrap()
    }

    #[test]
    fn a_batch_takes_all_that_fits_in_the_smallest_circuit_and_splits_no_group() {
        let cases: [(&[u32], _); 8] = [
            (&[1], Some((14, 1))),
            (&[1, 1], Some((14, 2))),
            (&[1, 1, 1], Some((16, 3))),
            (&[1, 2], Some((16, 3))),
            (&[2, 8], Some((18, 10))),
            (&[1; 500], Some((18, 40))),
            (&[8, 8, 8, 8, 3, 8], Some((18, 35))),
            (&[41], None),
        ];
        for (groups, expected) in cases {
            assert_eq!(cut(groups), expected, "{groups:?}");
        }
    }

    #[test]
    fn a_batch_with_a_group_anywhere_looks_like_one_of_single_requests() {
        for (before, after) in (0..45).flat_map(|before| (0..45).map(move |after| (before, after)))
        {
            for legs in 2..=8 {
                let groups = [vec![1; before], vec![legs], vec![1; after]].concat();
                let (size, count) = cut(&groups).unwrap();
                assert_eq!(cut(&vec![1; count as usize]), Some((size, count)), "{groups:?}");
                let pending = groups.iter().sum::<u32>();
                assert!(count == pending || pending > SIZES[2].1, "{groups:?}");
            }
        }
    }
}
