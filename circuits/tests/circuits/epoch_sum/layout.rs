//! The cut of an update into proofs, and what its sizes show.

use std::collections::BTreeSet;

use sumac_circuits::memory::epoch_sum::layout::{Counts, Part, Room, Slots, cut};
use sumac_protocol::keys::Role;

/// Much like the ledger's circuits for a GPU, and not in order.
const ROOMS: [Room; 5] = [
    Room { role: Role::Leaf, size: 22, capacity: 5400 },
    Room { role: Role::Request, size: 22, capacity: 1400 },
    Room { role: Role::Node, size: 18, capacity: 300 },
    Room { role: Role::Node, size: 22, capacity: 4830 },
    Room { role: Role::Leaf, size: 18, capacity: 330 },
];

const OPEN: Counts = Counts {
    accesses: 3,
    requests: 500,
    requests_so_far: 1_000_000,
    preloaded: 0,
    is_confidential: false,
};

const CONFIDENTIAL: Counts = Counts { is_confidential: true, ..OPEN };

fn capacity(part: &Part) -> usize {
    ROOMS.iter().find(|room| (room.role, room.size) == (part.role, part.size)).unwrap().capacity
}

/// What a trace shows of a layout.
fn shown(parts: &[Part]) -> Vec<(Role, u8)> {
    parts.iter().map(|part| (part.role, part.size)).collect()
}

#[test]
fn every_slot_is_in_one_proof_that_has_room_for_it_and_the_nodes_come_first() {
    let amounts = [0, 1, 299, 300, 301, 4830, 4831, 5400, 5401, 77_777];
    for (counts, used) in amounts.into_iter().flat_map(|used| [(OPEN, used), (CONFIDENTIAL, used)])
    {
        let parts = cut(&ROOMS, &counts, used, used / 2);
        assert!(parts[0].role == Role::Node && parts.is_sorted_by_key(|part| part.role));
        assert!(parts.iter().all(|part| part.slots.len() <= capacity(part)));
        for (role, used) in [(Role::Node, used), (Role::Leaf, used / 2)] {
            let of_role = parts.iter().filter(|part| part.role == role);
            assert!(of_role.flat_map(|part| part.slots.clone()).eq(0..used), "{role} {used}");
        }
    }
}

#[test]
fn small_circuits_take_what_the_large_ones_leave_unless_a_large_one_is_cheaper() {
    let sizes = |nodes| {
        let parts = cut(&ROOMS, &OPEN, nodes, 0);
        parts
            .iter()
            .filter(|part| part.role == Role::Node)
            .map(|part| part.size)
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes(12), [18]);
    assert_eq!(sizes(900), [18; 3]);
    assert_eq!(sizes(4700), [22]);
    assert_eq!(sizes(5000), [22, 18, 18, 18, 18]);
}

#[test]
fn a_confidential_apps_layout_follows_from_public_counts() {
    let Slots { nodes, leaves } = CONFIDENTIAL.worst_case();
    let worst = shown(&cut(&ROOMS, &CONFIDENTIAL, nodes, leaves));
    for (nodes, leaves) in [(12, 1), (nodes / 2, leaves), (nodes, leaves / 3)] {
        assert_eq!(shown(&cut(&ROOMS, &CONFIDENTIAL, nodes, leaves)), worst);
    }
    assert_eq!([1, 1500].map(|touched| CONFIDENTIAL.max_drops(touched)), [1500; 2]);
}

#[test]
fn the_smallest_layout_holds_whatever_one_request_does() {
    // With one slot to a proof, any difference that the steps do not hide would show.
    let rooms = [Role::Node, Role::Leaf].map(|role| Room { role, size: 14, capacity: 1 });
    let Slots { nodes, leaves } = OPEN.worst_case();
    assert_eq!(shown(&cut(&rooms, &OPEN, 12, 1)), shown(&cut(&rooms, &OPEN, nodes, leaves)));
    assert_eq!([1, 3, 1500].map(|touched| OPEN.max_drops(touched)), [3, 3, 1500]);
}

#[test]
fn other_layouts_come_in_four_steps_to_a_doubling_and_pad_little() {
    let mut layouts = BTreeSet::new();
    for nodes in (9601..=307_200).step_by(97) {
        let parts = cut(&ROOMS, &OPEN, nodes, 0);
        let room: usize = parts.iter().filter(|part| part.role == Role::Node).map(capacity).sum();
        assert!(room < nodes * 13 / 10, "{room} slots for {nodes} nodes");
        layouts.insert(shown(&parts));
    }
    assert_eq!(layouts.len(), 4 * 5);
}

#[test]
fn the_worst_case_follows_the_highest_index_that_can_be_in_use() {
    let first = Counts { requests: 1, requests_so_far: 1, ..OPEN };
    assert_eq!(first.worst_case(), Slots { nodes: 12, leaves: 4 });
    // Nine leaves among a million places have nine nodes above them at five levels, then four.
    let preloaded = Counts { preloaded: 1_000_000, ..first };
    assert_eq!(preloaded.worst_case(), Slots { nodes: 5 * 9 + 4 + 6, leaves: 9 });
}
