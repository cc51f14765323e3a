//! A service whose old requests are only in its archive.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::Value;
use sumac_apps::built_in;
use sumac_framework::app::Terms;
use sumac_host::state::StateFolder;
use sumac_protocol::{encoding::Element, field::from_u128, receipt::Status};
use sumac_prover_daemon::{
    Clock, Daemon, Options,
    folder::Folder,
    ops::{backup::PrunedFrom, monitor::ServiceStatus},
};
use sumac_sdk::ClientError;
use sumac_wire::{AnyRequest, Code, ReceiptReport};

use crate::harness::*;

const DAY: Duration = Duration::from_secs(86_400);
const ALICE: [(&str, &str); 2] = [("asset", "EUR"), ("account", "alice")];

fn at_once(options: &mut Options) {
    options.service.retention = Some(Duration::ZERO);
}

fn status(service: &Service) -> ServiceStatus {
    service.daemon.as_ref().unwrap().status().services.remove(0)
}

fn wait_until_pruned(service: &Service, last: u64) {
    eventually(|| (status(service).pruned >= last).then_some(()));
}

/// A stopped bank that has an archive.
fn archiving_bank() -> Service {
    let mut service = Service::paused_bank();
    service.stop();
    service.folder.start_archive(service.path("archive").as_ref(), PrunedFrom::OldArchive).unwrap();
    service
}

fn rent(service: &Service, amount: u128, nonce: u64) -> AnyRequest {
    let terms = Terms { nonce, reference: Some(name("rent")), ..Terms::default() };
    service.sign(&pay("alice", "bob", amount), terms)
}

/// A bank that is pruned of its five requests, and the receipt that the last one had.
fn pruned_bank() -> (Service, ReceiptReport) {
    let mut service = archiving_bank();
    service.restart(at_once);
    let paid = service.client.submit(&rent(&service, 7, 100)).unwrap();
    service.close();
    wait_until_pruned(&service, 5);
    (service, paid)
}

#[track_caller]
fn run(service: &Service, line: &str, status: i32, words: &str) {
    let mut command = command(&line.split(' ').collect::<Vec<_>>());
    expect(command.current_dir(service.scratch.path()), status, words);
}

fn segments(service: &Service, archive: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(service.path(archive)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.to_str().unwrap().ends_with(".frames")).collect();
    paths.sort();
    paths
}

#[test]
fn only_epochs_that_are_closed_and_past_the_retention_are_pruned() {
    let (mut service, clock) = (archiving_bank(), Clock::behind_by(100 * DAY));
    let settings = |retention, paused| {
        let clock = clock.clone();
        move |options: &mut Options| {
            (options.service.clock, options.service.retention, options.service.paused) =
                (clock, retention, paused);
            options.service.epoch_interval = Duration::MAX;
        }
    };
    service.restart(settings(None, false));
    service.close();
    clock.skip(20 * DAY);
    service.run(&pay("alice", "bob", 1));
    service.close();
    clock.skip(20 * DAY);
    assert_eq!(status(&service).pruned, 0);

    service.restart(settings(Some(30 * DAY), true));
    wait_until_pruned(&service, 4);
    assert_eq!(status(&service).pruned, 4);
    service.run(&pay("alice", "bob", 1));
    service.client.api.seal().unwrap();
    clock.skip(40 * DAY);
    wait_until_pruned(&service, 5);
    assert_eq!(status(&service).pruned, 5);

    service.restart(settings(Some(30 * DAY), false));
    wait_until_pruned(&service, 6);
    assert_eq!(verify(&service.trace()).unwrap().progress.requests, 6);
}

#[test]
fn a_pruned_request_is_read_from_the_archive_and_does_not_run_again() {
    let (mut service, paid) = pruned_bank();
    service.restart(|_| ());
    let found = service.finalised(&paid);
    assert!(found.archived && !paid.archived && found.receipt == paid.receipt);
    service.sumac(&format!("receipt {}", paid.receipt.id), 0, "was read from its archive");

    for nonce in [100, 101] {
        let again = service.client.submit(&rent(&service, 7, nonce)).unwrap();
        assert!(again.repeat && again.receipt == paid.receipt);
    }
    assert_eq!(code(service.client.submit(&rent(&service, 8, 101))), Code::ReferenceConflict);
    let rival = service.sign(&pay("alice", "bob", 1), nonce(100));
    assert_eq!(code(service.client.submit(&rival)), Code::NonceUsed);
    assert_eq!((service.executed(), service.balance("bob")), (5, 7));

    let lines = service.client.api.list::<Value>("/statement", &ALICE).unwrap();
    assert_eq!((lines.len(), &lines[1]["reference"]), (2, &"rent".into()));
    let events = service.client.api.stream("/events", [("follow", "false")]).unwrap();
    assert_eq!(std::io::read_to_string(events).unwrap().matches("event: final").count(), 5);

    // A new user wants old receipts, as evidence for the asset's decimals and for the next nonce.
    let elsewhere = StateFolder::new(service.path("state"));
    let mut transfer = service.command("transfer --asset EUR --from alice --to bob --amount 0.01");
    expect(transfer.env("SUMAC_STATE_DIR", elsewhere.path()), 0, "request 6");
}

#[test]
fn an_id_that_has_only_the_indexed_half_right_is_not_found() {
    let service = Service::paused_bank();
    let id = service.run(&pay("alice", "bob", 1)).receipt.id.0;
    let near = Element(id + from_u128(1 << 64) * from_u128(1 << 64));
    assert_eq!(near.0.to_bytes_be()[16..], id.to_bytes_be()[16..]);
    assert_eq!(code(service.client.receipt(near, Status::Executed)), Code::NotFound);
}

#[test]
fn without_its_archive_a_pruned_request_says_where_it_is_and_the_trace_is_whole() {
    let (mut service, paid) = pruned_bank();
    let trace =
        |service: &Service| service.trace().trim_end().rsplit_once('\n').unwrap().0.to_owned();
    let whole = trace(&service);
    run(&service, "backup backups --dir service", 0, "holds 5 requests");
    service.stop();
    fs::remove_dir_all(service.path("archive")).unwrap();
    run(&service, "doctor --dir service", 1, "holds no archive");
    run(&service, "backup others --dir service", 1, "pruned of its requests up to 5");
    run(&service, "archive start archive --dir service", 1, "--from BACKUPS");
    run(&service, "serve --dir service --listen 127.0.0.1:0", 1, "--from BACKUPS");
    run(&service, "archive start archive --dir service --without-pruned", 0, "Every write");

    service.restart(at_once);
    let Err(ClientError::Problem(problem)) = service.client.receipt(paid.receipt.id, Status::Final)
    else {
        panic!("it has a receipt");
    };
    assert_eq!((problem.code, problem.status), (Code::Pruned, 410));
    assert!(problem.detail.contains("request 5 has run") && problem.detail.contains("archive"));
    for (amount, nonce) in [(7, 100), (7, 101), (8, 101)] {
        assert_eq!(code(service.client.submit(&rent(&service, amount, nonce))), Code::Pruned);
    }
    assert_eq!(code(service.client.api.get::<Value>("/statement", &ALICE)), Code::Pruned);
    service.sumac("events --no-follow", 1, "request 1 has run");
    assert!(status(&service).archive_misses > 5);
    assert_eq!((service.executed(), service.balance("bob"), trace(&service)), (5, 7, whole));

    service.stop();
    run(&service, "archive start mended --dir service", 1, "lacks some of them");
    run(&service, "archive start mended --dir service --from service", 1, "neither");
    run(&service, "archive start mended --dir service --from backups", 0, "Every write");
    service.restart(|_| ());
    assert_eq!(service.finalised(&paid).receipt, paid.receipt);
}

#[test]
fn pruned_requests_follow_the_service_to_a_new_archive_a_restore_and_back_into_its_store() {
    let (mut service, paid) = pruned_bank();
    let is_archived = |service: &mut Service| {
        service.restart(|_| ());
        let found = service.finalised(&paid);
        assert_eq!(found.receipt, paid.receipt);
        service.stop();
        found.archived
    };
    run(&service, "backup backups --dir service", 0, "holds 5 requests");
    run(&service, "archive prune backups", 1, "none can be removed");
    service.stop();

    for command in ["serve", "doctor"] {
        run(&service, &format!("{command} --dir service --archive slip"), 1, "the settings name");
    }
    run(&service, "archive start second --dir service", 0, "Every write");
    fs::rename(service.path("second"), service.path("third")).unwrap();
    run(&service, "archive start third --dir service", 0, "Every write");
    run(&service, "rebuild --dir service", 0, "5 requests");
    assert!(is_archived(&mut service));

    run(&service, "restore backups --dir whole --archive archive", 1, "went on without");
    assert_eq!(Folder::new(service.path("whole")).open_store().unwrap().pruned().requests(), 0);
    fs::remove_dir_all(service.path("archive")).unwrap();
    fs::remove_dir_all(service.folder.path()).unwrap();
    run(&service, "restore backups --dir service --archive third", 0, "goes on");
    assert!(is_archived(&mut service));

    run(&service, "archive stop --dir service", 0, "has no archive");
    fs::remove_dir_all(service.path("third")).unwrap();
    assert!(!is_archived(&mut service));
}

#[test]
fn a_retention_needs_an_archive_that_holds_every_request() {
    let mut service = Service::paused_bank();
    service.stop();
    let refusal = Daemon::start(&service.folder, &built_in(), &options(at_once)).err().unwrap();
    assert!(refusal.to_string().contains("needs an archive"), "{refusal}");
    run(&service, "doctor --dir service --retention 30d", 1, "needs an archive");
    run(&service, "serve --dir service --retention 30", 2, "such as 45s");

    run(&service, "archive start archive --dir service", 0, "Every write");
    service.restart(|_| ());
    service.close();
    run(&service, "backup backups --dir service", 0, "holds 4 requests");
    run(&service, "archive prune backups", 0, "Removed 1 segments");
    service.restart(at_once);
    eventually(|| status(&service).pruning_fails.then_some(()));
    assert_eq!((status(&service).pruned, status(&service).halted), (0, None));

    service.stop();
    run(&service, "archive start whole --dir service", 0, "Every write");
    service.restart(at_once);
    wait_until_pruned(&service, 4);
}

#[test]
fn no_receipt_is_signed_for_what_another_copy_of_the_service_has_left_in_the_archive() {
    let mut service = Service::paused_bank();
    let mut fork = service.copy();
    let [paid, _] = [(&mut service, 1), (&mut fork, 2)].map(|(service, amount)| {
        service.stop();
        run(service, "archive start archive --dir service", 0, "Every write");
        service.restart(at_once);
        let paid = service.run(&pay("alice", "bob", amount));
        service.close();
        wait_until_pruned(service, 5);
        // A later segment keeps the archive's end sound.
        service.restart(|options| options.service.paused = true);
        service.run(&pay("alice", "bob", 3));
        paid
    });
    let own = segments(&service, "archive");
    let (holder, foreign) = (&own[1], &segments(&fork, "archive")[1]);
    fs::copy(foreign, holder).unwrap();
    let home = Element(service.client.home_of(&pay("alice", "bob", 0)).unwrap()).to_string();
    let query = [("home", home.as_str()), ("nonce", "0")];
    assert_eq!(paid.request.nonce, 0);
    assert_eq!(code(service.client.api.get::<Value>("/receipts", &query)), Code::Pruned);
    // The events before it still come.
    assert_eq!(service.sumac("events --no-follow", 1, "request 5 has run").lines().count(), 12);
}
