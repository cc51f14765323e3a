//! What every command does alike: its output, its variables and settings, and its errors.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::{FileTypeExt, PermissionsExt, symlink},
    process::{Command, Stdio},
    thread,
};

use serde_json::{Value, json};
use sumac_apps::ledger::Operation;
use sumac_framework::app::from_json;
use sumac_sdk::ClientError;
use sumac_testkit::test_key;

use crate::{harness::*, process::write};

const PRINTING: [&str; 8] = [
    "export",
    "balances",
    "status",
    "statement --asset EUR --account alice",
    "events --no-follow",
    "holds --asset EUR --account alice",
    "circuits --help",
    "--version",
];

#[test]
fn output_that_cannot_be_written_is_an_error_and_a_closed_pipe_is_quiet() {
    let service = Service::paused_bank();
    for line in PRINTING {
        let full = File::create("/dev/full").unwrap();
        expect(service.command(line).stdout(full), 1, "No space left");

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = service.command(line).stdout(writer).output().unwrap();
        assert_eq!((ended.status.code(), &*ended.stderr), (Some(0), &b""[..]), "{line}");
    }
    service.sumac("export -o /dev/full", 1, "No space left");
}

#[test]
fn output_goes_through_a_pipe_or_a_link_and_a_hyphen_is_standard_output() {
    let service = Service::paused_bank();
    let genesis = service.trace().lines().next().unwrap().to_owned();
    for target in ["-", "/dev/stdout"] {
        service.sumac(&format!("export -o {target}"), 0, &genesis);
    }
    assert!(!fs::exists(service.path("-")).unwrap());

    let pipe = service.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader =
        thread::spawn(move || (fs::read_to_string(&pipe).unwrap(), fs::metadata(&pipe).unwrap()));
    service.sumac("export -o pipe", 0, "");
    let (read, metadata) = reader.join().unwrap();
    assert!(read.starts_with(&genesis) && metadata.file_type().is_fifo());

    write(service.scratch.path(), "old", "stale", 0o640);
    for (link, target) in [("latest", "old"), ("dangling", "new")] {
        symlink(target, service.path(link)).unwrap();
        service.sumac(&format!("export -o {link}"), 0, "");
        assert!(fs::read_link(service.path(link)).is_ok());
        assert!(fs::read_to_string(service.path(target)).unwrap().starts_with(&genesis));
    }
    assert_eq!(fs::metadata(service.path("old")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn send_exits_3_on_a_refusal_and_free_text_may_begin_with_a_hyphen() {
    let service = Service::paused_bank();
    let key = wallet().derive("account", &[&name("EUR"), &name("alice")]);
    key.save(service.path("alice.key")).unwrap();
    let send = |amount| format!("send --key alice.key {}", json!(pay("alice", "bob", amount)));
    service.sumac(&send(500), 3, "insufficient_funds");
    let said = service.sumac(&format!("{} --memo --5%-off --reference -r --json", send(1)), 0, "");
    let request = &said.parse::<Value>().unwrap()["request"];
    assert_eq!([&request["memo"], &request["reference"]], ["--5%-off", "-r"]);

    let store = Service::with(&make_keys("kv1", &[14]), |options| options.service.paused = true);
    let register = json!({ "type": "register_client", "client": "c", "owner": wallet().client(&name("c")).public() });
    store.client.run(&register, Default::default(), &test_key("admin")).unwrap();
    store.sumac("kv put k -v --client c", 0, "done");
    store.sumac("kv get k --client c", 0, "k is \"-v\"");
}

/// Every `SUMAC_` variable that the help of `words`, or of a command under it, names.
fn variables(words: &[&str]) -> Vec<String> {
    let help = sumac(&[words, &["--help"]].concat(), 0, "");
    let named =
        help.split("[env: ").skip(1).map(|rest| rest.split(['=', ']']).next().unwrap().to_owned());
    let commands =
        help.split("Commands:\n").nth(1).unwrap_or_default().split("\n\n").next().unwrap();
    let commands = commands.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = commands.filter(|name| !["", "help"].contains(name));
    named.chain(commands.flat_map(|name| variables(&[words, &[name]].concat()))).collect()
}

#[test]
fn an_empty_variable_counts_as_unset_for_every_command() {
    let service = Service::paused_bank();
    let variables = variables(&[]);
    assert!(variables.iter().filter(|name| *name == "SUMAC_CONFIG").count() > 50);
    symlink("service", service.path("sumac-data")).unwrap();
    let (url, seed) = (service.url(), service.path("seed"));
    for (line, status) in [
        (format!("read --asset EUR --account alice --url {url} --seed {seed}"), 0),
        (format!("verify {url} --allow-dev-keys"), 3),
        ("token show app".to_owned(), 0),
        ("backup backups".to_owned(), 0),
    ] {
        expect(service.command(&line).envs(variables.iter().map(|name| (name, ""))), status, "");
    }
}

#[test]
fn every_command_finds_its_service_in_the_daemons_settings() {
    let service = Service::paused_bank();
    let (home, listen) = (service.scratch.path(), service.url().replace("http://", ""));
    fs::create_dir(home.join("etc")).unwrap();
    let token = service.folder.secret("app.token").unwrap().expose_as_token();
    let run = |settings: &str, line: &str, status, words: &str| {
        let file = service.save("etc/sumac.toml", settings);
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        expect(command.env("SUMAC_CONFIG", file).env("HOME", home).current_dir(home), status, words)
    };
    for dir in ["../service", "~/service"] {
        let settings =
            format!("\u{feff}dir = \"{dir}\"\nlisten = \"{listen}\"\nepoch_seconds = 5\n");
        run(&settings, "balances", 0, "alice,EUR,1.00");
        run(&settings, "token show app", 0, &token);
        run(&settings, "init --dev-keys", 1, "holds a service already");
        run(&settings, "token show app --dir elsewhere", 1, "elsewhere/secrets");
    }
    assert!(!home.join("etc/~").exists());
    run("dir = \"~root/service\"", "token show app", 1, "only `~/` is expanded");
    run("dri = \"service\"", "token show app", 1, "no command has the setting dri");
    let several = "dir = \"..\"\n[[service]]\nname = \"service\"\n";
    run(several, "token show app", 0, &token);
    run(
        &format!("{several}[[service]]\nname = \"other\"\n"),
        "token show app",
        1,
        "service, other: pass --dir",
    );
}

#[test]
fn files_of_any_kind_may_have_a_byte_order_mark() {
    let service = Service::paused_bank();
    let wide = |text: &str| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    let public = service.sumac("keygen k.key", 0, "");
    let legs = json!([pay("alice", "bob", 1), pay("alice", "bob", 2)]).to_string();
    let key = fs::read_to_string(service.path("k.key")).unwrap();
    for (file, text) in [("k.key", key), ("trace", service.trace()), ("legs", legs)] {
        fs::write(service.path(file), wide(&text)).unwrap();
    }
    assert_eq!(service.sumac("keygen k.key --show", 0, ""), public);
    service.sumac("verify trace --allow-dev-keys", 3, "no epoch");
    let mut run = service.command("group run -");
    let mut child = run
        .stdin(File::open(service.path("legs")).unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = String::new();
    child.stdout.take().unwrap().read_to_string(&mut said).unwrap();
    assert!(child.wait().unwrap().success() && said.contains("alice has 0.97 EUR"), "{said}");
}

#[test]
fn an_error_in_json_names_its_member() {
    let error = |json: Value| from_json::<Operation>(&json.to_string()).unwrap_err().to_string();
    let with = |member: &str, value: Value| {
        let mut operation = json!(pay("alice", "bob", 1));
        operation[member] = value;
        operation
    };
    for (member, value) in
        [("amount", json!(12)), ("amount", json!("1.5")), ("to", json!("")), ("type", json!("x"))]
    {
        assert!(error(with(member, value)).starts_with(&format!("{member}: ")), "{member}");
    }
    let legs = [json!(pay("alice", "bob", 1)), with("from", json!(7)), with("to", json!(8))];
    let group = json!({ "type": "leg", "group": "g", "index": 0, "legs": legs });
    assert!(error(group).starts_with("legs[1].from: invalid type"));
    assert!(error(with("colour", json!(1))).contains("`colour`"));

    let service = Service::paused_bank();
    let mut request = json!(service.sign(&pay("alice", "bob", 1), nonce(0)));
    let mut detail = |member: &str, value: Value| {
        let was = std::mem::replace(&mut request[member], value);
        let answer = service.client.api.send::<Value>("POST", "/requests", &request);
        request[member] = was;
        let Err(ClientError::Problem(problem)) = answer else { panic!("{answer:?}") };
        problem.detail
    };
    assert!(detail("nonce", json!("0")).starts_with("nonce: "));
    assert!(detail("operation", with("amount", json!(1))).starts_with("amount: "));
    assert!(detail("nonce", json!(1)).contains("the signature is not the signer's"));
}

#[test]
fn an_auditors_command_takes_its_pins_from_the_settings_and_a_bad_file_is_not_called_invalid() {
    let folder = tempfile::tempdir().unwrap();
    let verify = |words| {
        let mut verify = command(&["verify", "trace"]);
        expect(verify.env("SUMAC_CONFIG", folder.path().join("sumac.toml")), 2, words)
    };
    verify("sumac.toml");
    write(folder.path(), "sumac.toml", "pins = 'mine.json'", 0o644);
    verify("mine.json");
}
