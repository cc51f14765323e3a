//! An epoch by a cheating operator, checked against the compiled constraints.

use std::{collections::BTreeSet, mem, sync::LazyLock};

use ff::Field;
use sumac_circuits::{
    circuit::{BothRounds, FirstRound},
    memory::epoch_sum::{node::NodeChange, update::Update},
};
use sumac_protocol::{
    F,
    encoding::{Bytes, Element},
    memory::epoch_sum::{
        audit::node_inputs,
        hiding::Attempt,
        terms::Kind,
        tree::{ARITY, DEPTH, node_hash},
    },
    service::{Blinder, EpochNumber},
};
use sumac_testkit::{Cheat, Matrices, Sealed};

use super::cells::World;

/// What counts as broken if a node proof's public inputs are not those that a verifier passes.
pub const VERIFIER: &str = "the verifier passes its own inputs";

/// The level of the leaves.
pub const LEAVES: u8 = DEPTH as u8;

/// The constraints of the request, node and leaf circuits of [`World`].
pub static MATRICES: LazyLock<[Matrices; 3]> = LazyLock::new(|| {
    let mut world = World::empty();
    world.get(1);
    let Sealed { batches, nodes, leaves, .. } = world.sealer.seal(&mut world.service);
    [
        Matrices::compile(&BothRounds::blank(&batches[0])),
        Matrices::compile(&BothRounds::blank(&nodes[0])),
        Matrices::compile(&BothRounds::blank(&leaves[0])),
    ]
});

/// One of an epoch's audit proofs.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Node(usize),
    Leaf(usize),
}

/// An epoch's circuits, and the hints that their prover lies about.
pub struct Attack {
    pub sealed: Sealed,
    /// The state that the verifier holds.
    pub before: F,
    /// The state that the trace says the epoch ends in.
    pub after: F,
    lies: Vec<(Proof, &'static str, usize, F)>,
}

/// An attack, under the name of the only rule that stops it.
pub type Case = (&'static str, fn() -> Attack);

/// A term that nothing cancels: its weight, its kind and its tuple.
pub type Leftover = (i8, Kind, Vec<F>);

impl Attack {
    /// The open epoch of `world`, with an audit that claims `update`.
    pub fn new(world: &World, update: &Update) -> Self {
        let sealed = world.sealer.circuits(&world.service, update);
        let after = sealed.nodes[0].states.after.0;
        Self { sealed, before: world.state(), after, lies: Vec::new() }
    }

    /// The open epoch of `world`, with the audit that an honest operator makes of its store.
    pub fn honestly_audited(world: &World) -> Self {
        Self::new(world, &world.plan())
    }

    /// Gives `value` to one occurrence of a hint in one proof.
    pub fn lie(mut self, proof: Proof, hint: &'static str, occurrence: usize, value: F) -> Self {
        self.lies.push((proof, hint, occurrence, value));
        self
    }

    /// Closes the ring of masks again, after proofs were added or removed.
    pub fn remasked(mut self) -> Self {
        let attempt = Attempt { epoch: EpochNumber(9), nonce: Bytes([9; 16]) };
        self.sealed.mask(&Blinder::new(&[9; 32]), attempt);
        self
    }

    /// Asserts that the epoch breaks exactly the `rules`, and that its sum is exactly that of the
    /// `leftovers`. So with one rule and no leftover, the epoch would verify without that rule.
    #[track_caller]
    pub fn fails_by(&self, rules: &[&str], leftovers: &[Leftover]) {
        let (broken, sum) = self.outcome();
        assert_eq!(broken, rules.iter().copied().collect());
        let term = |(weight, kind, tuple): &Leftover| {
            let term = Sealed::challenges().denominator(*kind, tuple).invert().unwrap();
            if *weight < 0 { -term } else { term }
        };
        let expected: F = leftovers.iter().map(term).sum();
        assert!(leftovers.is_empty() || expected != F::ZERO, "the leftovers cancel");
        assert!(sum == expected, "other terms are left over, where {rules:?} are broken");
    }

    fn outcome(&self) -> (BTreeSet<&'static str>, F) {
        let [of_batch, of_node, of_leaf] = &*MATRICES;
        let Sealed { batches, nodes, leaves, .. } = &self.sealed;
        let mut attempts: Vec<_> =
            batches.iter().map(|batch| self.attempt(of_batch, batch, None)).collect();
        for (index, node) in nodes.iter().enumerate() {
            let mut attempt = self.attempt(of_node, node, Some(Proof::Node(index)));
            if attempt.inputs[..3] != node_inputs(self.before, self.after, index == 0) {
                attempt.broken.insert(VERIFIER);
            }
            attempts.push(attempt);
        }
        for (index, leaf) in leaves.iter().enumerate() {
            attempts.push(self.attempt(of_leaf, leaf, Some(Proof::Leaf(index))));
        }
        let sum = attempts.iter().map(|attempt| *attempt.inputs.last().unwrap()).sum();
        (attempts.into_iter().flat_map(|attempt| attempt.broken).collect(), sum)
    }

    fn attempt(
        &self,
        matrices: &Matrices,
        circuit: &impl FirstRound,
        proof: Option<Proof>,
    ) -> sumac_testkit::Attempt {
        let lies = self.lies.iter().filter(|lie| Some(lie.0) == proof);
        let cheats: Vec<_> =
            lies.map(|&(_, hint, at, value)| Cheat::new(hint, at, move |_| value)).collect();
        matrices.attempt(&BothRounds { circuit, challenges: Sealed::challenges() }, &cheats)
    }
}

/// Asserts that every rule of `matrices` has one of the `cases`, or is among those tested `elsewhere`.
/// The rules of terms and lookups, which the request circuit has too, have tests of their own.
#[track_caller]
pub fn cover(matrices: &Matrices, cases: &[Case], elsewhere: &[&str]) {
    let (rules, shared) = (matrices.rules(), MATRICES[0].rules());
    let is_tested =
        |rule: &str| elsewhere.contains(&rule) || cases.iter().any(|case| case.0 == rule);
    let untested: Vec<_> = rules.difference(&shared).filter(|rule| !is_tested(rule)).collect();
    assert!(untested.is_empty(), "{untested:?}");
}

/// The node of `update` at this place.
pub fn node(update: &mut Update, level: u8, index: u64) -> &mut NodeChange {
    update.nodes.iter_mut().find(|node| (node.level, node.index) == (level, index)).unwrap()
}

/// Gives a place of the new tree this hash, and hashes the nodes above it again.
pub fn overwrite(update: &mut Update, level: u8, index: u64, hash: F) {
    if level == 0 {
        update.new_root = hash;
        return;
    }
    let parent = node(update, level - 1, index / ARITY as u64);
    parent.new[index as usize % ARITY] = Element(hash);
    let hash = hash_of(&parent.new);
    overwrite(update, level - 1, index / ARITY as u64, hash);
}

/// The update that undoes `update`.
pub fn reversed(mut update: Update) -> Update {
    update.leaves.iter_mut().for_each(|leaf| mem::swap(&mut leaf.old, &mut leaf.new));
    update.nodes.iter_mut().for_each(|node| mem::swap(&mut node.old, &mut node.new));
    Update { old_root: update.new_root, new_root: update.old_root, ..update }
}

/// A node whose children are all 0, and do not change.
pub fn bare_node(level: u8, index: u64) -> NodeChange {
    let (old, new, changed) = Default::default();
    NodeChange { level, index, old, new, changed }
}

pub fn hash_of(children: &[Element; ARITY]) -> F {
    node_hash(&children.map(|child| child.0))
}

pub fn record_term(weight: i8, key: u64, time: u64, value: u64) -> Leftover {
    (weight, Kind::Record, [key, time, value, 0].map(F::from).into())
}

pub fn change_term(weight: i8, level: u8, index: u64, old: F, new: F) -> Leftover {
    (weight, Kind::Change, vec![u64::from(level).into(), index.into(), old, new])
}
