//! Writes histories in the terms of `proofs/memory`, and has Coq check the verdict on each.

use std::{collections::BTreeMap, env, fmt::Write, fs, process::Command};

use ff::Field;
use sumac_circuits::{
    execute::Change,
    memory::epoch_sum::{leaf::LeafChange, node::NodeChange, update::Update},
    slot::Record,
};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    encoding::scalars,
    field::to_limbs,
    memory::epoch_sum::tree::{ARITY, Leaf},
};

use crate::epoch_sum::{attack::hash_of, cells::Cells};

const PRELUDE: &str = "Require Import List ZArith.
From Sumac Require Import Records Chain Tree Run.
From Sumac Require Protocol1 Protocol2.
Import ListNotations. Open Scope Z_scope.
";

/// A Coq file that is being written.
pub struct Script {
    text: String,
    /// The name of the definition that spells out each hash.
    hashes: BTreeMap<F, String>,
    /// The integer that stands for each value but that of zeros.
    values: BTreeMap<Vec<F>, usize>,
    definitions: usize,
}

impl Default for Script {
    fn default() -> Self {
        let hashes = BTreeMap::from([(F::ZERO, "zero".into())]);
        let mut script =
            Self { text: PRELUDE.into(), hashes, values: BTreeMap::new(), definitions: 0 };
        script.learn_hashes(&Update::first(<Cells>::SHAPE.value_fields));
        script
    }
}

impl Script {
    /// Returns the name of a new epoch of `Protocol1.v`.
    pub fn epoch_of_protocol_1(
        &mut self,
        requests: &[(u64, Vec<Change>)],
        audit: &[(F, Record)],
    ) -> String {
        let accesses = self.accesses(requests);
        let record =
            |(key, record): &(F, Record)| self.record(*key, record.time, &scalars(&record.value));
        let audit = list(audit.iter().map(record));
        self.define(&format!("Protocol1.Build_epoch {accesses} {audit}"))
    }

    /// Returns the name of a new epoch of `Protocol2.v`.
    pub fn epoch_of_protocol_2(
        &mut self,
        requests: &[(u64, Vec<Change>)],
        update: &Update,
    ) -> String {
        self.learn_hashes(update);
        let accesses = self.accesses(requests);
        let nodes = list(update.nodes.iter().map(|node| self.node_slot(node)));
        let slots = list(update.leaves.iter().map(|slot| self.leaf_slot(slot)));
        let root = &self.hashes[&update.new_root];
        self.define(&format!("Protocol2.Build_epoch {accesses} {nodes} {slots} {root}"))
    }

    /// Defines each hash that `update` opens, from the leaves up.
    pub fn learn_hashes(&mut self, update: &Update) {
        for leaf in update.leaves.iter().flat_map(|slot| slot.old.iter().chain(&slot.new)) {
            let spelt = format!("leaf_hash {}", self.leaf(leaf));
            self.learn(leaf.hash(), &spelt);
        }
        for children in update.nodes.iter().rev().flat_map(|node| [&node.old, &node.new]) {
            let names = list(children.iter().map(|child| self.hashes[&child.0].clone()));
            self.learn(hash_of(children), &format!("node_hash {names}"));
        }
    }

    /// Claims that the model's `accepted` is `verdict` for these epochs.
    pub fn expect(&mut self, case: &str, accepted: &str, epochs: &[String], verdict: bool) {
        let claim = format!("holds ({accepted} {}) = {verdict}", list(epochs.iter().cloned()));
        let proof = format!("vm_compute; reflexivity || fail \"the model differs at {case}\"");
        writeln!(self.text, "Goal {claim}. Proof. {proof}. Qed.").unwrap();
    }

    /// Asserts that Coq proves every claim. `SUMAC_TEST_COQ` names the folder of the compiled model.
    pub fn check(&self) {
        let model = env::var_os("SUMAC_TEST_COQ").expect("SUMAC_TEST_COQ is not set");
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("Histories.v");
        fs::write(&file, &self.text).unwrap();
        let coq =
            Command::new("coqc").arg("-Q").arg(model).arg("Sumac").arg(file).output().unwrap();
        assert!(coq.status.success(), "{}", String::from_utf8_lossy(&coq.stderr));
    }

    fn define(&mut self, term: &str) -> String {
        self.definitions += 1;
        let name = format!("d{}", self.definitions);
        writeln!(self.text, "Definition {name} := {term}.").unwrap();
        name
    }

    fn learn(&mut self, hash: F, spelt: &str) {
        if !self.hashes.contains_key(&hash) {
            let name = self.define(spelt);
            self.hashes.insert(hash, name);
        }
    }

    fn value(&mut self, fields: &[F]) -> usize {
        if fields.iter().all(|field| *field == F::ZERO) {
            return 0;
        }
        let unused = self.values.len() + 1;
        *self.values.entry(fields.to_vec()).or_insert(unused)
    }

    fn record(&mut self, key: F, time: u64, value: &[F]) -> String {
        format!("(Build_record {} {time} {})", integer(key), self.value(value))
    }

    fn leaf(&mut self, leaf: &Leaf) -> String {
        let record = self.record(leaf.key.0, leaf.time, &scalars(&leaf.value));
        format!("(Build_leaf {record} {})", integer(leaf.next.0))
    }

    fn accesses(&mut self, requests: &[(u64, Vec<Change>)]) -> String {
        let all = requests.iter().flat_map(|(seq, changes)| changes.iter().map(move |c| (seq, c)));
        list(all.map(|(seq, Change { key, time, before, after, .. })| {
            let found = option(time.map(|time| format!("({time}, {})", self.value(before))));
            format!("Build_access {} {seq} {found} {}", integer(*key), self.value(after))
        }))
    }

    fn node_slot(&self, NodeChange { old, new, changed, .. }: &NodeChange) -> String {
        let children = list((0..ARITY).map(|j| {
            let [old, new] = [old[j], new[j]].map(|child| &self.hashes[&child.0]);
            format!("Build_child ({old}, {new}) {}", changed[j])
        }));
        format!("Build_node_slot {children}")
    }

    fn leaf_slot(&mut self, LeafChange { old, new, drop, .. }: &LeafChange) -> String {
        let [old, new] = [old, new].map(|leaf| option(leaf.as_ref().map(|leaf| self.leaf(leaf))));
        format!("Build_leaf_slot ({old}, {new}) {drop}")
    }
}

/// The integer from −1 to `p − 2` that `key` equals.
fn integer(key: F) -> String {
    let digits = to_limbs(key + F::ONE).map(|limb| format!("{limb:016x}"));
    let digits: String = digits.into_iter().rev().collect();
    format!("(0x0{} - 1)", digits.trim_start_matches('0'))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join("; "))
}

fn option(item: Option<String>) -> String {
    item.map_or("None".into(), |item| format!("(Some {item})"))
}
