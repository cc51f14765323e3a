//! The sizes and hashes of protocol 2's circuits.

use sumac_apps::{built_in, token::Token};
use sumac_circuits::{
    circuit::BothRounds,
    memory::epoch_sum::{leaf::LeafCircuit, node::NodeCircuit},
    sizes::{Blank, Scheme},
};
use sumac_framework::app::App;
use sumac_protocol::keys::Role;
use sumac_testkit::{Matrices, SumCosts, sum_pins};

/// Keys made for a circuit are of no use once it changes, so a change needs a new app version.
#[test]
fn every_circuit_is_the_one_that_was_pinned() {
    // The token is published, and so has no circuits in this protocol.
    let apps = built_in();
    let private = apps.apps().iter().filter(|app| app.name() != Token::NAME);
    let lines: String = private.map(|&app| sum_pins(app)).collect();
    assert!(lines == include_str!("pinned.txt"), "the circuits are now:\n{lines}");
}

/// A circuit of the size 22 has wider limbs and windows than those that every app pins.
#[test]
fn the_ledgers_circuits_with_the_largest_tables_are_the_ones_that_were_pinned() {
    let (app, scheme) = (built_in().find("ledger").unwrap(), Scheme::EpochSum { size: 22 });
    let costs = SumCosts::of(app, 22).unwrap();
    let pin = |(role, slot)| {
        let matrices = Matrices::compile(&Blank { app, scheme, role, capacity: 2 });
        format!("{role} {} {}, {slot} a slot\n", matrices.constraints(), matrices.digest())
    };
    let slots = [(Role::Request, costs.slot), (Role::Node, costs.node), (Role::Leaf, costs.leaf)];
    let lines = slots.map(pin).concat();
    assert!(lines == include_str!("pinned-22.txt"), "the circuits are now:\n{lines}");
}

#[test]
fn constraint_counts_are_within_their_targets() {
    let costs = |name| SumCosts::of(built_in().find(name).unwrap(), 22).unwrap();
    let (ledger, kv) = (costs("ledger"), costs("kv"));
    assert!(ledger.slot <= 3000 && ledger.leaf <= 800 && ledger.node <= 900, "{ledger}");
    assert!(kv.slot <= 16 * 450, "{kv}");
}

#[test]
fn no_term_of_an_audit_has_a_late_variable() {
    let (node, leaf) = (NodeCircuit::blank(3, 14, 2), LeafCircuit::blank(3, 14, 2));
    Matrices::compile(&BothRounds::blank(&node)).check_rounds().unwrap();
    Matrices::compile(&BothRounds::blank(&leaf)).check_rounds().unwrap();
}
