//! Settings, a first start, several services in one daemon, and `doctor`.

use std::fs;

use serde_json::Value;

use crate::{harness::*, process::*};

const FIRST_START: &str = "init = true\ndev_keys = true\nsizes = 'smallest'\n";

#[test]
fn a_mistake_in_the_file_is_named_with_its_key() {
    let scratch = tempfile::tempdir().unwrap();
    let cases = [
        ("epoch_secnds = 5", "epoch_secnds: there is no such key here, only listen"),
        ("epoch_seconds = 'soon'", "epoch_seconds: invalid value 'soon'"),
        ("epoch_seconds = -1", "epoch_seconds: invalid value '-1'"),
        ("epoch_seconds = [1, 2]", "cannot be of the type array"),
        ("backend = 'gpu'", "[possible values: auto, cuda, cpu, icicle]"),
        ("dir = true", "dir: its value cannot be of the type boolean"),
        ("[tls]\ncert = 'x'", "tls: there is no such key"),
        ("\nlisten 7370", "line 2 is not TOML"),
        ("tls_cert = 'x'", "tls_cert and tls_key go together"),
        ("[service]\nname = 'a'", "write each service as [[service]]"),
        ("[[service]]\napp = 'kv'", "needs a name"),
        ("[[service]]\nname = '../a'", "is not a name"),
        ("[[service]]\nname = 'a'\n[[service]]\nname = 'A'", "two services are named"),
        ("[[service]]\nname = 'a'\nlisten = '127.0.0.1:0'", "listen: there is no such key"),
        (
            "dir = '.'\n[[service]]\nname = 'a'\n[[service]]\nname = 'b'\ndir = 'a'",
            "two services have the folder",
        ),
    ];
    for (text, words) in cases {
        let file = write(scratch.path(), "sumac.toml", text, 0o644);
        sumac(&["serve", "--config", &file], 1, words);
    }
    sumac(&["serve", "--config", "missing.toml"], 1, "missing.toml: No such file");
    sumac(
        &["worker", "--config", &write(scratch.path(), "w.toml", "init = true", 0o644)],
        1,
        "no such key",
    );
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2, "something was created");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file_and_an_empty_variable_is_none() {
    let scratch = tempfile::tempdir().unwrap();
    // As an editor on Windows saves it.
    let text = "\u{feff}init = true\r\nbackend = 'cpu'\r\nlisten = '127.0.0.1:1'\r\n";
    let file = write(scratch.path(), "sumac.toml", text, 0o644);
    for (variable, flags, port) in [
        ("", &[][..], 1),
        ("127.0.0.1:2", &[], 2),
        ("127.0.0.1:2", &["--listen", "127.0.0.1:3"], 3),
    ] {
        let mut doctor = command(&["doctor"]);
        doctor.args(flags).envs([
            ("SUMAC_CONFIG", &*file),
            ("SUMAC_LISTEN", variable),
            ("SUMAC_LISTN", "x"),
        ]);
        let said = expect(&mut doctor, 0, &format!("would listen on 127.0.0.1:{port}\n"));
        assert!(said.contains("warn  settings: the variable SUMAC_LISTN means nothing"), "{said}");
    }
}

#[test]
fn a_setting_of_the_other_protocol_gets_a_warning() {
    let flags = [
        "--batch-deadline-ms=1",
        "--seal-interval-ms=1",
        "--epoch-accesses=9",
        "--epoch-seconds=9",
    ];
    let unused = |said: &str| -> Vec<String> {
        let ending = format!(" means nothing to a service of protocol {}", protocol());
        let warnings = said.lines().filter_map(|line| line.strip_suffix(&ending));
        warnings.map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect()
    };
    let expected = by_protocol(&["seal_interval_ms", "epoch_accesses"][..], &["batch_deadline_ms"]);
    let mut service = Service::with(&LEDGER_KEYS, |_| ());
    service.stop();
    let [dir, new] = ["service", "new"].map(|name| format!("--dir={}", service.path(name)));

    let (daemon, _) = Process::serve(&[&flags[..], &[&dir]].concat(), &[]);
    assert_eq!(unused(&daemon.terminate()), expected);
    let chosen = format!("--protocol={}", protocol());
    for place in [&[&*dir][..], &[&new, "--init", &chosen]] {
        let doctor = [&["doctor", "--backend=cpu"], place, &flags].concat();
        assert_eq!(unused(&sumac(&doctor, 0, "warn  settings (default)")), expected);
    }
}

#[test]
fn one_daemon_creates_and_proves_several_services_each_with_its_own_tokens() {
    let scratch = tempfile::tempdir().unwrap();
    let services = "[[service]]\nname = 'bank'\n[[service]]\nname = 'other'\npause_proving = true\n\
                    [[service]]\nname = 'store'\napp = 'kv1'\ndir = 'elsewhere'\n";
    let file = write(
        scratch.path(),
        "sumac.toml",
        &format!("{FIRST_START}dir = 'data'\n{services}"),
        0o644,
    );
    let (daemon, url) = Process::serve(&["--config", &file], &[]);
    let on = |name: &str, folder: &str, arguments: &[&str], exit, words| {
        let mut call = command(arguments);
        call.args(["--url", &format!("{url}/services/{name}"), "--dir"])
            .arg(scratch.path().join(folder));
        expect(&mut call, exit, words)
    };
    let payments =
        write(scratch.path(), "payments.csv", "op,to,asset,amount\nissue,ann,EUR,5\n", 0o644);
    on("bank", "data/bank", &["import", &payments], 0, "");
    on("other", "data/other", &["import", &payments], 0, "");
    on("other", "data/bank", &["balances"], 1, "does not get that folder's token");
    let token = scratch.path().join("data/bank/secrets/app.token");
    let named = ["balances", "--token-file", token.to_str().unwrap()];
    on("other", "data/bank", &named, 1, "Missing or wrong token");
    on("store", "elsewhere", &["status"], 0, "kv1");
    on("bank", "data/bank", &["seal"], 0, "");
    eventually(|| (status(&url).services[0].now.finalised == 3).then_some(()));
    sumac(&["verify", &url, "--allow-dev-keys"], 0, "3 requests in 1 epoch");
    let progress = |url| -> Vec<_> {
        status(url).services.iter().map(|s| (s.service, s.now.executed, s.now.proven)).collect()
    };
    let before = progress(&url);
    assert_eq!(before.iter().map(|s| (s.1, s.2)).collect::<Vec<_>>(), [(3, 3), (3, 0), (0, 0)]);
    assert_eq!(get(&format!("{url}/services/none/v1/health"), None).0, 404);

    let log = daemon.terminate();
    assert!(log.contains("the request key of size 2^14: 100%"), "{log}");
    assert_eq!(
        log.matches("request-14.key").count(),
        2,
        "the two ledgers share their keys:\n{log}"
    );
    let (_daemon, url) = Process::serve(&["--config", &file], &[]);
    assert_eq!(progress(&url), before);
}

#[test]
fn a_first_start_takes_an_auditors_keys_and_logs_json_with_no_secret() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, keys) = (scratch.path().join("data"), LEDGER_KEYS.0.to_str().unwrap());
    let dir = dir.to_str().unwrap();
    let mut environment = vec![
        ("SUMAC_DIR", dir),
        ("SUMAC_KEYS", keys),
        ("SUMAC_LOG_FORMAT", "json"),
        ("SUMAC_LOG", "trace"),
    ];
    let serve = || command(&["serve", "--backend", "cpu", "--listen", "127.0.0.1:0"]);
    expect(serve().envs(environment.clone()), 1, r#""level":"ERROR","message":"/"#);
    environment.push(("SUMAC_INIT", "1"));
    expect(
        serve().envs(environment.clone()).args(["--app", "kv"]),
        1,
        "has keys for a service of the app ledger, but the app has to be kv",
    );

    let (daemon, url) = Process::serve(&[], &environment);
    assert_eq!(
        serde_json::from_str::<Value>(&get(&format!("{url}/v1/keys"), None).1).unwrap(),
        serde_json::json!(LEDGER_KEYS.1)
    );
    sumac(&["seal", "--url", &url, "--dir", dir], 0, "");
    let log = daemon.terminate();
    for line in log.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(
            ["timestamp", "level", "message"].iter().all(|field| line[field].is_string()),
            "{line}"
        );
    }
    for secret in fs::read_dir(scratch.path().join("data/secrets")).unwrap() {
        let secret = fs::read_to_string(secret.unwrap().path()).unwrap();
        assert!(!log.contains(&secret[2..18]));
    }
    expect(serve().args(["--dir", dir, "--app", "kv"]), 1, "holds a service of the app ledger");
}

#[test]
fn doctor_passes_a_running_service_and_names_each_thing_that_is_wrong() {
    let service = Service::paused_bank();
    let dir = service.folder.path().to_str().unwrap();
    let said = sumac(&["doctor", "--dir", dir, "--backend", "cpu"], 0, "made a known proof");
    assert!(
        said.contains("ok    keys (default): all 3 are whole") && said.contains("anyone can forge"),
        "{said}"
    );
    sumac(&["doctor", "--dir", &service.path("none"), "--backend", "cpu"], 1, "holds no service");

    let keys = service.folder.keys();
    fs::remove_file(&keys).unwrap();
    copy_folder(&LEDGER_KEYS.0, &keys);
    let mut key = fs::read(keys.join(audit_key_file())).unwrap();
    *key.last_mut().unwrap() ^= 1;
    fs::write(keys.join(audit_key_file()), key).unwrap();
    write(&service.folder.secret_path(""), "app.token", &"ab".repeat(32), 0o644);
    let mut doctor = command(&["doctor", "--dir", dir, "--backend", "cuda"]);
    let damaged = format!("{}: the key is damaged", audit_key_file());
    let said = expect(doctor.env("CUDA_VISIBLE_DEVICES", ""), 1, &damaged);
    assert!(said.contains("app.token: it holds a secret, and its mode 644"), "{said}");
    assert!(said.contains("FAIL  driver: the CUDA back end is unavailable"), "{said}");
}

also_on_protocol_2!(a_setting_of_the_other_protocol_gets_a_warning);
