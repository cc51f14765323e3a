//! The command line, against the real binary as a daemon.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::harness::*;

/// `sumac serve` on `sumac-data` in a folder. It is killed when this is dropped.
struct Served<'a> {
    process: Child,
    url: String,
    folder: &'a Path,
}

impl<'a> Served<'a> {
    fn start(folder: &'a Path) -> Self {
        let mut serve =
            command(&["serve", "--listen", "127.0.0.1:0", "--backend", "cpu", "--log", "error"]);
        let mut process = serve.current_dir(folder).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url: line.strip_prefix("Listening on ").unwrap().to_owned(), folder }
    }

    #[track_caller]
    fn run(&self, line: &str, status: i32, words: &str) -> String {
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        expect(command.current_dir(self.folder).env("SUMAC_URL", &self.url), status, words)
            .trim()
            .to_owned()
    }
}

impl Drop for Served<'_> {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn init(folder: &Path, arguments: &[&str]) {
    expect(
        command(&["init", "--sizes", "smallest"]).args(arguments).current_dir(folder),
        0,
        "Created",
    );
}

#[test]
fn a_ledger_is_run_from_the_command_line_through_a_kill() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    expect(command(&["serve"]).current_dir(folder), 1, "sumac init");
    init(folder, &[]);
    expect(command(&["init"]).current_dir(folder), 1, "holds a service already");
    let token = folder.join("sumac-data/secrets/app.token");
    assert_eq!(fs::metadata(&token).unwrap().permissions().mode() & 0o777, 0o600);

    let daemon = Served::start(folder);
    let bob = daemon.run("keygen bob.key", 0, "");
    daemon.run("keygen bob.key", 1, "exists");
    assert_eq!(daemon.run("keygen bob.key --show", 0, ""), bob);
    daemon.run("create-asset --asset EUR", 0, "request 1 is executed");
    daemon.run("open-account --asset EUR --account alice", 0, "done");
    daemon.run(&format!("open-account --asset EUR --account bob --owner {bob}"), 0, "done");
    daemon.run("issue --asset EUR --to alice --amount 100", 0, "done");
    let transfer = "transfer --asset EUR --from alice --to bob --amount";
    daemon.run(&format!("{transfer} 12.5 --reference rent"), 0, "alice has 87.50 EUR");
    daemon.run(&format!("{transfer} 100"), 3, "insufficient funds");
    daemon.run(&format!("{transfer} 0.001"), 1, "more decimals");
    daemon.run(&format!("{transfer} -1"), 2, "negative");
    daemon.run("retire --asset EUR --from bob --amount 1", 1, "Bad signature");
    drop(daemon);

    let mut daemon = Served::start(folder);
    daemon.run(&format!("{transfer} 12.5 --reference rent"), 0, "request 5");
    daemon.run(&format!("{transfer} 13 --reference rent"), 1, "request 5 has this reference");
    let body = daemon.run(
        r#"sign --key bob.key {"type":"retire","asset":"EUR","from":"bob","amount":"50"}"#,
        0,
        "",
    );
    let api = sumac_sdk::Api::new(
        &daemon.url,
        Some(fs::read_to_string(token).unwrap().trim().to_owned()),
    );
    let answer: Value = api.send("POST", "/requests", &body.parse::<Value>().unwrap()).unwrap();
    assert_eq!(answer["outcome"]["balance"], "1200");
    daemon.run(&format!("rotate-key --asset EUR --account alice --owner {bob}"), 0, "done");
    daemon.run("read --asset EUR --account alice --key bob.key", 0, "alice has 87.50 EUR");
    assert_eq!(
        daemon.run("balances", 0, ""),
        "account,asset,balance,held,as_of\nalice,EUR,87.50,0.00,9\nbob,EUR,12.00,0.00,9"
    );

    daemon.run(&format!("seal --service {:064}", 0), 1, "another service");
    daemon.run("seal --wait", 0, "epoch 1 is closed, with requests 1 to 9");
    daemon.run(
        "receipt --reference rent --asset EUR --account alice --wait final",
        0,
        "request 5 is final",
    );
    daemon.run("status", 0, "\"final\": 9");
    daemon.run(&format!("verify {} --allow-dev-keys", daemon.url), 3, "pins are missing");
    daemon.run(
        &format!("verify {} --pins sumac-data/pins.json", daemon.url),
        0,
        "valid: 9 requests in 1 epoch",
    );

    assert!(Command::new("kill").arg(daemon.process.id().to_string()).status().unwrap().success());
    assert!(daemon.process.wait().unwrap().success());
    daemon.run("upgrade --dev-keys", 1, "has real keys");
    fs::copy(folder.join("sumac-data/pins.json"), folder.join("handed.json")).unwrap();
    daemon.run("upgrade --new-keys", 0, "keys-2");
    assert!(!folder.join("sumac-data/keys-2/request-16.key").exists());
    daemon.run("export --offline --compact -o trace.jsonl", 0, "");
    daemon.run("verify trace.jsonl --pins sumac-data/pins.json --json", 0, "\"compact\":true");
    daemon.run("verify trace.jsonl --pins handed.json", 3, "changes its keys");
    daemon.run("pin handed.json --keys sumac-data/keys-2", 0, "request 2^14");
    daemon.run("verify trace.jsonl --pins handed.json", 0, "valid");
}

#[test]
fn a_key_value_store_is_run_from_the_command_line() {
    let scratch = tempfile::tempdir().unwrap();
    init(scratch.path(), &["--app", "kv4", "--dev-keys"]);
    let daemon = Served::start(scratch.path());
    daemon.run("kv register shop", 0, "done");
    daemon.run("kv insert a one --client shop", 0, "a was absent");
    daemon.run("kv insert a two --client shop", 3, "exists already");
    daemon.run("kv put a two --client shop --if-version 1", 3, "another version");
    daemon.run(r#"kv transact --client shop [{"op":"get","key":"a","if_version":2},{"op":"put","key":"b","value":"x"}]"#, 0, "done");
    daemon.run("kv delete a --client shop", 0, "a was at version 2");
    daemon.run("kv get b --client shop", 0, "b is \"x\" at version 5");
    daemon.run("kv get b --client stranger", 1, "Bad signature");
    daemon.run("transfer --asset a --from b --to c --amount 1", 1, "not a ledger");
}

#[test]
fn a_demo_that_is_killed_and_run_again_ends_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let demo = || {
        let mut demo = command(&["demo", "--sizes", "smallest", "--backend", "cpu", "--dir"]);
        demo.arg(dir.path());
        demo
    };
    for (line, delay) in [("1. Start", 50), ("2. Send", 10), ("3. Seal", 300)] {
        let mut process = demo().stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        assert!(lines.any(|found| found.unwrap().starts_with(line)));
        thread::sleep(Duration::from_millis(delay));
        process.kill().unwrap();
        process.wait().unwrap();
    }
    assert!(expect(&mut demo(), 0, "valid: 12 requests").contains("fails check 2"));
    let balances = fs::read_to_string(dir.path().join("balances.csv")).unwrap();
    assert_eq!(
        balances,
        "account,asset,balance\nbuyer,EUR,60.00\ncourier,EUR,5.00\nshop,EUR,5.00\n"
    );
}

#[test]
fn the_key_value_demo_verifies() {
    let dir = tempfile::tempdir().unwrap();
    let mut demo =
        command(&["demo", "--app", "kv", "--sizes", "smallest", "--backend", "cpu", "--dir"]);
    expect(demo.arg(dir.path()), 0, "valid: 6 requests");
}

#[test]
fn cuda_without_a_card_is_an_error_and_auto_says_why_it_chose_the_cpu() {
    let dir = tempfile::tempdir().unwrap();
    let without_card = |line: &str, status, words| {
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        command
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("CUDA_ON_CPU_DEVICES", "0")
            .current_dir(dir.path());
        expect(&mut command, status, words)
    };
    without_card("demo --backend cuda --dir demo", 1, "CUDA");
    assert!(!dir.path().join("demo").exists());
    without_card("serve --backend auto", 1, "proving on the CPU");
}

#[test]
fn circuits_prints_each_apps_counts_and_sizes_are_checked() {
    use_protocol(Protocol::SetHash);
    let counts: Value = sumac(&["circuits", "--json"], 0, "").parse().unwrap();
    let count = |name: &str| counts["ledger"][name].as_u64().unwrap();
    assert!(
        count("accesses") * count("access") < count("slot")
            && count("audited_record") < count("access")
    );
    assert_eq!(counts["kv"]["accesses"], 17);
    sumac(
        &["init", "--app", "kv", "--request-sizes", "14", "--dir", "unused"],
        1,
        "a size from 15 to 24, not 14",
    );
    sumac(&["init", "--app", "chess", "--dir", "unused"], 1, "only ledger, kv");
}
