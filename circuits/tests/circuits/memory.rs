//! The memory argument: the sums that the circuits commit to cancel just when the store is honest.

use sumac_apps::{
    kv::{Access, Kv4},
    ledger::{Ledger, account_key},
};
use sumac_circuits::{circuit::witness, execute::Flaw};
use sumac_framework::app::App;
use sumac_protocol::{F, curve::Point};
use sumac_testkit::{Rehearsal, test_key};

use crate::fixtures::*;

/// Closes the epoch that started at `first` from `state`. Returns the new state if it balances.
pub fn close<A: App>(service: &mut Rehearsal<A>, first: u64, state: Point) -> Option<Point> {
    let batches =
        (first..=service.steps.len() as u64).step_by(2).map(|first| service.batch(first, 2));
    let delta: Point = batches.map(|batch| witness(&batch, 0).unwrap().1.delta.point).sum();
    let chunks: Vec<_> =
        service.audit(3).iter().map(|chunk| witness(chunk, 0).unwrap().1).collect();
    service.next_epoch();
    let balance = state + delta + chunks.iter().map(|chunk| chunk.all.point).sum();
    (balance == Point::IDENTITY).then(|| chunks.iter().map(|chunk| chunk.live.point).sum())
}

fn alice() -> F {
    account_key(&name("EUR"), &name("alice"))
}

fn pays(service: &mut Rehearsal<Ledger>, to: &str) {
    service.submit(&pay("alice", to, 60), &test_key("alice")).unwrap();
}

#[test]
fn honest_epochs_balance_and_deleted_records_leave_the_state() {
    let mut service: Rehearsal<Kv4> = store();
    let state = close(&mut service, 1, Point::IDENTITY).unwrap();
    let delete = Access::Delete { key: name("a"), if_version: None };
    service.submit(&transact(&[delete, get("never", None)]), &test_key("carol")).unwrap();
    service.submit(&transact(&[get("a", Some(0))]), &test_key("carol")).unwrap();
    let state = close(&mut service, 3, state).unwrap();
    assert_eq!(service.records.len(), 2);
    service.submit(&transact(&[put("a", "back")]), &test_key("carol")).unwrap();
    assert!(close(&mut service, 5, state).is_some());
}

#[test]
fn a_stale_read_does_not_balance_in_its_epoch_or_the_next() {
    for sealed_between in [false, true] {
        let mut service = bank();
        let stale = service.records[&alice()].clone();
        pays(&mut service, "bob");
        let start = sealed_between.then(|| close(&mut service, 1, Point::IDENTITY).unwrap());
        service.records.insert(alice(), stale);
        pays(&mut service, "bob");
        let first = if sealed_between { 6 } else { 1 };
        assert_eq!(close(&mut service, first, start.unwrap_or(Point::IDENTITY)), None);
    }
}

#[test]
fn a_false_refusal_from_a_hidden_record_does_not_balance() {
    let bob = account_key(&name("EUR"), &name("bob"));
    for put_back in [false, true] {
        let mut service = bank();
        let hidden = service.records.remove(&bob).unwrap();
        pays(&mut service, "bob");
        service.records.extend(put_back.then_some((bob, hidden)));
        assert_eq!(close(&mut service, 1, Point::IDENTITY), None);
    }
}

#[test]
fn a_record_left_out_of_the_audit_does_not_balance() {
    let mut service = bank();
    service.records.remove(&alice());
    assert_eq!(close(&mut service, 1, Point::IDENTITY), None);
}

#[test]
fn a_request_that_accesses_one_key_twice_is_not_admitted_and_does_not_balance() {
    let mut service = store();
    let operation = transact(&[put("a", "x"), put("b", "y")]);
    let call =
        service.call_altered(&operation, &test_key("carol"), |m| m.operation[4] = m.operation[1]);
    assert_eq!(service.execute(&call).flaw, Some(Flaw::KeyTwice));
    service.force(call);
    assert_eq!(close(&mut service, 1, Point::IDENTITY), None);
}
