//! Protocol 2's request circuit. The apps' own cheats run on it in `crate::cheats`.

use ff::Field;
use sumac_apps::built_in;
use sumac_circuits::{
    circuit::rows,
    request::SummedBatch,
    sizes::{Blank, Sample, Scheme},
};
use sumac_framework::app::{App, Erased};
use sumac_protocol::{
    encoding::scalars,
    keys::{Protocol, Role},
    memory::epoch_sum::terms::Kind,
};
use sumac_testkit::{Rehearsal, SumCosts, test_key};

use super::{terms::term, *};
use crate::{exchange::cheats::crossed_and_matched, fixtures::*};

/// The share of the batch of `slots` slots from `first` on. Its statement is that of protocol 1.
#[track_caller]
fn share<A: App>(service: &Rehearsal<A>, first: u64, slots: usize, size: u8) -> F {
    let summed = service.summed(first, slots, size);
    let (hashed, share) = outputs(&summed).expect("an honest batch");
    let (output, (_, plain)) =
        (first_round(&summed).unwrap().1, witness(&summed.batch, 0).unwrap());
    let own = Erased::<A>::APP.inputs(output.statement.publication()).unwrap();
    assert_eq!(hashed, output.statement.hashed_inputs(service.identity.id, &own));
    assert_eq!(hashed, plain.statement.hashed_inputs(service.identity.id, &own));
    assert_eq!(output.tree.root(), plain.tree.root());
    share
}

/// The sum of the terms of every stored record.
fn stored<A>(service: &Rehearsal<A>) -> F {
    let records = service.records.iter();
    let tuples = records.map(|(&key, r)| [vec![key, r.time.into()], scalars(&r.value)].concat());
    tuples.map(|tuple| term(Kind::Record, &tuple)).sum()
}

#[test]
fn a_batchs_share_is_the_records_written_minus_those_read() {
    let (before, mut after) = (bank(), bank());
    after.submit(&pay("alice", "bob", 10), &test_key("alice")).unwrap();
    after.submit(&pay("alice", "nobody", 10), &test_key("alice")).unwrap();
    after
        .submit_group(&group("g", &[hold("alice", "bob", 5, None), pay("bob", "alice", 1)]))
        .unwrap();
    for size in [14, 16] {
        assert_eq!(share(&after, 5, 5, size), stored(&after) - stored(&before));
    }
    assert_eq!(share(&after, 9, 1, 14), F::ZERO, "padding has no terms");

    let mut store = store();
    store.submit(&transact(&[put("a", "two"), get("b", Some(0))]), &test_key("carol")).unwrap();
    assert_eq!(share(&store, 1, 3, 16), stored(&store));
}

#[test]
fn a_step_that_is_due_passes_between_batches_as_a_term() {
    let [before, crossed, matched] = crossed_and_matched();
    let (seq, forced) = (matched.steps.len() as u64, &matched.steps.last().unwrap().call);
    let due = |seq: u64, fields: &[F]| term(Kind::Due, &[&[F::from(seq)], fields].concat());
    // The match forces a step in turn.
    let next = due(seq + 1, &crossed.execute(forced).due.unwrap());
    let due = due(seq, &forced.message.operation);
    // Padding after the crossing order hands the step on too.
    assert_eq!(share(&crossed, seq - 1, 2, 14), stored(&crossed) - stored(&before) + due);
    assert_eq!(share(&matched, seq, 1, 14), stored(&matched) - stored(&crossed) - due + next);
    assert_eq!(share(&matched, seq - 1, 2, 14), stored(&matched) - stored(&before) + next);
}

#[test]
fn every_apps_circuit_keeps_the_rounds_apart() {
    for &app in built_in().apps() {
        let summed = SummedBatch::blank(app, 16, 2);
        let both = BothRounds::blank(&summed);
        let matrices = Matrices::compile(&both);
        assert_eq!(matrices.check_rounds(), Ok(()), "{}", app.name());
        let padding = matrices.attempt(&both, &[]);
        assert_eq!(padding.broken, [].into(), "{}", app.name());
        assert_eq!(first_round(&summed).unwrap().0, padding.early, "{}", app.name());
    }
    let blank = Blank::least(
        built_in().find("ledger").unwrap(),
        Scheme::EpochSum { size: 14 },
        Role::Request,
    );
    assert_eq!(Matrices::compile(&Sample(blank)).check_rounds(), Ok(()));
}

#[test]
fn only_hints_that_something_else_vouches_for_can_change_a_statement() {
    let mut bank = bank();
    bank.submit(&pay("alice", "bob", 10), &test_key("alice")).unwrap();
    let summed = bank.summed(5, 1, 16);
    let both = BothRounds::blank(&summed);
    let matrices = Matrices::compile(&both);
    assert_eq!(matrices.unconstrained(&both), ["inverse, unless zero"].into());

    // Masks and what is read have to cancel in the epoch's sum. The verifier supplies `first`.
    let findings = matrices.mutate(&both, 2);
    assert_eq!(findings.free, ["first", "mask", "salt", "time read"].into());
    let new_rules = &matrices.rules() - &LEDGER_SLOT.rules();
    assert_eq!(new_rules, [COPY, FRACTION, LOOKUP, SUM].into());
}

#[test]
fn constraint_counts_are_within_budget() {
    let costs = |name| SumCosts::of(built_in().find(name).unwrap(), 22).unwrap();
    let (ledger, kv) = (costs("ledger"), costs("kv"));
    assert!(ledger.slot <= 3000 && ledger.leaf <= 800 && ledger.node <= 900, "{ledger}");
    assert!(kv.slot <= 16 * 450, "{kv}");
    assert_eq!(SumCosts::of(built_in().find("ledger").unwrap(), 11), None);
}

#[test]
fn a_circuit_fills_its_size_and_its_costs_predict_its_capacity() {
    let app = built_in().find("ledger").unwrap();
    for size in [13, 14, 16, 18] {
        let costs = SumCosts::of(app, size).unwrap();
        let slots = [costs.slot, costs.node, costs.leaf];
        for (role, slot) in Protocol::EpochSum.roles().into_iter().zip(slots) {
            let blank = Blank::filling(app, Scheme::EpochSum { size }, role, size).unwrap();
            let one_more = Blank { capacity: blank.capacity + 1, ..blank };
            assert!(rows(&blank) <= 1 << size && rows(&one_more) > 1 << size, "{role} {size}");
            assert!(((1 << size) / slot).abs_diff(blank.capacity) <= 1, "{role} {size}");
        }
    }
    for &app in built_in().apps() {
        let least = Blank::least(app, Scheme::EpochSum { size: 14 }, Role::Request);
        assert!(rows(&least) <= 1 << 14, "{}", app.name());
    }
}
