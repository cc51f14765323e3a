//! What a batch's size shows of groups.

use sumac_wire::BatchReport;

use crate::harness::*;

#[test]
fn a_batch_that_starts_with_a_group_has_the_circuit_of_as_many_single_requests() {
    let mut service = Service::with(&LARGER_LEDGER_KEYS, |options| options.service.paused = true);
    let count = slots() + 1;
    service.run(&create());
    (1..count).for_each(|_| drop(service.run(&open("bob"))));
    service.client.api.seal().unwrap();
    let legs: Vec<_> = (10..10 + count).map(|nonce| (issue("bob", 1), nonce)).collect();
    service.client.submit_group(&service.sign_group("long", &legs)).unwrap();
    service.client.api.seal().unwrap();

    service.restart(|_| ());
    let cut = |first: u64| {
        let find = || service.client.api.find(&format!("/batches/{first}"), &[]).unwrap();
        let batch: BatchReport = eventually(find);
        (batch.first, u64::from(batch.count), batch.size)
    };
    assert_eq!([cut(1), cut(count + 1)], [(1, count, 16), (count + 1, count, 16)]);
}
