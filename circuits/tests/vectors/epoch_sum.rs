//! Recomputes `docs/test-vectors-2.json`, the vectors of protocol 2.

use ff::Field;
use serde_json::{Value, json};
use sumac_circuits::memory::epoch_sum::update::{MemoryTree, plan};
use sumac_protocol::{
    encoding::Element,
    keys::development_eta,
    memory::epoch_sum::{
        hiding::{Attempt, Hiding, Link},
        terms::{Challenges, Kind, bind},
        tree::{ARITY, DEPTH, Leaf, StateOpening, empty_hash, first_root, node_hash},
    },
    service::{Blinder, Charter, EpochNumber, ServiceId},
    trace::Epoch,
};

use crate::{Compute, check, field, fields, read, seed};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/test-vectors-2.json");

const SECTIONS: [(&str, Compute); 11] = [
    ("constants", constants),
    ("first_tree", first_tree),
    ("leaf", |input| json!(Element(read::<Leaf>(input).hash()))),
    ("node", node),
    ("state", |input| json!(Element(read::<StateOpening>(input).commit()))),
    ("tree", tree),
    ("challenges", challenges),
    ("term", term),
    ("binding", |input| json!(bind(read(&input["fingerprint"]), read(&input["commitment"])))),
    ("hiding", hiding),
    ("statements", statements),
];

#[test]
fn every_published_vector_is_what_the_code_computes() {
    check(PATH, &SECTIONS);
}

/// The hash of an empty place at each level, from the root's down, and a development key's `η`.
fn constants(_: &Value) -> Value {
    let empty: Vec<_> = (0..=DEPTH).map(|level| Element(empty_hash(level))).collect();
    json!({ "empty": empty, "development_eta": Element(development_eta()) })
}

fn first_tree(input: &Value) -> Value {
    let fields = read(&input["fields"]);
    json!({ "leaf": Leaf::first(fields), "root": Element(first_root(fields)) })
}

fn node(input: &Value) -> Value {
    let children: [Element; ARITY] = read(&input["children"]);
    json!(Element(node_hash(&children.map(|child| child.0))))
}

/// Each epoch's leaf slots and the root after it, from the first tree on.
fn tree(input: &Value) -> Value {
    let value_fields = read(&input["fields"]);
    let mut tree = MemoryTree::new(value_fields);
    let apply = |epoch: &Value| {
        let touched = epoch["touched"].as_array().unwrap().iter();
        let touched: Vec<_> = touched.map(|record| (field(&record["key"]), read(record))).collect();
        let update = plan(&tree, value_fields, &touched, read(&epoch["max_drops"])).unwrap();
        tree.apply(&update);
        json!({ "leaves": update.leaves, "root": Element(update.new_root) })
    };
    input["epochs"].as_array().unwrap().iter().map(apply).collect()
}

fn challenges(input: &Value) -> Value {
    json!(Challenges::draw(ServiceId(field(&input["service"])), read(&input["epoch_leaf"])))
}

fn term(input: &Value) -> Value {
    let kinds = [Kind::Record, Kind::Due, Kind::Change, Kind::Bound, Kind::Mask];
    let kind = kinds.into_iter().find(|&kind| input["kind"] == kind as u64).unwrap();
    let denominator = read::<Challenges>(input).denominator(kind, &fields(&input["tuple"]));
    json!({ "denominator": Element(denominator), "term": Element(denominator.invert().unwrap()) })
}

/// The secrets of each proof in an epoch's ring, and the opening of the state that the epoch leaves.
/// A batch is given as its first sequence number and its count.
fn hiding(input: &Value) -> Value {
    let (blinder, epoch) =
        (Blinder::new(&seed(&input["secret"])), EpochNumber(read(&input["epoch"])));
    let attempt = Attempt { epoch, nonce: read(&input["nonce"]) };
    let (batches, proofs) =
        (read::<Vec<[u64; 2]>>(&input["batches"]), read(&input["audit_proofs"]));
    let first = batches[0][0];
    let last = first + batches.iter().map(|[_, count]| count).sum::<u64>() - 1;
    let of_batches = batches.iter().map(|&[first, count]| Link::around_batch(first, count));
    let of_audit = (0..proofs).map(|index| Link::around_audit(index, proofs, first, last));
    let secrets = |links| {
        let hiding = Hiding::derive(&blinder, attempt, links);
        let kappa = hiding.kappa(read(&input["fingerprint"]), &fields(&input["early"]));
        json!({ "masks": hiding.masks, "kappa": Element(kappa) })
    };
    let proofs: Vec<_> = of_batches.chain(of_audit).map(secrets).collect();
    json!({ "proofs": proofs, "state": StateOpening::after(&blinder, epoch, field(&input["root"])) })
}

/// All that is hashed and signed in a trace, as in protocol 1, and each epoch's challenges.
fn statements(input: &Value) -> Value {
    let service = read::<Charter>(&input["charter"]).identity().id;
    let mut computed = crate::statements(input);
    for (index, epoch) in read::<Vec<Epoch>>(&input["epochs"]).iter().enumerate() {
        let challenges = Challenges::draw(service, epoch.statement().leaf());
        computed["epochs"][index]["challenges"] = json!(challenges);
    }
    computed
}
