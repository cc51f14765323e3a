//! Published state: the audit proves exactly the records that its epoch touched.

use std::{collections::BTreeMap, sync::LazyLock};

use ff::Field;
use sumac_apps::{
    built_in,
    kv::{Access, Kv4},
    ledger::Ledger,
};
use sumac_circuits::{
    circuit::witness,
    memory::set_hash::{
        audit::{AuditCircuit, ChunkOutput},
        combine::{self, CombineCircuit, Tree},
    },
};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    commitment::PointOpening,
    curve::GENERATOR,
    encoding::scalars,
    memory::set_hash::changes::{Change, Changes},
    service::EpochNumber,
};
use sumac_testkit::{
    Cheat, Costs, Examined, Matrices, Rehearsal, examine, published_pins, test_key,
};

use crate::{cheats::Stopped, fixtures::*};

const IS_CHANGED: &str = "a record is in the changes or not";

/// A second epoch of one payment: a chunk of two old records, two changed ones and padding.
fn chunk() -> AuditCircuit {
    let mut service = bank().published();
    service.next_epoch();
    service.submit(&pay("alice", "bob", 10), &test_key("alice")).unwrap();
    service.audit(5).remove(0)
}

fn sum() -> CombineCircuit {
    let terms = vec![PointOpening { point: *GENERATOR, ..PointOpening::ZERO }; 2];
    combine::tree(Tree::State, 3, &bank().published().blinder, EpochNumber(1), terms).remove(0)
}

pub static EXAMINED: LazyLock<[Examined; 2]> =
    LazyLock::new(|| [examine(&chunk()), examine(&sum())]);

pub fn cheats(stopped: &mut Stopped) {
    const JUST_IF: &str = "a record is in the changes just if its time is in the epoch";
    let honest = chunk();
    let times: Vec<_> = honest.records.iter().map(|(_, record)| record.time).collect();
    // The two that lie on either side of the epoch's start.
    let [old, new] = [4, 5].map(|time| times.iter().position(|&found| found == time).unwrap());
    assert_eq!(honest.first, Some(5));
    stopped.by(JUST_IF, &honest, &[Cheat::new(IS_CHANGED, new, |_| F::ZERO)]);
    stopped.by(JUST_IF, &honest, &[Cheat::new(IS_CHANGED, old, |_| F::ONE)]);
    stopped.by(IS_CHANGED, &honest, &[Cheat::new(IS_CHANGED, new, |_| F::from(2))]);

    // Nothing vouches for what padding holds, so it could pass for any record.
    let invented = Cheat::new("time", 4, |_| F::from(5));
    stopped.by("padding is not in the changes", &honest, &[invented]);

    for rule in [
        "the epoch's start is the public one",
        "the challenge is the public one",
        "the fold of the changes is the public one",
    ] {
        stopped.by(rule, &honest, &[Cheat::new(rule, 0, |input| input + F::ONE)]);
    }

    let blinded = Cheat::new("blinding", 3, |_| F::ONE);
    stopped.by("a published sum has no blinding", &sum(), &[blinded]);
}

#[test]
fn a_published_record_is_within_budget_in_every_app() {
    for &app in built_in().apps() {
        let Costs { audited_record, published_record, .. } = Costs::of(app);
        let within = audited_record < published_record && published_record <= 720;
        assert!(within, "{}: {published_record}", app.name());
    }
}

#[test]
fn every_published_circuit_is_the_one_that_was_pinned() {
    let lines: String = built_in().apps().iter().map(|&app| published_pins(app)).collect();
    assert!(lines == include_str!("pinned-published.txt"), "the circuits are now:\n{lines}");
}

#[test]
fn only_what_the_verifier_supplies_or_the_balance_vouches_for_is_free() {
    // A chunk or a term may be blinded: only a sum can become the state.
    let expected: [&[&str]; 2] =
        [&["blinding", "challenge", "key", "time", "value"], &["blinding", "u", "v"]];
    for (examined, expected) in EXAMINED.iter().zip(expected) {
        assert_eq!(examined.findings.free, expected.iter().copied().collect());
        assert!(examined.unconstrained.is_subset(&["inverse, unless zero"].into()));
    }
}

#[test]
fn the_circuit_meets_the_verifier_for_the_true_changes_and_no_others() {
    let (chunk, fields) = (chunk(), Ledger::SHAPE.value_fields);
    let (matrices, honest) = (Matrices::compile(&chunk), chunk.changes().unwrap());
    let commitments = matrices.attempt(&chunk, &[]).inputs[..4].to_vec();
    let is_provable = |listed: &[Change]| {
        let wanted = Changes::pack(fields, listed).inputs(fields, &commitments, 5).unwrap();
        let attempt = matrices.attempt(&chunk, &[Cheat::new("challenge", 0, |_| wanted[1])]);
        attempt.broken.is_empty() && attempt.inputs[4..] == wanted
    };
    let listed = honest.unpack(fields).unwrap();
    assert!(listed.len() == 2 && is_provable(&listed));

    let lies: [fn(&mut Vec<Change>); 8] = [
        |list| list[0].key += F::ONE,
        |list| list[0].time += 1,
        |list| list[1].value[2] += F::ONE,
        |list| list.truncate(1),
        |list| list.clear(),
        |list| list.swap(0, 1),
        |list| list.push(list[1].clone()),
        |list| list.insert(0, Change { key: F::ZERO, time: 0, value: vec![F::ZERO; 3] }),
    ];
    for lie in lies {
        let mut list = listed.clone();
        lie(&mut list);
        assert!(!is_provable(&list), "{list:?}");
    }
}

#[test]
fn the_changes_alone_rebuild_the_store_through_reads_and_deletions() {
    let (mut service, mut copy): (Rehearsal<Kv4>, _) = (store().published(), BTreeMap::new());
    let delete = Access::Delete { key: name("a"), if_version: None };
    let epochs = [vec![put("b", "1")], vec![get("b", None), get("never", None)], vec![delete]];
    for accesses in epochs {
        service.submit(&transact(&accesses), &test_key("carol")).unwrap();
        for chunk in service.audit(2) {
            let ChunkOutput { changes, live, .. } = witness(&chunk, 0).unwrap().1;
            assert_eq!(live.blinding.0, F::ZERO);
            for Change { key, time, value } in changes.unwrap().unpack(2).unwrap() {
                copy.insert(key, (time, value));
            }
        }
        service.next_epoch();
        copy.retain(|_, (_, value)| *value != [F::ZERO; 2]);
        let stored = service.records.iter().map(|(key, r)| (*key, (r.time, scalars(&r.value))));
        assert_eq!(copy, stored.collect());
    }
    assert_eq!(copy.len(), 3);
}
