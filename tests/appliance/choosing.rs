//! Choosing a service's protocol on the command line.

use std::{fs, path::Path};

use serde_json::Value;

use crate::harness::*;

/// Runs a command in `dir`, with no protocol but the one that `line` names.
fn run(dir: &Path, line: &str, status: i32, words: &str) -> String {
    use_protocol(Protocol::SetHash);
    let mut command = command(&line.split(' ').collect::<Vec<_>>());
    expect(command.env_remove("SUMAC_PROTOCOL").current_dir(dir), status, words)
}

#[test]
fn a_conflict_with_protocol_2_is_named_before_anything_is_written() {
    let scratch = tempfile::tempdir().unwrap();
    let serve = "serve --init --https --listen 127.0.0.1:0";
    for start in ["init", serve, "doctor --init", "demo", "upgrade"] {
        for (flag, words) in [
            ("--mode published --app nothing", "--protocol 2 conflicts with --mode published"),
            ("--app token", "--protocol 2 conflicts with the token"),
        ] {
            run(scratch.path(), &format!("{start} --dir new --protocol 2 {flag}"), 1, words);
        }
    }
    run(scratch.path(), "circuits --protocol 2 --app token", 1, "conflicts with the token");
    run(scratch.path(), "init --dir new --protocol 3", 2, "a protocol is 1 or 2");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_refused_init_leaves_no_folder() {
    let (scratch, (keys, _)) = (tempfile::tempdir().unwrap(), LEDGER_KEYS.of(Protocol::SetHash));
    let dir = scratch.path();
    fs::create_dir(dir.join("empty")).unwrap();
    fs::copy(keys.join("keys.json"), dir.join("empty/keys.json")).unwrap();
    fs::write(dir.join("two.toml"), "protocol = 2\nkeys = 'empty'").unwrap();
    for (flags, words) in [
        ("--app nothing", "there is no app"),
        ("--protocol 2 --request-sizes 10", "not 10"),
        ("--config two.toml", "has keys for protocol 1, not 2"),
        ("--keys empty", "empty"),
    ] {
        run(dir, &format!("init --dir new {flags}"), 1, words);
        assert!(!dir.join("new").exists(), "{flags}");
    }
}

#[test]
fn a_service_keeps_its_protocol_its_app_and_its_mode() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    fs::write(dir.join("two.toml"), "protocol = 2").unwrap();
    run(dir, "init --config two.toml --dev-keys --sizes smallest", 0, "Created");
    for (flag, setting) in
        [("--protocol 1", "protocol"), ("--app kv", "app"), ("--mode published", "mode")]
    {
        for start in ["serve --listen 127.0.0.1:0", "doctor"] {
            let line = format!("{start} --backend cpu {flag}");
            run(dir, &line, 1, &format!("the settings name another {setting}"));
        }
        for change in ["--dev-keys", "--rotate-operator-key"] {
            let words = format!("its {setting} never changes: leave out {flag}");
            run(dir, &format!("upgrade {change} {flag}"), 1, &words);
        }
    }
    let mut serve = command(&["serve", "--backend", "cpu", "--listen", "127.0.0.1:0"]);
    expect(serve.env("SUMAC_PROTOCOL", "1").current_dir(dir), 1, "another protocol: 1");

    run(dir, "upgrade --dev-keys", 0, "now proves with");
    let keys = sumac_keys::read_set(&dir.join("sumac-data/keys-1")).unwrap();
    assert_eq!(keys.protocol(), Protocol::EpochSum);
    run(dir, "doctor --backend cpu --config two.toml", 0, "on protocol 2");
}

#[test]
fn init_reads_the_variable_that_serve_reads() {
    let (scratch, (keys, _)) = (tempfile::tempdir().unwrap(), LEDGER_KEYS.of(Protocol::SetHash));
    let init = |flags: &[&str], status, words| {
        use_protocol(Protocol::SetHash);
        let mut init = command(&[&["init"], flags].concat());
        expect(init.env("SUMAC_PROTOCOL", "2").current_dir(scratch.path()), status, words)
    };
    init(&["--keys", keys.to_str().unwrap()], 1, "has keys for protocol 1, not 2");
    init(&["--dev-keys", "--sizes", "smallest"], 0, "It uses protocol 2");
}

#[test]
fn circuits_counts_a_slot_an_operation_a_leaf_and_a_node_under_protocol_2() {
    let counts = |protocol| {
        let line = format!("circuits --json --app kv4 --protocol {protocol}");
        serde_json::from_str::<Value>(&run(Path::new("."), &line, 0, "slot")).unwrap()["kv4"].take()
    };
    let (old, new) = (counts(1), counts(2));
    let count = |counts: &Value, name: &str| counts[name].as_u64().unwrap();
    assert!(count(&new, "slot") < count(&old, "slot"));
    assert_eq!(count(&new, "operation"), count(&new, "slot").div_ceil(4));
    assert!(count(&new, "leaf") > 0 && count(&new, "node") > 0);
    run(Path::new("."), "circuits --size 16", 1, "--size needs --protocol 2");
}
