//! Backups, archives, and what lets a restored service go on. `tests/faults` has the disasters.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sumac_protocol::receipt::Receipt;
use sumac_prover_daemon::folder::Folder;
use sumac_storage::Table;
use sumac_wire::EpochReport;

use crate::harness::*;

/// Runs a command in the service's scratch folder, where it is `service`.
#[track_caller]
fn run(service: &Service, line: &str, status: i32, words: &str) -> String {
    let mut command = command(&line.split(' ').collect::<Vec<_>>());
    expect(command.current_dir(service.scratch.path()), status, words)
}

/// Stops the service, and goes on with the one in `dir`.
fn switch_to(service: &mut Service, dir: &str) {
    service.folder = Folder::new(service.path(dir));
    service.restart(|options| options.service.paused = true);
}

fn archiving_bank() -> Service {
    let mut service = Service::paused_bank();
    service.stop();
    run(&service, "archive start archive --dir service", 0, "Every write");
    switch_to(&mut service, "service");
    service
}

fn pay_and_keep_receipt(service: &Service, file: &str) -> Receipt {
    let report = service.run(&pay("alice", "bob", 1));
    service.save(file, &serde_json::to_string(&report).unwrap());
    report.receipt
}

fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

#[test]
fn a_later_backup_copies_only_what_is_new_and_a_check_reads_every_part() {
    let service = Service::paused_bank();
    run(&service, "backup backups --dir service", 0, "Backup 1 holds 4 requests");
    let files = files_in(service.path("backups/files"));
    service.run(&pay("alice", "bob", 1));
    run(&service, "backup backups --dir service", 0, "Backup 2 holds 5 requests");
    assert_eq!(files_in(service.path("backups/files")), files);
    let list = run(&service, "backup list backups", 0, "number,made_at,requests,service\n1,");
    let requests = list.lines().skip(1).map(|line| line.split(',').nth(2).unwrap());
    assert!(requests.eq(["4", "5"]));

    let segments = files_in(service.path("backups/journal"));
    for path in [&files[0], &segments[0], &segments[1], &service.path("backups/2.json").into()] {
        let sound = fs::read(path).unwrap();
        let mut bytes = sound.clone();
        let digit =
            sound.len() / 2 + sound[sound.len() / 2..].iter().position(u8::is_ascii_digit).unwrap();
        bytes[digit] ^= 1;
        fs::write(path, bytes).unwrap();
        run(&service, "backup check backups", 1, "damaged");
        run(&service, "restore backups --dir restored", 1, "damaged");
        run(&service, "init --dir restored --sizes smallest", 1, "was cut short");
        fs::write(path, sound).unwrap();
    }
    run(&service, "backup check backups", 0, "Backup 2 is sound");
    run(&service, "restore backups --dir restored --number 1", 0, "with 4 requests");
    run(&service, "upgrade --dir restored --rotate-operator-key", 1, "request 5 is known");
    run(&service, "restore backups --dir service", 1, "holds a service");

    let other = Service::paused_bank();
    run(&service, &format!("backup backups --dir {}", other.path("service")), 1, "another service");
}

#[test]
fn the_latest_receipt_confirms_a_restore_unless_a_checkpoint_came_later() {
    let mut service = Service::paused_bank();
    let id = pay_and_keep_receipt(&service, "receipt").id;
    run(&service, "backup early --dir service", 0, "5 requests");
    service.restart(|_| ());
    service.close();
    run(&service, "backup late --dir service", 0, "5 requests");
    let epoch: EpochReport = service.client.api.get("/epochs/1", &[]).unwrap();
    service.save("checkpoint", &epoch.entry.unwrap().checkpoint);
    let export = format!("receipt {id} --export final --dir service --url {}", service.url());
    run(&service, &export, 0, "final");

    let behind = "lacks the checkpoint of size 2";
    run(&service, "restore early --dir a --receipt receipt --checkpoint checkpoint", 1, behind);
    run(&service, "restore early --dir b --receipt final", 1, behind);
    run(
        &service,
        "restore late --dir c --checkpoint checkpoint --no-later-receipt",
        0,
        "your word",
    );
    run(&service, "restore late --dir d --receipt final", 0, "after request 5");
    run(&service, "confirm --dir d --receipt final", 1, "not waiting");

    // Both go on, which only a wrong word of the operator's allows.
    switch_to(&mut service, "c");
    service.run(&pay("alice", "bob", 2));
    run(&service, "backup fork --dir c", 0, "6 requests");
    switch_to(&mut service, "d");
    assert_eq!(pay_and_keep_receipt(&service, "sixth").seq, 6);
    run(&service, "restore fork --dir e --receipt sixth", 1, "another history than the receipt");
    run(&service, "backup fork --dir d", 1, "another history");

    let other = Service::paused_bank();
    pay_and_keep_receipt(&other, "receipt");
    run(
        &service,
        &format!("confirm --dir e --receipt {}", other.path("receipt")),
        1,
        "another service's",
    );
    run(&service, "confirm --dir e --receipt checkpoint", 1, "holds no receipt");
}

#[test]
fn nothing_that_is_shown_confirms_a_restore_with_an_epoch_left_to_close() {
    let service = Service::paused_bank();
    pay_and_keep_receipt(&service, "receipt");
    service.save("checkpoint", &service.folder.genesis().unwrap().checkpoint);
    run(&service, "backup open --dir service", 0, "5 requests");
    service.client.api.seal().unwrap();
    run(&service, "backup sealed --dir service", 0, "5 requests");

    let unclosed = "requests from 1 on are not final";
    for backup in ["open", "sealed"] {
        run(&service, &format!("restore {backup} --dir {backup}-2 --receipt receipt"), 1, unclosed);
        let confirm = |grounds| format!("confirm --dir {backup}-2 {grounds}");
        run(&service, &confirm("--receipt receipt --checkpoint checkpoint"), 1, unclosed);
        run(&service, &confirm("--checkpoint checkpoint --no-later-receipt"), 1, unclosed);
        run(&service, &confirm("--risk-signing-twice"), 0, "after request 5");
    }
}

#[test]
fn a_restored_or_copied_service_serves_its_whole_trace_without_the_end_mark() {
    let mut service = Service::bank(|_| ());
    service.close();
    let original = service.trace();
    let (statements, end) = original.trim_end().rsplit_once('\n').unwrap();
    assert!(end.starts_with(r#"{"end""#) && statements.contains(r#"{"epoch""#));
    run(&service, "backup backups --dir service", 0, "4 requests");
    service.stop();
    run(&service, "restore backups --dir restored", 0, "with 4 requests");
    copy_folder(service.folder.path(), service.path("copied").as_ref());

    for dir in ["restored", "copied"] {
        switch_to(&mut service, dir);
        assert!(service.client.api.health().unwrap().halted.is_some());
        assert_eq!(service.sumac("export", 0, "").trim_end(), statements);
        sumac(&["verify", &service.url(), "--allow-dev-keys"], 3, "end mark");
        service.stop();
        run(&service, &format!("export --offline --dir {dir}"), 1, statements);
    }
}

#[test]
fn an_archive_carries_an_upgrade_and_its_keys_past_the_backup() {
    let mut service = archiving_bank();
    run(&service, "backup backups --dir service", 0, "4 requests");
    service.stop();
    run(&service, "upgrade --dir service --rotate-operator-key --dev-keys", 0, "now signs");
    fs::remove_dir_all(service.folder.path()).unwrap();

    run(&service, "restore backups --dir restored --archive archive", 0, "after request 4");
    switch_to(&mut service, "restored");
    assert!(!service.folder.secret_path("operator.key").exists());
    assert_eq!(service.run(&pay("alice", "bob", 1)).receipt.seq, 5);
    assert!(service.folder.keys_since(1).join("request-14.key").exists());
    assert_eq!(verify(&service.trace()).unwrap().progress.log.size(), 2);
}

#[test]
fn an_archive_is_pruned_below_a_backup_and_serves_that_backup_only() {
    let mut service = archiving_bank();
    run(&service, "backup early --dir service", 0, "4 requests");
    service.run(&pay("alice", "bob", 1));
    // Each start begins a new segment.
    service.restart(|options| options.service.paused = true);
    service.run(&pay("alice", "bob", 1));
    run(&service, "backup late --dir service", 0, "6 requests");
    run(&service, "archive prune late", 0, "Removed 2 segments");
    service.run(&pay("alice", "bob", 1));
    service.stop();

    run(&service, "restore early --dir a --archive archive", 1, "altered or missing");
    assert!(Folder::new(service.path("a")).is_unconfirmed());
    run(&service, "restore late --dir b --archive archive", 0, "after request 7");
}

#[test]
fn an_archive_that_the_service_has_left_confirms_no_restore() {
    for leave in ["archive stop --dir service", "archive start other --dir service"] {
        let mut service = archiving_bank();
        run(&service, "backup backups --dir service", 0, "4 requests");
        service.stop();
        run(&service, leave, 0, "");
        run(&service, "restore backups --dir restored --archive archive", 1, "went on without");
    }
}

/// `fixtures/backup-1` is a ledger without its proving keys: a backup at request 4, and an archive
/// with a closed epoch of 6 requests and one request more.
#[test]
fn a_backup_an_archive_and_a_restored_folder_of_format_1_are_read() {
    let scratch = tempfile::tempdir().unwrap();
    let at = |name: &str| scratch.path().join("fixture").join(name);
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/backup-1"), &at(""));
    let run = |line: &[&str], words| expect(command(line).current_dir(at("")), 0, words);
    run(&["backup", "check", "backups"], "Backup 1 is sound, and holds 4 requests");
    run(&["restore", "backups", "--dir", "service"], "with 4 requests");
    let folder = Folder::new(at("service"));
    fs::copy(at("restored.json"), at("service/restored.json")).unwrap();
    let halted = folder.open_store().unwrap().require_trusted().unwrap_err().to_string();
    assert!(halted.contains("request 7 is known to have run"), "{halted}");

    let setting = fs::read_to_string(at("archive.json")).unwrap();
    fs::write(
        at("service/archive.json"),
        setting.replace("ARCHIVE", at("archive").to_str().unwrap()),
    )
    .unwrap();
    let store = folder.open_store().unwrap();
    store.require_trusted().unwrap();
    assert_eq!((store.durable(), store.scan(Table::Epochs, &[]).count()), ((7, 1), 1));
}

also_on_protocol_2!(
    the_latest_receipt_confirms_a_restore_unless_a_checkpoint_came_later,
    nothing_that_is_shown_confirms_a_restore_with_an_epoch_left_to_close,
);
