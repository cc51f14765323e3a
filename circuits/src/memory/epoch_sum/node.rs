//! Ψ_node: the nodes of the tree that an epoch changed. See docs/protocol-2.md#the-circuits.
//!
//! Public: the state before the epoch, the state after it, and the bit `opens`.
//!
//! One proof opens both states and adds `change(0, 0, old root, new root)`. Each slot subtracts the
//! `change` of one node, and adds one for each child that it says changes.
//!
//! No level and no index is range-checked, because a balanced sum leaves the prover no choice of them.
//!
//! 1. What an active slot subtracts was added by the opening, or by a slot whose level is one less. A
//!    cycle of such parents would take `p` slots. So every active slot descends from the opening, even
//!    one whose old and new hashes are equal, and its level and index are those of its path.
//! 2. The opening adds one term, and a slot adds at most one for each child. By induction on the level,
//!    each place has at most one slot.
//! 3. Poseidon has no known collision, so by the same induction a slot's old children are those of the
//!    old tree.
//! 4. At level 12 the old tree holds 0 or the hash of a leaf. Neither can be opened as a node, whose
//!    hash has another tag. So no node slot stands at level 12, and therefore none beyond it.
//! 5. A leaf slot's level is the constant 12, so no leaf slot stands in for a node.
//!
//! The new tree is therefore the old one with exactly the leaf slots applied, and has the same form.

use std::array;

use ff::Field;
use serde::{Deserialize, Serialize};
use sumac_protocol::{
    F,
    encoding::Element,
    memory::epoch_sum::{
        hiding::Masks,
        terms::Kind,
        tree::{ARITY, FIRST_STATE, StateOpening, first_root},
    },
    poseidon::Domain,
};

use crate::{
    api::{Bit, Cs, Num},
    circuit::{FirstRound, Weight, add_term},
    gadgets::poseidon::hash,
};

/// What an epoch does to one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeChange {
    /// The node's level. The root's is 0.
    pub level: u8,
    /// The node's position in its level.
    pub index: u64,
    /// The hashes of the node's children before the epoch.
    pub old: [Element; ARITY],
    /// The hashes of the node's children after the epoch.
    pub new: [Element; ARITY],
    /// Which children have a slot of their own. Each other child has to keep its hash.
    pub changed: [bool; ARITY],
}

/// The states on either side of an epoch.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct States {
    /// The state before the epoch.
    pub before: Element,
    /// The state after the epoch.
    pub after: Element,
    /// The openings of `before` and `after`, which only the proof that opens them needs. The first
    /// state has no opening.
    pub openings: Option<(Option<StateOpening>, StateOpening)>,
}

impl States {
    /// The states that have these openings. `before` is `None` for the first state.
    pub fn new(before: Option<StateOpening>, after: StateOpening) -> Self {
        Self {
            before: Element(before.map_or(FIRST_STATE, |opening| opening.commit())),
            after: Element(after.commit()),
            openings: Some((before, after)),
        }
    }

    /// The two states as a proof that does not open them gets them.
    #[must_use]
    pub fn without_openings(self) -> Self {
        Self { openings: None, ..self }
    }
}

/// Ψ_node, with one proof's data.
#[derive(Clone, Serialize, Deserialize)]
pub struct NodeCircuit {
    /// The number of fields in a record, on which the first tree's root depends.
    pub value_fields: usize,
    /// The circuit has at most `2^size` constraints.
    pub size: u8,
    /// The number of slots.
    pub capacity: usize,
    /// The masks that hide the proof's sum.
    pub masks: Masks,
    /// The states on either side of the epoch.
    pub states: States,
    /// Whether this is the epoch's first node proof, which opens the states.
    pub opens: bool,
    /// The changes, at most one for each slot.
    pub changes: Vec<NodeChange>,
}

impl NodeCircuit {
    /// A proof of nothing but padding.
    pub fn blank(value_fields: usize, size: u8, capacity: usize) -> Self {
        let (masks, states, changes) = Default::default();
        Self { value_fields, size, capacity, masks, states, opens: false, changes }
    }

    /// Publishes the states and `opens`. If that bit is set, adds the change of the root.
    fn roots(&self, cs: Cs<'_>) {
        let before = cs.hint("state before", self.states.before.0);
        let after = cs.hint("state after", self.states.after.0);
        let opens = cs.hint_bit("a proof opens the states or not", self.opens);

        let first_root = first_root(self.value_fields);
        let of_first = StateOpening { root: Element(first_root), blinding: Element(F::ZERO) };
        let openings = self.states.openings;
        let (old_root, old_state) = open(cs, openings.map(|(old, _)| old.unwrap_or(of_first)));
        let (new_root, new_state) = open(cs, openings.map(|(_, new)| new));

        let is_first = before.equals(FIRST_STATE);
        (opens & is_first)
            .enforce_implies_zero("the first state has the first root", old_root - first_root);
        (opens & !is_first)
            .enforce_implies_zero("the old root opens the state before", old_state - before);
        opens.enforce_implies_zero("the new root opens the state after", new_state - after);

        let zero = cs.constant(F::ZERO);
        add_term(Kind::Change, Weight::plus(opens), &[zero, zero, old_root, new_root]);

        cs.publish("the state before is the public one", before);
        cs.publish("the state after is the public one", after);
        cs.publish("the bit that opens the states is the public one", opens.num());
    }
}

impl FirstRound for NodeCircuit {
    type Output = ();

    fn size(&self) -> u8 {
        self.size
    }

    fn masks(&self) -> Masks {
        self.masks
    }

    fn define(&self, cs: Cs<'_>) {
        cs.scope("roots", || self.roots(cs));
        for index in 0..self.capacity {
            cs.scope("node", || slot(cs, self.changes.get(index)));
        }
    }
}

/// Returns a root that the prover chooses, and a commitment to that root.
fn open(cs: Cs<'_>, honest: Option<StateOpening>) -> (Num<'_>, Num<'_>) {
    let root = cs.hint("root", honest.map_or(F::ZERO, |opening| opening.root.0));
    let blinding = cs.hint("blinding", honest.map_or(F::ZERO, |opening| opening.blinding.0));
    (root, hash(Domain::STATE, &[root, blinding]))
}

fn slot(cs: Cs<'_>, honest: Option<&NodeChange>) {
    let active = cs.hint_bit("a node slot is active or not", honest.is_some());
    let level = cs.hint("level", honest.map_or(0, |node| u64::from(node.level)).into());
    let index = cs.hint("node index", honest.map_or(0, |node| node.index).into());
    let children = |name, hashes: Option<[Element; ARITY]>| {
        hashes.unwrap_or_default().map(|child| cs.hint(name, child.0))
    };
    let old = children("old child", honest.map(|node| node.old));
    let new = children("new child", honest.map(|node| node.new));
    let changed: [Bit<'_>; ARITY] = array::from_fn(|j| {
        cs.hint_bit("a child changes or not", honest.is_some_and(|node| node.changed[j]))
    });

    let [old_hash, new_hash] = [old, new].map(|children| hash(Domain::TREE_NODE, &children));
    add_term(Kind::Change, Weight::minus(active), &[level, index, old_hash, new_hash]);
    for (j, changes) in changed.into_iter().enumerate() {
        (!changes).enforce_implies_zero("an unchanged child keeps its hash", new[j] - old[j]);
        let place = index * ARITY as u64 + j as u64;
        add_term(Kind::Change, Weight::plus(changes), &[level + 1, place, old[j], new[j]]);
    }

    // Eight bits add up to 0 only if each of them is 0.
    let count = changed.into_iter().fold(cs.constant(F::ZERO), |count, bit| count + bit);
    (!active).enforce_implies_zero("only an active slot changes a child", count);
}
