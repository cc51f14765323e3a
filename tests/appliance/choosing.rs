//! Choosing a service's protocol, app and mode, by a flag, a variable or a file.

use std::{fs, path::Path};

use serde_json::Value;

use crate::harness::*;

/// Runs a command in `dir`, with no protocol but the one that `line` names. As in a shell, the line may
/// begin with variables.
#[track_caller]
fn run(dir: &Path, line: &str, status: i32, words: &str) -> String {
    use_protocol(Protocol::SetHash);
    let (variables, arguments): (Vec<_>, Vec<_>) =
        line.split(' ').partition(|word| word.starts_with("SUMAC_"));
    let variables = variables.iter().map(|variable| variable.split_once('=').unwrap());
    expect(command(&arguments).envs(variables).current_dir(dir), status, words)
}

#[test]
fn a_conflict_with_protocol_2_is_named_before_anything_is_written() {
    let scratch = tempfile::tempdir().unwrap();
    let serve = "serve --init --https --listen 127.0.0.1:0";
    for start in ["init", serve, "doctor --init", "demo", "upgrade"] {
        for (flag, words) in [
            ("--mode published --app nothing", "protocol 2 conflicts with the mode published"),
            ("--app token", "protocol 2 conflicts with the token"),
        ] {
            run(scratch.path(), &format!("{start} --dir new --protocol 2 {flag}"), 1, words);
        }
    }
    run(scratch.path(), "circuits --protocol 2 --app token", 1, "conflicts with the token");
    run(scratch.path(), "init --dir new --protocol 3", 2, "a protocol is 1 or 2");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_wrong_setting_is_named_with_its_file_or_its_service() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    let serve = "serve --init --backend cpu --listen 127.0.0.1:0";
    for (setting, words) in [
        ("mode = 'published'", "protocol 2 conflicts with the mode published"),
        ("app = 'nothing'", "there is no app"),
    ] {
        let tables = format!("[[service]]\nname = 'a'\n[[service]]\nname = 'b'\n{setting}");
        fs::write(dir.join("file.toml"), format!("protocol = 2\n{tables}")).unwrap();
        let words = format!("the service in sumac-data/b: {words}");
        run(dir, &format!("{serve} --config file.toml"), 1, &words);
    }
    fs::write(dir.join("file.toml"), "protocol = 3").unwrap();
    for start in [serve, "init", "setup keys", "upgrade --new-keys"] {
        run(
            dir,
            &format!("{start} --config file.toml"),
            1,
            "file.toml: protocol: invalid value '3'",
        );
    }
    run(dir, "init --config file.toml --protocol 2 --app nothing", 1, "there is no app");
    run(dir, "doctor --epoch-accesses 0", 2, "an epoch needs at least one access");
    assert_eq!(fs::read_dir(dir).unwrap().count(), 1, "something was created");
}

#[test]
fn a_commands_help_offers_only_the_choices_that_the_command_has() {
    let help = |name| run(Path::new("."), &format!("{name} --help"), 0, "--sizes");
    for name in ["init", "demo", "setup"] {
        assert!(!help(name).contains("upgrade"), "{name}");
    }
    for name in ["upgrade", "replica promote"] {
        let help = help(name);
        assert!(help.contains("[default: the service's]") && !help.contains("[default: 1]"));
    }
    let bridge = help("bridge init");
    assert!(!bridge.contains("--protocol") && !bridge.contains("protocol 2"), "{bridge}");
}

#[test]
fn a_demo_in_another_demos_folder_names_the_flags_that_go_on_with_that_one() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    run(dir, "init --dir old/service --protocol 2 --dev-keys --sizes smallest", 0, "Created");
    run(dir, "demo --dir old --backend cpu", 1, "pass --app ledger --mode private --protocol 2");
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
        ("--protocol 2 --sizes smallest --audit-size 30", "to 24, not 30"),
        ("--config two.toml", "has keys for a service of protocol 1, but the protocol has to be 2"),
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
    let starts = [
        "serve --backend cpu --listen 127.0.0.1:0",
        "doctor --backend cpu",
        "upgrade --dev-keys",
        "upgrade --rotate-operator-key",
    ];
    for (key, value) in [("protocol", "1"), ("app", "kv"), ("mode", "published")] {
        fs::write(dir.join("other.toml"), format!("{key} = '{value}'")).unwrap();
        let words =
            format!("its {key} never changes, but the settings name another {key}: {value}");
        for start in starts {
            run(dir, &format!("{start} --{key} {value}"), 1, &words);
            run(dir, &format!("SUMAC_{}={value} {start}", key.to_uppercase()), 1, &words);
        }
        run(dir, "upgrade --dev-keys --config other.toml", 1, &words);
    }

    run(dir, "upgrade --dev-keys", 0, "now proves with");
    let keys = sumac_keys::read_set(&dir.join("sumac-data/keys-1")).unwrap();
    assert_eq!(keys.protocol(), Protocol::EpochSum);
    run(dir, "doctor --backend cpu --config two.toml", 0, "on protocol 2");
}

#[test]
fn whatever_makes_a_service_or_its_keys_reads_the_settings_that_serve_reads() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    fs::write(dir.join("both.toml"), "protocol = 2\nmode = 'published'").unwrap();
    for start in [
        "init",
        "doctor --init --backend cpu",
        "setup keys",
        "ceremony new file --phase1 phase1",
        "ceremony rehearsal-phase1 phase1",
        "ceremony fold-phase1 source phase1",
    ] {
        let conflict = "conflicts with the mode published";
        run(dir, &format!("SUMAC_PROTOCOL=2 SUMAC_MODE=published {start}"), 1, conflict);
        run(dir, &format!("{start} --config both.toml"), 1, conflict);
        run(dir, &format!("SUMAC_APP=nothing {start}"), 1, "there is no app");
    }
    assert_eq!(fs::read_dir(dir).unwrap().count(), 1, "something was created");
}

#[test]
fn init_compares_named_keys_with_the_settings() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    let (keys, _) = LEDGER_KEYS.of(Protocol::SetHash);
    fs::create_dir(dir.join("keys")).unwrap();
    fs::copy(keys.join("keys.json"), dir.join("keys/keys.json")).unwrap();
    for (variable, words) in [
        ("SUMAC_APP=kv", "a service of the app ledger, but the app has to be kv"),
        ("SUMAC_MODE=published", "a private service, but the mode has to be published"),
        ("SUMAC_PROTOCOL=2", "a service of protocol 1, but the protocol has to be 2"),
    ] {
        run(dir, &format!("{variable} init --keys keys"), 1, words);
    }
    // Settings that agree let it go on to the key files, which this folder lacks.
    let agreeing = "SUMAC_APP=ledger SUMAC_MODE=private SUMAC_PROTOCOL=1 init --keys keys";
    run(dir, agreeing, 1, "keys/request-14.key");
}

#[test]
fn a_flag_beats_a_services_table_which_beats_a_variable_which_beats_the_rest_of_the_file() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    fs::write(dir.join("top.toml"), "app = 'file'").unwrap();
    fs::write(dir.join("table.toml"), "[[service]]\nname = 'one'\napp = 'table'").unwrap();
    for (flags, winner) in [
        ("--config top.toml", "variable"),
        ("--config table.toml", "table"),
        ("--config table.toml --app flag", "flag"),
    ] {
        run(dir, &format!("SUMAC_APP=variable init {flags}"), 1, &format!("no app {winner:?}"));
    }
}

#[test]
fn a_demo_does_not_take_the_settings_of_the_users_service() {
    let line = "SUMAC_APP=nothing SUMAC_MODE=published demo --protocol 2 --request-sizes 10";
    run(Path::new("."), line, 1, "ledger needs its request circuit to have a size from");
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
    run(Path::new("."), "circuits --app kv1 --protocol 2 --size 16", 0, "  receipt leaf\n");
    run(Path::new("."), "circuits --size 16", 1, "--size needs --protocol 2");
}
