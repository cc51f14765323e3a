//! Protocol 2's tree of records, through a backup, a restore, pruning, damage and a rebuild.

use std::{fs, time::Duration};

use rocksdb::{DB, Options};
use sumac_host::json::read_json;
use sumac_protocol::keys::Pins;
use sumac_prover_daemon::{folder::Folder, ops::backup::PrunedFrom};
use sumac_storage::Table;

use crate::harness::*;

/// Runs a command in the service's scratch folder, where it is `service`.
#[track_caller]
fn run(service: &Service, line: &str, words: &str) {
    let mut command = command(&line.split(' ').collect::<Vec<_>>());
    expect(command.current_dir(service.scratch.path()), 0, words);
}

/// A stopped bank that has an archive, and no proof yet.
fn archiving_bank() -> Service {
    let mut service = Service::paused_bank();
    service.stop();
    service.folder.start_archive(service.path("archive").as_ref(), PrunedFrom::OldArchive).unwrap();
    service
}

#[test]
fn a_tree_that_is_restored_pruned_damaged_and_rebuilt_goes_on_from_the_same_state() {
    use_protocol(Protocol::EpochSum);
    let mut service = archiving_bank();
    run(&service, "backup backups --dir service", "4 requests");
    service.restart(|_| ());
    service.close();
    service.stop();
    fs::remove_dir_all(service.folder.path()).unwrap();

    run(&service, "restore backups --dir restored --archive archive", "after request 4");
    service.folder = Folder::new(service.path("restored"));
    service.restart(|options| options.service.retention = Some(Duration::ZERO));
    let pruned = || service.daemon.as_ref().unwrap().status().services[0].pruned;
    eventually(|| (pruned() == 4).then_some(()));
    service.run(&pay("alice", "bob", 10));
    service.stop();

    // No tag shows that an entry is gone: here, the node above the first leaves.
    let (path, options) = (service.folder.store().join("db"), Options::default());
    let db = DB::open_cf(&options, &path, DB::list_cf(&options, &path).unwrap()).unwrap();
    db.delete_cf(db.cf_handle("index").unwrap(), b"tn\x0b\0\0\0\0\0\0\0\0").unwrap();
    drop(db);
    service.restart(|_| ());
    // On a slow machine the scrub may find the damage first, and the seal is then refused.
    _ = service.client.api.seal();
    let reason = eventually(|| service.client.api.health().unwrap().halted);
    assert!(reason.contains("store is damaged") && reason.contains("sumac rebuild"), "{reason}");
    service.stop();

    run(&service, "rebuild --dir restored", "with 5 requests");
    service.restart(|_| ());
    service.close();
    assert_eq!(
        (verify(&service.trace()).unwrap().progress.epochs, service.balance("bob")),
        (2, 10)
    );
    assert_eq!(fs::read_dir(service.folder.store().join("snapshots")).unwrap().count(), 0);
}

#[test]
fn a_folder_that_is_confirmed_forgets_its_attempts_at_its_next_start_and_only_then() {
    use_protocol(Protocol::EpochSum);
    let mut service = archiving_bank();
    let result = [&1u64.to_be_bytes()[..], b"result"].concat();
    let keeps_a_result = |service: &mut Service| {
        let entry = (Table::Chunks, result.clone(), vec![1]);
        service.folder.open_store().unwrap().put(&[entry]).unwrap();
        service.restart(|options| options.service.paused = true);
        service.stop();
        service.folder.open_store().unwrap().get(Table::Chunks, &result).unwrap().is_some()
    };
    assert!(keeps_a_result(&mut service));
    run(&service, "backup backups --dir service", "4 requests");
    run(&service, "restore backups --dir restored --archive archive", "after request 4");
    service.folder = Folder::new(service.path("restored"));
    assert!(!keeps_a_result(&mut service));
    assert!(keeps_a_result(&mut service));
}

#[test]
fn a_restore_pins_the_keys_of_an_upgrade_that_only_the_archive_has() {
    let mut service = archiving_bank();
    run(&service, "backup backups --dir service", "4 requests");
    let (folder, keys) = &*LARGER_LEDGER_KEYS;
    std::os::unix::fs::symlink(folder, service.path("larger")).unwrap();
    run(&service, "upgrade --dir service --keys larger", "now proves");
    run(&service, "restore backups --dir restored --archive archive", "after request 4");
    service.folder = Folder::new(service.path("restored"));
    service.restart(|options| options.service.paused = true);

    let pins: Pins = read_json(&service.folder.pins()).unwrap();
    let mut wanted = LEDGER_KEYS.1.pins().into_iter().chain(keys.pins());
    assert!(wanted.all(|pin| pins.keys.contains(&pin)));
    assert_eq!(pins.keys.len(), keys.circuits.len(), "a key is pinned twice");
}
