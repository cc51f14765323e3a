//! What format 1 stored still opens. The fixtures are never made again: a new format gets its own.
//!
//! `fixtures/1/service` is a ledger on development keys, without the key files, with one closed
//! epoch, an upgrade, a sealed epoch and an open one. The other files were exported from it.

use std::{fs, path::PathBuf};

use sumac::client::{Api, Client};
use sumac_circuits::apps::built_in;
use sumac_protocol::receipt::Status;
use sumac_prover_daemon::{Daemon, folder::Folder};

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
    let scratch = tempfile::tempdir().unwrap();
    let (folder, state) =
        (Folder::new(scratch.path().join("service")), scratch.path().join("state.json"));
    copy_folder(fixture("service").as_ref(), folder.path());
    fs::copy(fixture("state.json"), &state).unwrap();
    std::os::unix::fs::symlink(&LEDGER_KEYS.0, folder.keys()).unwrap();

    let daemon = Daemon::start(&folder, &built_in(), &options(|_| ())).unwrap();
    let api =
        Api::new(&daemon.url(), Some(folder.secret("admin.token").unwrap().expose_as_token()));
    let client = Client::connect(api, &built_in()).unwrap();
    client.api.seal().unwrap();
    let home = client.home_of(&pay("alice", "bob", 0)).unwrap();
    for (reference, seq) in [("closed", 5), ("sealed", 6), ("open", 7)] {
        let id = client.receipt_by_reference(home, &name(reference)).unwrap().unwrap().receipt.id;
        assert_eq!(client.receipt(id, Status::Final).unwrap().receipt.seq, seq);
    }
    let balances =
        expect(command(&["balances", "--url", &daemon.url(), "--dir"]).arg(folder.path()), 0, "");
    assert_eq!(balances, "account,asset,balance\nalice,EUR,94.00\nbob,EUR,6.00\n");
    let mut audit = command(&["verify", &daemon.url(), "--allow-dev-keys", "--state"]);
    expect(audit.arg(state), 0, "7 requests in 3 epochs");
}
