//! From `executed` to `final`, through restarts and failing devices.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use sumac_apps::{
    built_in,
    kv::{self, Access},
};
use sumac_framework::app::Terms;
use sumac_groth16::{BackendError, Device};
use sumac_protocol::receipt::Status;
use sumac_prover_daemon::{Daemon, Exit, Server, Tenant};
use sumac_testkit::test_key;
use sumac_wire::{BatchReport, EpochReport};

use crate::harness::*;

#[test]
fn a_receipt_becomes_proven_then_final_and_the_lists_agree() {
    let service = Service::bank(|options| options.service.batch_deadline = Duration::ZERO);
    let payment = service.run(&pay("alice", "bob", 30));
    assert_eq!(payment.status, Status::Executed);
    assert_eq!(service.proved(&payment).status, by_protocol(Status::Proven, Status::Final));
    service.close();
    assert_eq!(service.finalised(&payment).receipt, payment.receipt);

    let api = &service.client.api;
    let batches: Vec<BatchReport> = api.list("/batches", &[]).unwrap();
    assert_eq!(batches.iter().map(|batch| batch.count).sum::<u32>(), 5);
    let holder: BatchReport = api.get("/batches/5", &[]).unwrap();
    assert_eq!(holder.proven.unwrap().leaves.unwrap().last(), Some(&payment.receipt.leaf));
    let epochs: Vec<EpochReport> = api.list("/epochs", &[]).unwrap();
    assert_eq!(
        epochs.iter().map(|e| (e.number, e.first, e.last, e.closed)).collect::<Vec<_>>(),
        [(1, 1, 5, true)]
    );
    assert_eq!(
        api.get::<EpochReport>("/epochs/1", &[]).unwrap().entry.unwrap().batches.len(),
        batches.len()
    );
    assert!(api.find::<Value>("/epochs/0", &[]).unwrap().is_none());
}

#[test]
fn work_is_resumed_wherever_a_restart_finds_it() {
    let mut service = Service::paused_bank();
    service.client.api.seal().unwrap();
    let mut payments = Vec::new();
    for round in 0..6 {
        payments.push(service.run(&pay("alice", "bob", 1)));
        if round % 2 == 0 {
            service.client.api.seal().unwrap();
        }
        service.restart(|options| options.service.batch_deadline = Duration::ZERO);
        std::thread::sleep(Duration::from_millis(70 * round));
    }
    service.close();
    for payment in &payments {
        assert_eq!(service.finalised(payment).receipt, payment.receipt);
    }
    let progress = verify(&service.trace()).unwrap().progress;
    assert_eq!((progress.epochs, progress.requests, service.balance("bob")), (5, 10, 6));
    eventually(|| {
        fs::read_dir(service.folder.store().join("snapshots"))
            .unwrap()
            .next()
            .is_none()
            .then_some(())
    });
}

#[test]
fn epochs_are_sealed_by_count_and_by_time() {
    let by_count = Service::bank(|options| options.service.epoch_requests = 5);
    by_count.finalised(&by_count.run(&pay("alice", "bob", 1)));
    assert_eq!(by_count.client.api.health().unwrap().epochs_sealed, 1);

    let by_time = Service::with(&LEDGER_KEYS, |options| {
        options.service.epoch_interval = Duration::from_millis(50)
    });
    assert_eq!(by_time.finalised(&by_time.run(&create())).status, Status::Final);
}

#[test]
fn a_device_that_runs_out_of_memory_faults_or_errs_costs_only_retries() {
    let faults = [
        BackendError::OutOfMemory("test".into()),
        BackendError::Fault("test".into()),
        BackendError::WrongResult,
    ];
    let service =
        Service::bank(|options| options.devices = vec![Device::cpu().with_faults(faults)]);
    service.close();
    assert!(verify(&service.trace()).unwrap().is_complete());
}

#[test]
fn a_device_that_fails_its_first_test_is_left_out_and_the_others_share_the_work() {
    let broken = Device::cpu().with_faults([BackendError::KnownAnswer]);
    let service =
        Service::bank(|options| options.devices = vec![broken, Device::cpu(), Device::cpu()]);
    service.close();
    let usage = || service.daemon.as_ref().unwrap().usage();
    // One device may take all of an epoch's jobs before the other's thread gets to run.
    let is_shared = (0..10).any(|_| {
        if usage().iter().filter(|device| !device.busy.is_zero()).count() == 2 {
            return true;
        }
        service.run(&pay("alice", "bob", 1));
        service.close();
        false
    });
    assert_eq!((is_shared, usage().len()), (true, 2));
}

#[test]
fn a_device_that_is_lost_asks_for_a_new_process_which_finishes_the_epoch() {
    let mut service = Service::paused_bank();
    service.client.api.seal().unwrap();
    let lost = Device::cpu().with_faults([BackendError::Lost("test".into())]);
    service.stop();
    let daemon =
        Daemon::start(&service.folder, &built_in(), &options(|o| o.devices = vec![lost])).unwrap();
    assert_eq!(daemon.run().unwrap(), Exit::DeviceLost);
    service.restart(|_| ());
    service.close();
}

fn halted(service: &Service) -> String {
    eventually(|| service.daemon.as_ref().unwrap().status().services[0].halted.clone())
}

/// A stopped service whose only request has no proof.
fn one_unproved_request() -> Service {
    let mut service = Service::with(&LEDGER_KEYS, |options| options.service.paused = true);
    service.run(&create());
    if protocol() == Protocol::EpochSum {
        service.client.api.seal().unwrap();
    }
    service.stop();
    service
}

fn restart_on(service: &mut Service, devices: Vec<Device>) {
    service.restart(|o| (o.devices, o.service.batch_deadline) = (devices, Duration::ZERO));
}

#[test]
fn a_witness_that_keeps_failing_on_every_device_halts_its_service_and_nothing_is_lost() {
    let failing = || Device::cpu().with_faults(vec![BackendError::Fault("bad kernel".into()); 99]);
    let mut service = one_unproved_request();
    restart_on(&mut service, vec![failing(), failing()]);
    let reason = halted(&service);
    assert!(reason.starts_with("the batch from request 1 has failed 5 times on every device"));
    assert!(reason.ends_with("bad kernel"), "{reason}");
    let workers = service.daemon.as_ref().unwrap().status().fleet.workers;
    assert!(workers.iter().all(|device| device.tally.lost >= 5), "{workers:?}");

    restart_on(&mut service, vec![failing(), Device::cpu()]);
    service.close();
    assert!(verify(&service.trace()).unwrap().is_complete());
}

#[test]
fn a_device_that_cannot_be_reopened_is_not_waited_for_for_ever() {
    let faults = [vec![BackendError::Fault("test".into())], vec![BackendError::KnownAnswer; 99]];
    let mut service = one_unproved_request();
    restart_on(&mut service, vec![Device::cpu().with_faults(faults.concat())]);
    assert!(halted(&service).ends_with("failed its known-answer test"));
}

#[test]
fn a_witness_that_faults_a_gpu_in_process_after_process_halts_its_service_until_the_next_start() {
    let mut service = one_unproved_request();
    for _ in 0..5 {
        let lost = Device::cpu().with_faults([BackendError::Lost("bad address".into())]);
        let options =
            options(|o| (o.devices, o.service.batch_deadline) = (vec![lost], Duration::ZERO));
        let daemon = Daemon::start(&service.folder, &built_in(), &options).unwrap();
        assert_eq!(daemon.run().unwrap(), Exit::DeviceLost);
    }
    // A restart that another service's fault causes does not lift the halt.
    let other = one_unproved_request();
    let lost = Device::cpu().with_faults([BackendError::Lost("another".into())]);
    let options = options(|o| (o.devices, o.service.batch_deadline) = (vec![lost], Duration::ZERO));
    let tenant = |name: &str, service: &Service| Tenant {
        name: name.into(),
        folder: service.folder.clone(),
        options: options.service.clone(),
    };
    let tenants = [tenant("one", &service), tenant("other", &other)];
    let daemon =
        Daemon::host(Server::listen(&options).unwrap(), &tenants, &built_in(), &options).unwrap();
    assert_eq!(daemon.run().unwrap(), Exit::DeviceLost);

    service.restart(|_| ());
    let reason = halted(&service);
    assert!(reason.contains("5 faults of a GPU") && reason.ends_with("bad address"), "{reason}");
    service.restart(|_| ());
    service.close();
}

#[test]
fn a_folder_that_is_in_use_or_has_a_damaged_key_does_not_start() {
    let mut service = Service::paused_bank();
    let start = |service: &Service| {
        Daemon::start(&service.folder, &built_in(), &options(|_| ())).err().unwrap().to_string()
    };
    assert_eq!(
        start(&service),
        "another process is using the store: stop the service's daemon first"
    );

    service.stop();
    let keys = service.folder.keys();
    fs::remove_file(&keys).unwrap();
    copy_folder(&LEDGER_KEYS.0, &keys);
    fs::copy(keys.join(audit_key_file()), keys.join("request-14.key")).unwrap();
    assert!(start(&service).contains("request-14.key is not the key"));
    fs::OpenOptions::new()
        .write(true)
        .open(keys.join("request-14.key"))
        .unwrap()
        .set_len(1000)
        .unwrap();
    assert!(start(&service).contains("request-14.key"));
}

#[test]
fn key_value_items_survive_deletion_and_return_across_epochs() {
    let service = Service::with(&make_keys("kv4", &[14]), |_| ());
    let run = |operation: kv::Operation, key| {
        service.client.run(&operation, Terms::default(), &test_key(key)).unwrap().outcome
    };
    let transact = |accesses: &[Access]| {
        run(kv::Operation::Transact { client: name("c"), accesses: accesses.to_vec() }, "c")
    };
    let put =
        |key, bytes: Vec<u8>| Access::Put { key: name(key), value: bytes.into(), if_version: None };
    let get = |key| Access::Get { key: name(key), if_version: None };
    run(
        kv::Operation::RegisterClient { client: name("c"), owner: test_key("c").public() },
        "admin",
    );
    let long = "é".repeat(5000);
    transact(&[
        put("long", long.clone().into()),
        put("bytes", vec![0xff, 0]),
        put("empty", Vec::new()),
        get("none"),
    ]);
    transact(&[Access::Delete { key: name("empty"), if_version: Some(2) }]);
    service.client.api.seal().unwrap();

    // The deleted records are still on the disk now, and gone from it later.
    let expected = json!([
        { "key": "long", "version": 2, "value": long },
        { "key": "bytes", "version": 2, "value": { "base64": "/wA=" } },
        { "key": "empty", "version": 0, "value": null },
    ]);
    assert_eq!(transact(&[get("long"), get("bytes"), get("empty")])["items"], expected);
    service.close();
    transact(&[put("empty", Vec::new()), put("none", b"some".to_vec())]);
    service.close();
    assert_eq!(service.client.api.get::<Value>("/item", &[("key", "empty")]).unwrap()["value"], "");
    assert_eq!(verify(&service.trace()).unwrap().progress.epochs, 3);
}

also_on_protocol_2!(
    a_receipt_becomes_proven_then_final_and_the_lists_agree,
    a_device_that_runs_out_of_memory_faults_or_errs_costs_only_retries,
    key_value_items_survive_deletion_and_return_across_epochs,
);
