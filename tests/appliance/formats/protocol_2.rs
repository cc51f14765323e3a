//! What a service of protocol 2 has stored still opens.
//!
//! `fixtures/protocol-2/service` is a ledger on development keys, without the key files. It has a
//! closed epoch, an epoch whose attempt has its challenges and one of its proofs, and an open epoch.
//! The trace and the receipt beside it were exported from it.
//!
//! The service needs the keys of today's circuits. Until a release has those circuits, write the
//! fixture again after a change to them, by running [`write_the_fixture`].

use std::{fs, os::unix::fs::symlink, path::Path, time::Duration};

use sumac_framework::app::Terms;
use sumac_groth16::{BackendError, Device};
use sumac_protocol::receipt::Status;
use sumac_prover_daemon::{Clock, folder::Folder};

use super::fixture;
use crate::harness::*;

const FOLDER: &str = "../protocol-2";

#[test]
fn a_trace_a_receipt_and_pins_verify() {
    let [trace, receipt, pins] = ["trace.jsonl", "receipt.jsonl", "service/pins.json"]
        .map(|name| fixture(&format!("{FOLDER}/{name}")));
    sumac(&["verify", &trace, "--allow-dev-keys", "--pins", &pins], 0, "5 requests in 1 epoch");
    sumac(&["verify-receipt", &receipt, "--allow-dev-keys", "--pins", &pins], 0, "5 is final");
}

#[test]
fn a_service_carries_on_from_its_tree_and_from_the_middle_of_an_attempt() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path().join("service"));
    copy_folder(fixture(&format!("{FOLDER}/service")).as_ref(), folder.path());
    symlink(&LEDGER_KEYS.of(Protocol::EpochSum).0, folder.keys()).unwrap();

    let (daemon, client) = launch(&folder, &options(|_| ()));
    let service = Service { daemon: Some(daemon), folder, client, scratch };
    service.close();
    let home = service.client.home_of(&pay("alice", "bob", 0)).unwrap();
    for (reference, seq) in [("closed", 5), ("sealed", 6), ("open", 7)] {
        let found = service.client.receipt_by_reference(home, &name(reference)).unwrap().unwrap();
        let found = service.finalised(&found);
        assert_eq!((found.receipt.seq, found.status), (seq, Status::Final));
    }
    // The stored commitments fit the secrets that this build derives for their attempt.
    assert_eq!(service.daemon.as_ref().unwrap().status().services[0].wrong_commitments, 0);
    assert_eq!([service.balance("alice"), service.balance("bob")], [94, 6]);
    let (trace, stored) = (service.trace(), fixture(&format!("{FOLDER}/trace.jsonl")));
    assert!(trace.lines().take(2).eq(fs::read_to_string(stored).unwrap().lines().take(2)));
    assert_eq!(verify(&trace).unwrap().progress.epochs, 3);
}

#[test]
#[ignore = "it replaces the fixture"]
fn write_the_fixture() {
    use_protocol(Protocol::EpochSum);
    let run = |service: &Service, amount, reference| {
        let payment = pay("alice", "bob", amount);
        let terms = Terms { reference: Some(name(reference)), ..Terms::default() };
        service.client.run(&payment, terms, &signer(&payment)).unwrap().receipt.id
    };
    // A verifier refuses a trace that is dated later than its own clock.
    let clock = Clock::behind_by(Duration::from_secs(365 * 86_400));
    let mut service = Service::bank(|options| options.service.clock = clock.clone());
    let id = run(&service, 1, "closed");
    service.close();
    let (trace, receipt) =
        (service.trace(), service.sumac(&format!("receipt {id} --export -"), 0, ""));

    service
        .restart(|options| (options.service.paused, options.service.clock) = (true, clock.clone()));
    run(&service, 2, "sealed");
    service.client.api.seal().unwrap();
    run(&service, 3, "open");
    let faults = vec![BackendError::Fault("the fixture ends here".into()); 99];
    let devices = vec![Device::cpu().with_faults_after(1, faults)];
    service.restart(|options| (options.devices, options.service.clock) = (devices, clock));
    eventually(|| service.client.api.health().unwrap().halted);
    service.stop();

    let to = Path::new(&fixture(FOLDER)).to_owned();
    _ = fs::remove_dir_all(&to);
    fs::create_dir(&to).unwrap();
    fs::write(to.join("trace.jsonl"), trace).unwrap();
    fs::write(to.join("receipt.jsonl"), receipt).unwrap();
    remove_what_belongs_to_this_host(&service.folder);
    copy_folder(service.folder.path(), &to.join("service"));
}

/// Without `place.json`, a copy of the folder does not know that it is one, and keeps its attempts.
fn remove_what_belongs_to_this_host(folder: &Folder) {
    fs::remove_file(folder.keys()).unwrap();
    fs::remove_file(folder.store().join("place.json")).unwrap();
    for entry in fs::read_dir(folder.store().join("db")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if ["LOG", "LOCK", "OPTIONS"].iter().any(|start| name.starts_with(start)) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
}
