//! What a batch's size shows of groups.

use sumac_wire::BatchReport;

use crate::harness::*;

#[test]
fn a_batch_that_starts_with_a_group_has_the_circuit_of_as_many_single_requests() {
    let mut service = Service::with(&LARGER_LEDGER_KEYS, |options| options.service.paused = true);
    for operation in [create(), open("alice"), open("bob")] {
        service.run(&operation);
    }
    service.client.api.seal().unwrap();
    let legs = [10, 11, 12].map(|nonce| (issue("bob", 1), nonce));
    service.client.submit_group(&service.sign_group("three", &legs)).unwrap();
    service.client.api.seal().unwrap();

    service.restart(|_| ());
    let cut = |first: u64| {
        let find = || service.client.api.find(&format!("/batches/{first}"), &[]).unwrap();
        let batch: BatchReport = eventually(find);
        (batch.first, batch.count, batch.size)
    };
    assert_eq!([cut(1), cut(4)], [(1, 3, 16), (4, 3, 16)]);
}
