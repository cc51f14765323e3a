//! Reports the progress of work that many threads share.

use parking_lot::Mutex;

/// A function that is told each amount of work as it is finished.
pub(crate) type Advance<'a> = dyn Fn(usize) + Sync + 'a;

/// Returns an [`Advance`] that calls `report` with the work done so far and `total`, from one thread
/// at a time. The first report, of no work, is made at once.
pub(crate) fn meter(total: usize, report: impl Fn(u64, u64) + Sync) -> impl Fn(usize) + Sync {
    report(0, total as u64);
    let done = Mutex::new(0);
    move |work| {
        let mut done = done.lock();
        *done += work as u64;
        report(*done, total as u64);
    }
}
