//! How an update of the tree is cut into proofs. See docs/protocol-2.md#what-leaks.
//!
//! Everyone sees how many proofs an audit has, and their sizes. For a confidential app they follow
//! from public counts alone. For any other app they come in few steps, and the lowest step holds the
//! worst that one request can do.

use std::{iter, ops::Range};

use sumac_protocol::{
    keys::{KeySet, Role},
    memory::epoch_sum::tree::{ARITY, DEPTH},
};

/// A step is a count of the smallest proofs that has at most this many significant bits. There are
/// then four steps to each doubling, and rounding up adds less than a quarter.
const STEP_BITS: u32 = 3;

/// One of a service's circuits, and the number of slots in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    /// Which circuit this is.
    pub role: Role,
    /// The circuit has at most `2^size` constraints.
    pub size: u8,
    /// The number of slots, which is at least 1.
    pub capacity: usize,
}

impl Room {
    /// The circuits that `keys` are for.
    pub fn all(keys: &KeySet) -> Vec<Self> {
        let circuits = keys.circuits.iter();
        circuits
            .map(|key| Self { role: key.role, size: key.size, capacity: key.capacity as usize })
            .collect()
    }
}

/// One proof of an audit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// [`Role::Node`] or [`Role::Leaf`].
    pub role: Role,
    /// The size of the proof's circuit.
    pub size: u8,
    /// Which of the update's nodes, or of its leaves, the proof holds. Its other slots are padding.
    pub slots: Range<usize>,
}

/// What everyone knows about an epoch, or may know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// The accesses in one slot of the app, whether they are on or off.
    pub accesses: usize,
    /// The requests in the epoch, forced steps included.
    pub requests: u64,
    /// The requests in this epoch and in all earlier ones.
    pub requests_so_far: u64,
    /// The records that the service was founded with.
    pub preloaded: u64,
    /// Whether the app promises to hide how many keys its requests touch.
    pub is_confidential: bool,
}

/// The numbers of nodes and of leaves that an update changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Slots {
    pub nodes: usize,
    pub leaves: usize,
}

impl Counts {
    /// The most blank leaves of other keys that an epoch which touched `touched` keys may drop.
    ///
    /// This is at least `touched`, which is the most blank leaves that the epoch can add. So the tree
    /// never has more blank leaves than its busiest epoch touched keys.
    pub fn max_drops(&self, touched: usize) -> usize {
        touched.max(self.covered_keys())
    }

    /// The slots that every layout has room for: the worst case of all the epoch's requests if the app
    /// is confidential, and otherwise the worst case of one request.
    pub fn worst_case(&self) -> Slots {
        // A new leaf takes a vacated index or the lowest free one, so no index has reached this number.
        let inserted = self.requests_so_far.saturating_mul(self.accesses as u64);
        let places = inserted.saturating_add(self.preloaded).saturating_add(1);

        // Of `n` touched keys let `i` be new, and let `d ≤ n` other leaves be dropped. New leaves fill
        // the dropped ones' places first, and either kind relinks at most one predecessor each. That
        // takes (n − i) + max(i, d) + (i + d) ≤ 3n slots.
        let leaves = (self.covered_keys() as u64).saturating_mul(3).min(places).max(1);
        let widths = iter::successors(Some(places), |width| Some(width.div_ceil(ARITY as u64)));
        let nodes = widths.skip(1).take(DEPTH).map(|width| width.min(leaves));
        Slots { nodes: nodes.fold(0, u64::saturating_add) as usize, leaves: leaves as usize }
    }

    /// The most keys that the requests of [`Self::worst_case`] touch.
    fn covered_keys(&self) -> usize {
        let requests = if self.is_confidential { self.requests } else { 1 };
        self.accesses.saturating_mul(requests as usize)
    }
}

/// Cuts an update that changes `nodes` nodes and `leaves` leaves into proofs, the node proofs first.
///
/// `rooms` has to hold a circuit for each of the two roles, as every key set of protocol 2 does. A role
/// that has none gets no proofs, and the epoch then does not verify.
pub fn cut(rooms: &[Room], counts: &Counts, nodes: usize, leaves: usize) -> Vec<Part> {
    let worst = counts.worst_case();
    let mut parts = Vec::new();
    for (role, used, least) in
        [(Role::Node, nodes, worst.nodes), (Role::Leaf, leaves, worst.leaves)]
    {
        let is_usable = |room: &Room| room.role == role && room.capacity > 0;
        let mut rooms: Vec<_> = rooms.iter().copied().filter(is_usable).collect();
        rooms.sort_by_key(|room| room.size);
        let Some(smallest) = rooms.first() else { continue };

        let needed = used.max(least);
        // A confidential app's worst case is public, so steps would hide nothing more.
        let slots = if counts.is_confidential { needed } else { step(needed, smallest.capacity) };
        let mut start = 0;
        for room in cheapest(&rooms, slots) {
            let end = used.min(start + room.capacity);
            parts.push(Part { role, size: room.size, slots: start..end });
            start = end;
        }
    }
    parts
}

/// Rounds `slots` up to the next step, where the smallest proof has `unit` slots.
fn step(slots: usize, unit: usize) -> usize {
    let proofs = slots.div_ceil(unit);
    let spare_bits = (usize::BITS - proofs.leading_zeros()).saturating_sub(STEP_BITS);
    proofs.next_multiple_of(1 << spare_bits) * unit
}

/// Chooses circuits with at least `slots` slots in all, from `rooms`, which are sorted by size. The
/// largest are filled first. The rest goes into smaller ones only if those have fewer rows in all.
fn cheapest(rooms: &[Room], slots: usize) -> Vec<Room> {
    let Some((&largest, smaller)) = rooms.split_last() else { return Vec::new() };
    let mut chosen = vec![largest; slots / largest.capacity];
    let rest = slots % largest.capacity;
    if rest > 0 {
        let rows = |room: &Room| 1u128 << room.size.min(64);
        let tail = cheapest(smaller, rest);
        if !tail.is_empty() && tail.iter().map(rows).sum::<u128>() < rows(&largest) {
            chosen.extend(tail);
        } else {
            chosen.push(largest);
        }
    }
    chosen
}
