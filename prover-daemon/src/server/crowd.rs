//! The open connections, and which of them has to go when there is no room.
//!
//! A *stranger* is a connection whose latest call, if it has made one, bore no valid token. Auditors
//! are strangers too, so to refuse newcomers would let a few idle callers shut them all out. Room is
//! made instead, by closing the stranger that has gone longest without a call or a piece of an answer.

use std::{collections::HashMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The most bytes of long answers that wait for strangers to read them.
const MAX_STRANGERS_BYTES: usize = 128 << 20;

/// This many strangers may hold an answer of any length. A replica sends an epoch as one piece, and
/// its followers must not close one another's connections.
const MIN_STRANGERS_SERVED: usize = 8;

#[derive(Default)]
pub(super) struct Crowd(Mutex<Members>);

#[derive(Default)]
struct Members {
    by_id: HashMap<u64, Member>,
    next_id: u64,
}

struct Member {
    has_bearer: bool,
    active_at: Instant,
    /// The bytes of public answers that it has yet to read.
    held_bytes: usize,
    closing: Arc<Notify>,
}

/// One connection's membership. It ends when the connection [leaves](Self::leave), or has to go.
pub(super) struct Seat {
    crowd: Arc<Crowd>,
    id: u64,
    closing: Arc<Notify>,
}

/// Bytes that count against the strangers' limit until this is dropped.
pub(super) struct Share {
    seat: Arc<Seat>,
    bytes: usize,
}

impl Crowd {
    pub fn join(self: &Arc<Self>) -> Arc<Seat> {
        let (mut members, closing) = (self.0.lock(), Arc::<Notify>::default());
        let (id, active_at) = (members.next_id, Instant::now());
        members.next_id += 1;
        let member =
            Member { has_bearer: false, active_at, held_bytes: 0, closing: closing.clone() };
        members.by_id.insert(id, member);
        Arc::new(Seat { crowd: self.clone(), id, closing })
    }

    /// Closes the idlest stranger, if there are more than `most`. Returns whether it did.
    pub fn thin_out(&self, most: usize) -> bool {
        let (mut members, is_stranger) = (self.0.lock(), |member: &Member| !member.has_bearer);
        let strangers = members.by_id.values().filter(|member| is_stranger(member)).count();
        strangers > most && members.close_idlest(is_stranger)
    }
}

impl Members {
    fn close_idlest(&mut self, among: impl Fn(&Member) -> bool) -> bool {
        let candidates = self.by_id.iter().filter(|(_, member)| among(member));
        let idlest = candidates.min_by_key(|&(id, member)| (member.active_at, id));
        let idlest = idlest.map(|(id, _)| *id).and_then(|id| self.by_id.remove(&id));
        idlest.inspect(|member| member.closing.notify_one()).is_some()
    }

    fn hold_too_much(&self) -> bool {
        let held = || self.by_id.values().map(|member| member.held_bytes).filter(|&held| held > 0);
        held().sum::<usize>() > MAX_STRANGERS_BYTES && held().count() > MIN_STRANGERS_SERVED
    }
}

impl Seat {
    /// Notes that a call has begun, which has shown no token yet.
    pub fn begin_call(&self) {
        self.with(|member| (member.has_bearer, member.active_at) = (false, Instant::now()));
    }

    pub fn note_bearer(&self) {
        self.with(|member| member.has_bearer = true);
    }

    pub fn note_progress(&self) {
        self.with(|member| member.active_at = Instant::now());
    }

    pub fn has_bearer(&self) -> bool {
        self.with(|member| member.has_bearer).unwrap_or(false)
    }

    /// Counts a piece of an answer, and closes other strangers until there is room for it.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Share {
        self.with(|member| member.held_bytes += bytes);
        let mut members = self.crowd.0.lock();
        while members.hold_too_much() {
            members.close_idlest(|member| member.held_bytes > 0);
        }
        Share { seat: self.clone(), bytes }
    }

    /// Returns once the connection has to go.
    pub async fn closed(&self) {
        self.closing.notified().await;
    }

    /// Notes that the connection has ended. Work that it began may keep the seat for longer.
    pub fn leave(&self) {
        self.crowd.0.lock().by_id.remove(&self.id);
    }

    fn with<T>(&self, change: impl FnOnce(&mut Member) -> T) -> Option<T> {
        self.crowd.0.lock().by_id.get_mut(&self.id).map(change)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.seat.with(|member| member.held_bytes -= self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn closed(seats: &[Arc<Seat>]) -> Vec<usize> {
        (0..seats.len()).filter(|&index| seats[index].closed().now_or_never().is_some()).collect()
    }

    #[test]
    fn the_strangers_who_have_read_nothing_for_longest_make_room_for_an_answer() {
        let crowd = Arc::<Crowd>::default();
        let seats: Vec<_> = (0..18).map(|_| crowd.join()).collect();
        let unit = MAX_STRANGERS_BYTES / 16;
        let _shares: Vec<_> = seats[1..17].iter().map(|seat| seat.hold(unit)).collect();
        assert_eq!(closed(&seats), [0; 0]);
        seats[1].note_progress();
        drop(seats[17].hold(2 * unit));
        assert_eq!(closed(&seats), [2, 3]);
        let _longest = seats[17].hold(2 * MAX_STRANGERS_BYTES);
        assert_eq!(closed(&seats), [4, 5, 6, 7, 8, 9, 10]);
    }
}
