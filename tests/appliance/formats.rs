//! What each format stored still opens. The fixtures are never made again: a new format gets its own.
//!
//! `fixtures/1/service` is a ledger on development keys, without the key files, with one closed
//! epoch, an upgrade, a sealed epoch and an open one. The files beside it were exported from it.
//! `fixtures/1/demos` has what each other app's demo left, again without the key files.
//!
//! `fixtures/2` has a ledger that is pruned of five of its six requests, its archive, and a backup.

mod protocol_2;

use std::{fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use sumac_host::state::StateFolder;
use sumac_protocol::receipt::Status;
use sumac_prover_daemon::folder::Folder;

use crate::harness::*;

fn fixture(name: &str) -> String {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/fixtures/1", name])
        .to_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_trace_a_receipt_and_pins_of_format_1_verify() {
    let (pins, dev) = (fixture("service/pins.json"), "--allow-dev-keys");
    sumac(&["verify", &fixture("trace.jsonl"), dev, "--pins", &pins], 0, "5 requests in 1 epoch");
    sumac(
        &["verify-receipt", &fixture("receipt.jsonl"), dev, "--pins", &pins],
        0,
        "request 5 is final",
    );
}

#[test]
fn a_service_and_an_auditors_state_of_format_1_carry_on() {
    use_protocol(Protocol::SetHash);
    let scratch = tempfile::tempdir().unwrap();
    let (folder, state) =
        (Folder::new(scratch.path().join("service")), scratch.path().join("state.json"));
    copy_folder(fixture("service").as_ref(), folder.path());
    fs::copy(fixture("state.json"), &state).unwrap();
    std::os::unix::fs::symlink(&LEDGER_KEYS.0, folder.keys()).unwrap();

    folder.archive_to(&scratch.path().join("archive")).unwrap();
    let (daemon, mut client) =
        launch(&folder, &options(|options| options.service.retention = Some(Duration::ZERO)));
    client.state = StateFolder::new(scratch.path()).service(client.service);
    client.api.seal().unwrap();
    eventually(|| (daemon.status().services[0].pruned == 8).then_some(()));
    let home = client.home_of(&pay("alice", "bob", 0)).unwrap();
    for (reference, seq) in [("closed", 5), ("sealed", 6), ("open", 7)] {
        let id = client.receipt_by_reference(home, &name(reference)).unwrap().unwrap().receipt.id;
        let found = client.receipt(id, Status::Final).unwrap();
        let again = client.submit(&serde_json::from_value(json!(found.request)).unwrap()).unwrap();
        assert_eq!((found.receipt.seq, again.receipt.seq, again.repeat), (seq, seq, true));
    }
    let balances =
        expect(command(&["balances", "--url", &daemon.url(), "--dir"]).arg(folder.path()), 0, "");
    let rows: Vec<_> = balances.lines().map(|row| row.rsplit_once(',').unwrap().0).collect();
    assert_eq!(rows, ["account,asset,balance,held", "alice,EUR,90.00,4.00", "bob,EUR,6.00,0.00"]);
    let alice = [("asset", "EUR"), ("account", "alice")];
    let column = |path, member| -> Vec<Value> {
        client
            .api
            .list::<Value>(path, &alice)
            .unwrap()
            .iter()
            .map(|row| row[member].clone())
            .collect()
    };
    assert_eq!(column("/statement", "balance"), ["10000", "9900", "9700", "9400", "9000"]);
    assert_eq!(column("/holds", "hold"), [8]);
    let mut audit = command(&["verify", &daemon.url(), "--allow-dev-keys", "--state"]);
    expect(audit.arg(state), 0, "8 requests in 3 epochs");
}

#[test]
fn a_pruned_service_its_archive_and_its_backup_of_format_2_carry_on() {
    use_protocol(Protocol::SetHash);
    for line in [
        "archive start archive --dir service",
        "restore backups --dir restored --archive archive",
        "restore backups --dir restored --risk-signing-twice",
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let copy = scratch.path().join("2");
        copy_folder(fixture("../2").as_ref(), &copy);
        expect(command(&line.split(' ').collect::<Vec<_>>()).current_dir(&copy), 0, "");
        let folder =
            Folder::new(copy.join(if line.contains("restored") { "restored" } else { "service" }));
        std::os::unix::fs::symlink(&LEDGER_KEYS.0, folder.keys()).unwrap();

        let (_daemon, mut client) = launch(&folder, &options(|_| ()));
        client.state = StateFolder::new(scratch.path()).service(client.service);
        let home = client.home_of(&pay("alice", "bob", 0)).unwrap();
        let id = client.receipt_by_reference(home, &name("rent")).unwrap().unwrap().receipt.id;
        let rent = client.receipt(id, Status::Final).unwrap();
        assert_eq!((rent.receipt.seq, rent.archived), (5, line.contains("archive")));
        let payment = pay("alice", "bob", 2);
        let paid = client.run(&payment, Default::default(), &signer(&payment)).unwrap();
        assert_eq!((paid.receipt.seq, &paid.outcome["result"]), (7, &"ok".into()));
    }
}

/// A demo that is run again finds each request by its reference, and reads its app's index.
#[test]
fn the_other_apps_services_of_format_1_carry_on() {
    use_protocol(Protocol::SetHash);
    let both = &["service", "service-others"][..];
    for (app, services, words) in [
        ("kv1", &both[..1], "is final"),
        ("payments", both, "0 in flight"),
        ("exchange", &both[..1], "mine has"),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let (dir, keys) = (scratch.path().join(app), make_keys(app, &[14]).0);
        copy_folder(fixture(&format!("demos/{app}")).as_ref(), &dir);
        for service in services {
            std::os::unix::fs::symlink(&keys, Folder::new(dir.join(service)).keys()).unwrap();
        }
        let epochs = || {
            let trace = fs::read_to_string(dir.join("trace.jsonl")).unwrap();
            trace.trim_end().rsplit_once('\n').unwrap().0.to_owned()
        };
        let before = epochs();
        expect(command(&["demo", "--app", app, "--backend", "cpu", "--dir"]).arg(&dir), 0, words);
        assert_eq!(epochs(), before, "{app}");
    }
}
