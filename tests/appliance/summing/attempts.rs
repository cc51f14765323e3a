//! Attempts: what voids one, what survives a restart, and what is served meanwhile.

use std::{os::unix::fs::symlink, path::PathBuf};

use sumac_apps::built_in;
use sumac_groth16::{BackendError, Device};
use sumac_protocol::{keys::KeySet, receipt::Status, trace::Attestation};
use sumac_prover_daemon::{
    Daemon, Exit, StartError,
    folder::Folder,
    ops::backup::{Assurance, confirm},
    upgrade,
};
use sumac_storage::Table;
use sumac_wire::{BatchReport, EpochReport, ReceiptReport};

use super::{ledger, proofs_made, proofs_served, status};
use crate::{harness::*, process::metric};

/// Where the store has the attempt at the first epoch. The value ends with the leaf that it has drawn.
const ATTEMPT: &[u8] = b"\0\0\0\0\0\0\0\x01a";

fn stored_attempt(folder: &Folder) -> Option<Vec<u8>> {
    folder.open_store().unwrap().get(Table::Chunks, ATTEMPT).unwrap()
}

/// The receipt tree of the first batch, as it is stored.
fn stored_receipts(folder: &Folder) -> Option<Vec<u8>> {
    folder.open_store().unwrap().get(Table::Notes, b"receipts\0\0\0\0\0\0\0\x01").unwrap()
}

/// A stopped service of one request, whose sealed epoch has the proof of its batch and no other.
fn half_proved() -> (Service, ReceiptReport) {
    let mut service = ledger(|options| options.service.paused = true);
    let created = service.run(&create());
    service.client.api.seal().unwrap();
    service.stop();
    let lost = Device::cpu().with_faults_after(1, [BackendError::Lost("test".into())]);
    let daemon = Daemon::start(&service.folder, &built_in(), &options(|o| o.devices = vec![lost]));
    assert_eq!(daemon.unwrap().run().unwrap(), Exit::DeviceLost);
    (service, created)
}

#[test]
fn wrong_commitments_cost_a_new_attempt_and_not_the_epoch() {
    // Every commitment of the first attempt is wrong. The first that is found ends the attempt.
    let device = Device::cpu().with_commitment_faults(0, vec![BackendError::WrongResult; 3]);
    let service = ledger(|options| options.devices = vec![device]);
    let created = service.run(&create());
    service.close();
    assert_eq!(service.finalised(&created).receipt, created.receipt);
    assert_eq!(proofs_served(&service), 3, "an attempt has a batch, a node proof and a leaf proof");
    eventually(|| (metric(&service.url(), "wrong_commitments") >= 1.0).then_some(()));
    let status = &status(&service).services[0];
    assert_eq!((status.epochs_sealed, status.proving_again), (1, None));
}

#[test]
fn the_status_names_an_unclosed_epoch_that_has_had_a_wrong_commitment() {
    // The first attempt uses up at least one of the three proofs, so the second cannot finish.
    let device = Device::cpu()
        .with_commitment_faults(0, vec![BackendError::WrongResult; 3])
        .with_faults_after(3, vec![BackendError::Fault("test".into()); 99]);
    let service = ledger(|options| options.devices = vec![device]);
    service.run(&create());
    assert_eq!(status(&service).services[0].proving_again, None);
    service.client.api.seal().unwrap();
    assert_eq!(eventually(|| status(&service).services[0].proving_again), 1);
}

#[test]
fn an_epoch_serves_no_proof_until_it_verifies_and_a_restart_repeats_none_of_its_work() {
    let (mut service, created) = half_proved();
    service.restart(|options| options.service.paused = true);
    let api = &service.client.api;
    let report: ReceiptReport = api.get(&format!("/receipts/{}", created.receipt.id), &[]).unwrap();
    assert_eq!((report.status, report.batch), (Status::Executed, None));
    assert!(api.get::<BatchReport>("/batches/1", &[]).unwrap().proven.is_none());
    assert!(api.list::<BatchReport>("/batches", &[]).unwrap()[0].proven.is_none());
    assert!(api.get::<EpochReport>("/epochs/1", &[]).unwrap().entry.is_none());
    assert_eq!((api.health().unwrap().proven, proofs_served(&service)), (0, 0));

    // If the next process committed to anything again, it would get a wrong commitment.
    let device = Device::cpu().with_commitment_faults(0, vec![BackendError::WrongResult; 3]);
    service.restart(|options| options.devices = vec![device]);
    service.close();
    assert_eq!(status(&service).services[0].wrong_commitments, 0);
    assert_eq!(proofs_made(&service), proofs_served(&service) - 1);
    assert_eq!(service.finalised(&created).status, Status::Final);
}

#[test]
fn a_batch_that_is_stored_without_its_epoch_is_not_served() {
    let (mut service, created) = half_proved();
    let copy = Folder::new(service.path("copy"));
    copy_folder(service.folder.path(), copy.path());
    service.restart(|_| ());
    service.close();
    service.stop();

    // The copy is put where a kill would leave it between the writes of the batch and of the epoch.
    let (store, key) = (service.folder.open_store().unwrap(), 1u64.to_be_bytes().to_vec());
    let batch = store.get(Table::Batches, &key).unwrap().unwrap();
    confirm(&copy, &built_in(), Assurance::Moved).unwrap();

    // The receipt tree is in no value that the closing of the epoch removes or writes.
    let (tree, unclosed) = (stored_receipts(&copy).unwrap(), copy.open_store().unwrap());
    let results = unclosed.scan(Table::Chunks, &[]).map(|entry| entry.unwrap().1);
    assert!(!results.chain([batch.clone()]).any(|value| value.ends_with(&tree)));
    drop(unclosed);

    copy.open_store().unwrap().put(&[(Table::Batches, key, batch)]).unwrap();
    let (daemon, client) = launch(&copy, &options(|options| options.service.paused = true));
    let path = format!("/receipts/{}", created.receipt.id);
    assert_eq!(client.api.get::<ReceiptReport>(&path, &[]).unwrap().batch, None);
    assert!(client.api.get::<BatchReport>("/batches/1", &[]).unwrap().proven.is_none());
    assert_eq!(client.api.health().unwrap().proven, 0);
    drop(daemon);
    // A copy cannot know what the original has drawn since.
    assert_eq!(stored_attempt(&copy), None);
}

#[test]
fn an_attempt_that_has_drawn_other_challenges_makes_no_more_sums() {
    for has_drawn_others in [false, true] {
        let (mut service, _) = half_proved();
        let mut attempt = stored_attempt(&service.folder).unwrap();
        *attempt.last_mut().unwrap() ^= u8::from(has_drawn_others);
        let store = service.folder.open_store().unwrap();
        store.put(&[(Table::Chunks, ATTEMPT.to_vec(), attempt)]).unwrap();
        let stored: Vec<_> = store.scan(Table::Chunks, &[]).map(|entry| entry.unwrap().1).collect();
        drop(store);
        service.restart(|_| ());
        service.close();

        // The masks are early values, so the same masks give the same commitment.
        let epoch = service.client.api.get::<EpochReport>("/epochs/1", &[]).unwrap().entry.unwrap();
        let is_old = |proof: &Attestation| {
            let commitment = proof.share.unwrap().commitment.0.0;
            stored.iter().any(|value| value.ends_with(&commitment))
        };
        assert_eq!(epoch.proofs().map(is_old).collect::<Vec<_>>(), [!has_drawn_others; 3]);
    }
}

#[test]
fn an_upgrade_of_keys_ends_the_attempt_and_never_changes_the_protocol() {
    let (mut service, created) = half_proved();
    let upgrade_to = |(keys, set): &(PathBuf, KeySet)| {
        upgrade::<StartError>(&service.folder, &built_in(), false, |_, _, folder| {
            _ = std::fs::remove_file(folder);
            symlink(keys, folder).unwrap();
            Ok(Some(set.clone()))
        })
    };
    use_protocol(Protocol::SetHash);
    let refused = upgrade_to(&LEDGER_KEYS).unwrap_err();
    assert!(matches!(refused, StartError::OtherProtocol(Protocol::EpochSum)), "{refused}");
    assert!(stored_attempt(&service.folder).is_some());
    assert!(stored_receipts(&service.folder).is_some());

    use_protocol(Protocol::EpochSum);
    upgrade_to(&LEDGER_KEYS).unwrap();
    assert_eq!(stored_attempt(&service.folder), None);
    assert_eq!(stored_receipts(&service.folder), None);
    service.restart(|_| ());
    service.close();
    assert_eq!(proofs_made(&service), proofs_served(&service));
    assert_eq!(service.finalised(&created).receipt, created.receipt);
}
