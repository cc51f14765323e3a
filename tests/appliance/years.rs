//! What takes minutes or days, on a clock that skips.

use std::time::Duration;

use rocksdb::{DB, Options};
use sumac_prover_daemon::Clock;

use crate::harness::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Starts a service again, paused, on a clock that has skipped `minutes` from `start`.
fn restart(service: &mut Service, start: Duration, minutes: u32) -> Clock {
    let clock = Clock::behind_by(start);
    clock.skip(minutes * MINUTE);
    service
        .restart(|options| (options.service.paused, options.service.clock) = (true, clock.clone()));
    clock
}

fn sealed(service: &Service) -> u64 {
    service.client.api.health().unwrap().epochs_sealed
}

/// Stops the service once the sealer has stored the timer of the open epoch.
fn stop_with_timer(service: &mut Service, start: Duration, minutes: u32) -> Vec<u8> {
    eventually(|| {
        restart(service, start, minutes);
        std::thread::sleep(Duration::from_millis(50));
        service.stop();
        service.folder.open_store().unwrap().get(sumac_storage::Table::Notes, b"opened").unwrap()
    })
}

#[test]
fn an_epochs_timer_goes_on_over_restarts_and_starts_again_if_the_clock_is_set_back() {
    let mut service = Service::paused_bank();
    let first = stop_with_timer(&mut service, Duration::ZERO, 0);
    let start = 60 * MINUTE;
    let timer =
        eventually(|| Some(stop_with_timer(&mut service, start, 0)).filter(|t| *t != first));
    restart(&mut service, start, 7);
    assert_eq!(sealed(&service), 0);
    assert_eq!(stop_with_timer(&mut service, start, 7), timer);
    restart(&mut service, start, 10);
    eventually(|| (sealed(&service) == 1).then_some(()));
}

#[test]
fn the_scrub_finds_a_lost_index_entry_and_a_restart_does_not_hide_it() {
    let mut service = Service::paused_bank();
    service.stop();
    let (options, path) = (Options::default(), service.folder.store().join("db"));
    let db = DB::open_cf(&options, &path, DB::list_cf(&options, &path).unwrap()).unwrap();
    let index = db.cf_handle("index").unwrap();
    let (key, _) = db.iterator_cf(index, rocksdb::IteratorMode::Start).next().unwrap().unwrap();
    db.delete_cf(index, key).unwrap();
    drop(db);

    let clock = restart(&mut service, Duration::ZERO, 0);
    let halted = |service: &Service| service.client.api.health().unwrap().halted;
    let reason = eventually(|| {
        clock.skip(Duration::from_secs(5));
        halted(&service)
    });
    assert!(reason.contains("its index has been altered"), "{reason}");
    restart(&mut service, Duration::ZERO, 0);
    assert_eq!(halted(&service), Some(reason));

    service.stop();
    service.folder.rebuild(None).unwrap();
    let clock = restart(&mut service, Duration::ZERO, 0);
    let scrub = eventually(|| {
        clock.skip(Duration::from_secs(5));
        Some(crate::process::status(&service.url()).services[0].scrub)
            .filter(|scrub| scrub.finished)
    });
    assert!(scrub.checked > 4);
    assert_eq!(service.run(&pay("alice", "bob", 1)).receipt.seq, 5);
}
