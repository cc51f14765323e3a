//! How long an epoch may be. See docs/operations.md#the-longest-epoch.
//!
//! The sealer ends an epoch before its limit. The sealer can be late, so the executor also checks the
//! limit, under the ordering lock.

use sumac_circuits::{
    memory::epoch_sum::layout::{Counts, Room, Slots},
    sizes::blank_execution,
};
use sumac_framework::app::AnyApp;
use sumac_protocol::{
    keys::{KeySet, Protocol, Role},
    memory::{
        epoch_sum::tree::{ARITY, DEPTH},
        set_hash::changes::Changes,
    },
    service::Mode,
    verifier::MAX_LINE_BYTES,
};

use crate::memory::PLANNING_DIVISOR;

/// The most requests in any epoch, which keeps their leaves within the line that a verifier reads.
const MAX_REQUESTS: u64 = 8_000_000;

/// An epoch is sealed once its Δ could take this many bytes, which are twice as many in the trace.
const MAX_CHANGES_BYTES: usize = 256 << 20;

/// The most that a proof with its statement, and a field element, take in the trace.
const PROOF_BYTES: u64 = 1280;
const ELEMENT_BYTES: u64 = 69;

/// The part of a line that is kept for its fixed members, and for the small proofs that end an audit.
const SPARE_BYTES: u64 = MAX_LINE_BYTES / 8;

/// About the most memory that one access takes while its epoch's update of the tree is planned.
const ACCESS_BYTES: u64 = 10_000;

/// The memory that a host is taken to have if it does not say.
const ASSUMED_MEMORY_BYTES: u64 = 4 << 30;

/// The default for the most accesses in an epoch, in a daemon that has this many `services` of
/// protocol 2. All may plan at once. Each plans one epoch at a time, however many are unclosed, and then
/// keeps the update in its store.
pub(crate) fn default_accesses(memory_bytes: Option<u64>, services: usize) -> u64 {
    let planning_bytes = memory_bytes.unwrap_or(ASSUMED_MEMORY_BYTES) / PLANNING_DIVISOR;
    planning_bytes / ACCESS_BYTES / services.max(1) as u64
}

/// The lengths, in requests, at which the open epoch has to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EpochLimit {
    /// The epoch is sealed at this length, whatever else holds.
    pub seal_at: u64,
    /// The epoch takes no request at this length. The group or the forced steps that reach it stay whole.
    pub refuse_at: u64,
}

impl EpochLimit {
    /// The limit for a service of `app` under `keys`. Under protocol 2 an epoch's requests may make
    /// `max_accesses` accesses, because its update of the tree is planned in memory.
    pub fn new(app: &dyn AnyApp, keys: &KeySet, max_accesses: u64) -> Self {
        let (request, shape) = (Footprint::of(app), app.shape());
        match (keys.protocol(), keys.mode) {
            (Protocol::SetHash, Mode::Private) => {
                Self { seal_at: u64::MAX, refuse_at: MAX_REQUESTS }
            }
            (Protocol::SetHash, Mode::Published) => {
                let request_bytes =
                    request.accesses * Changes::max_record_bytes(shape.value_fields);
                Self {
                    seal_at: (MAX_CHANGES_BYTES / request_bytes) as u64,
                    refuse_at: MAX_REQUESTS,
                }
            }
            (Protocol::EpochSum, _) => {
                Self::of_sum(&Room::all(keys), request, shape.max_forced, max_accesses)
            }
        }
    }

    fn of_sum(rooms: &[Room], request: Footprint, max_forced: usize, max_accesses: u64) -> Self {
        let longest_frame = capacity(rooms, Role::Request) + max_forced as u64;
        let by_line = request.most_in_a_line(rooms).saturating_sub(longest_frame);
        let refuse_at = (max_accesses / request.accesses.max(1) as u64).min(by_line).max(1);
        // Requests go on into the last eighth while the seal is on its way.
        Self { seal_at: refuse_at - refuse_at / 8, refuse_at }
    }
}

/// The most that one request of an app adds to an epoch.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    accesses: usize,
    /// The values that it emits, from which its batch's public data is made.
    emitted: usize,
}

impl Footprint {
    pub fn of(app: &dyn AnyApp) -> Self {
        let blank = blank_execution(app);
        Self { accesses: blank.reads.len(), emitted: blank.emitted.len() }
    }

    /// The most requests in an epoch of protocol 2 whose line in the trace a verifier is sure to read.
    pub fn most_in_a_line(self, rooms: &[Room]) -> u64 {
        let (mut low, mut high) = (0, MAX_REQUESTS);
        while low < high {
            let middle = high - (high - low) / 2;
            if self.line_bytes(rooms, middle) <= MAX_LINE_BYTES - SPARE_BYTES {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        low
    }

    /// The most that this many `requests` take in the trace, with their proofs, in a tree of any size.
    fn line_bytes(self, rooms: &[Room], requests: u64) -> u64 {
        let (accesses, preloaded) = (self.accesses, (ARITY as u64).pow(DEPTH as u32) - 1);
        let counts =
            Counts { accesses, requests, requests_so_far: 0, preloaded, is_confidential: true };
        let Slots { nodes, leaves } = counts.worst_case();
        let proofs = |role, slots: u64| slots.div_ceil(capacity(rooms, role));
        let audit = proofs(Role::Node, nodes as u64) + proofs(Role::Leaf, leaves as u64);
        // A group can cut a batch short, but any two batches in a row hold more than one full batch. The
        // layout's steps add less than a quarter.
        let all = 2 * proofs(Role::Request, requests) + audit + audit / 4;
        all * PROOF_BYTES + requests * (1 + self.emitted as u64) * ELEMENT_BYTES
    }
}

/// The slots in the largest circuit of `role`.
fn capacity(rooms: &[Room], role: Role) -> u64 {
    let largest = rooms.iter().filter(|room| room.role == role).max_by_key(|room| room.size);
    largest.map_or(1, |room| room.capacity.max(1) as u64)
}

#[cfg(test)]
mod tests {
    use sumac_circuits::memory::epoch_sum::layout;

    use super::*;

    /// Circuits with about the capacities that the built-in apps have at these sizes.
    fn rooms(sizes: &[u8]) -> Vec<Room> {
        let rows = [(Role::Request, 4000), (Role::Node, 1300), (Role::Leaf, 1100)];
        let of_role = |(role, rows): (Role, usize)| {
            sizes.iter().map(move |&size| Room { role, size, capacity: (1 << size) / rows })
        };
        rows.into_iter().flat_map(of_role).collect()
    }

    #[test]
    fn the_accesses_limit_an_epoch_and_can_allow_ten_minutes_of_ten_thousand_transfers() {
        let limit = |accesses, most| {
            EpochLimit::of_sum(&rooms(&[18, 22]), Footprint { accesses, emitted: 0 }, 0, most)
        };
        assert_eq!(limit(17, 1_700_000), EpochLimit { seal_at: 87_500, refuse_at: 100_000 });
        assert_eq!(limit(17, 0), EpochLimit { seal_at: 1, refuse_at: 1 });
        assert!((6_000_000..MAX_REQUESTS).contains(&limit(3, u64::MAX).seal_at));
    }

    #[test]
    fn by_default_the_longest_epochs_of_all_services_share_a_quarter_of_the_memory() {
        // GB of memory, services, and accesses.
        let cases = [
            (Some(2), 1, 50_000),
            (Some(128), 1, 3_200_000),
            (Some(128), 4, 800_000),
            (Some(128), 0, 3_200_000),
            (None, 1, 107_374),
        ];
        for (gigabytes, services, accesses) in cases {
            let memory = gigabytes.map(|gigabytes: u64| gigabytes * 1_000_000_000);
            assert_eq!(default_accesses(memory, services), accesses, "{memory:?}, {services}");
        }
    }

    #[test]
    fn the_worst_layout_of_the_longest_epoch_fits_a_line() {
        let (accesses, emitted, max_forced) = (5, 4, 10_001);
        for (sizes, is_confidential) in [(&[14][..], true), (&[14], false), (&[14, 22], false)] {
            let rooms = rooms(sizes);
            let limit =
                EpochLimit::of_sum(&rooms, Footprint { accesses, emitted }, max_forced, u64::MAX);
            let batch = capacity(&rooms, Role::Request);
            let requests = limit.refuse_at - 1 + batch + max_forced as u64;
            let (requests_so_far, preloaded) = (requests, 1 << 35);
            let counts = Counts { accesses, requests, requests_so_far, preloaded, is_confidential };
            let Slots { nodes, leaves } = Counts { is_confidential: true, ..counts }.worst_case();
            let audit = layout::cut(&rooms, &counts, nodes, leaves).len() as u64;
            let bytes = (audit + requests / (batch / 2)) * PROOF_BYTES
                + requests * (1 + emitted as u64) * ELEMENT_BYTES;
            assert!((MAX_LINE_BYTES / 2..MAX_LINE_BYTES).contains(&bytes), "{sizes:?}: {bytes}");
        }
    }
}
