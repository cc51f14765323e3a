//! When protocol 2 seals by itself.

use std::time::{Duration, SystemTime};

use sumac_protocol::{receipt::Status, trace::Entry};
use sumac_prover_daemon::Clock;
use sumac_wire::{EpochReport, Proving};

use super::{ledger, proofs_made, proofs_served, status};
use crate::{harness::*, process::metric};

const HOUR: Duration = Duration::from_secs(3600);

fn epochs(service: &Service) -> Vec<EpochReport> {
    service.client.api.list("/epochs", &[]).unwrap()
}

fn spans(service: &Service) -> Vec<(u64, u64)> {
    epochs(service).iter().map(|epoch| (epoch.first, epoch.last)).collect()
}

#[test]
fn it_seals_by_itself_no_sooner_than_the_interval_and_proves_nothing_while_idle() {
    let behind = 24 * 365 * HOUR;
    let (clock, began) =
        (Clock::behind_by(behind), SystemTime::UNIX_EPOCH.elapsed().unwrap() - behind);
    let service = ledger(|options| {
        options.service.clock = clock.clone();
        (options.service.seal_interval, options.service.epoch_interval) = (HOUR, Duration::MAX);
    });
    let seal_by_skipping = |count| {
        eventually(|| {
            clock.skip(HOUR / 12);
            (epochs(&service).len() == count).then_some(())
        });
    };
    let created = service.run(&create());
    seal_by_skipping(1);
    assert!(epochs(&service)[0].sealed_at >= (began + HOUR).as_secs());
    let report = service.client.receipt(created.receipt.id, Status::Proven).unwrap();
    assert_eq!(report.status, Status::Final);

    clock.skip(24 * HOUR);
    let opened = service.run(&open("alice"));
    seal_by_skipping(2);
    service.finalised(&opened);
    assert_eq!(spans(&service), [(1, 1), (2, 2)]);
    assert_eq!(proofs_made(&service), proofs_served(&service));
    assert_eq!(metric(&service.url(), "protocol"), 2.0);

    // The trace is written in pieces, which have to join to the entry that the epoch's route gives.
    let entry = service.client.api.get::<EpochReport>("/epochs/2", &[]).unwrap().entry.unwrap();
    let trace = std::io::read_to_string(service.client.api.trace(true).unwrap()).unwrap();
    assert_eq!(trace.lines().nth(2).unwrap(), serde_json::to_string(&Entry::Epoch(entry)).unwrap());
}

#[test]
fn a_full_backlog_forces_a_seal_and_turns_requests_away_until_they_are_final() {
    let service = ledger(|options| {
        (options.service.paused, options.service.max_backlog) = (true, Some(2));
        options.service.epoch_interval = Duration::MAX;
    });
    service.run(&create());
    service.run(&open("alice"));
    let late = serde_json::to_vec(&service.sign(&issue("alice", 5), nonce(9))).unwrap();
    let (code, _, problem) = service.post("/requests", &late);
    assert_eq!((code, problem["code"].as_str()), (429, Some("backlog")));
    assert!(problem["detail"].as_str().unwrap().contains("did not run, and may be repeated"));
    eventually(|| (spans(&service) == [(1, 2)]).then_some(()));
    assert_eq!((service.executed(), status(&service).services[0].committed), (2, Some(0)));

    service.client.api.send::<Proving>("PUT", "/proving", &Proving { paused: false }).unwrap();
    eventually(|| (service.post("/requests", &late).0 == 200).then_some(()));
    service.finalised(&service.run(&open("bob")));
    assert_eq!((spans(&service), service.balance("alice")), (vec![(1, 2), (3, 4)], 5));
}

#[test]
fn no_epoch_runs_past_its_accesses_however_many_are_unclosed() {
    // A request of the ledger has three accesses.
    let service = ledger(|options| {
        (options.service.paused, options.service.epoch_accesses) = (true, Some(3 * 2));
        options.service.epoch_interval = Duration::MAX;
    });
    service.run(&create());
    // One call places its requests faster than the sealer looks.
    let requests = (1..8).map(|number| service.sign(&issue("nobody", 5), nonce(number + 8)));
    let body =
        serde_json::to_vec(&serde_json::json!({ "requests": Vec::from_iter(requests) })).unwrap();
    eventually(|| {
        assert_eq!(service.post("/requests/bulk", &body).0, 200);
        (service.executed() == 8 && spans(&service).last()?.1 == 8).then_some(())
    });
    assert_eq!(spans(&service), [(1, 2), (3, 4), (5, 6), (7, 8)]);
}

#[test]
fn a_full_batch_is_committed_before_the_seal_and_not_proved() {
    let service = ledger(|_| ());
    let slots = u64::from(LEDGER_KEYS.1.circuits[0].capacity);
    service.run(&create());
    (1..slots).for_each(|number| _ = service.run(&open(&format!("account-{number}"))));
    eventually(|| (status(&service).services[0].committed == Some(slots)).then_some(()));
    assert_eq!((spans(&service), proofs_made(&service)), (vec![], 0));
}
