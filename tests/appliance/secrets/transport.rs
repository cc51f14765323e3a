//! Where a token may go.
//!
//! The resolver takes the host `127.1` for loopback, and Sumac does not. So it stands for another host.

use std::fs;

use sumac_apps::built_in;
use sumac_host::http::require_confidential;
use sumac_prover_daemon::{Daemon, StartError};
use sumac_sdk::{Api, ClientError, Config};

use super::{contains, tap::Tap, token};
use crate::{farm::Nats, harness::*, process::*};

fn afar(url: &str) -> String {
    url.replace("127.0.0.1", "127.1")
}

#[test]
fn only_https_and_loopback_are_fit_for_a_token() {
    let cases = [
        ("https://sumac.example/a", true),
        ("http://127.0.0.1:7370", true),
        ("http://127.8.8.8", true),
        ("http://LocalHost:1/a", true),
        ("http://[::1]:7370", true),
        ("http://[::ffff:127.0.0.1]", true),
        ("http://sumac.example", false),
        ("HTTP://192.0.2.1", false),
        ("http://0.0.0.0:7370", false),
        ("http://localhost.example", false),
        ("http://127.0.0.1.example", false),
        ("http://127.0.0.1@sumac.example", false),
        ("http://sumac.example/https://127.0.0.1", false),
    ];
    for (url, is_fit) in cases {
        assert_eq!(require_confidential(url, false).is_ok(), is_fit, "{url}");
        assert!(require_confidential(url, true).is_ok());
    }
}

#[test]
fn the_command_and_the_sdk_send_a_token_over_plain_http_to_another_host_only_when_told() {
    let service = Service::paused_bank();
    let tap = Tap::to(&service.url());
    let (url, secret) = (afar(&tap.url), token(&service, "app.token"));
    service.sumac(&format!("balances --url {url}"), 1, "--plain-http");
    let mut config = Config::new(&url, secret.clone());
    assert!(matches!(config.connect(&built_in()), Err(ClientError::Invalid(_))));
    assert!(matches!(Api::new(&url, Some(secret)).health(), Err(ClientError::Invalid(_))));
    assert_eq!(tap.take(), b"");

    service.sumac(&format!("status --url {url}"), 0, "");
    service.sumac(&format!("balances --url {url} --plain-http"), 0, "alice,EUR,1.00");
    let mut balances = command(&["balances", "--url", &url, "--dir", &service.path("service")]);
    expect(balances.env("SUMAC_PLAIN_HTTP", "true"), 0, "alice,EUR,1.00");
    expect(balances.arg("--plain-http=false"), 1, "over plain HTTP");
    config.plain_http = true;
    config.connect(&built_in()).unwrap();
}

#[test]
fn workers_relays_brokers_and_ethereum_nodes_follow_the_same_rule() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    let file = service.path("service/secrets/worker.token");
    let worker = |url: &str, broker: &str| {
        let mut worker = command(&["worker", "--backend", "cpu", "--name", "one", "--url", url]);
        worker.args(["--nats", broker, "--dir", &service.path("one")]);
        worker.args(["--worker-token-file", &file, "--nats-token-file", &file]);
        worker
    };
    let (daemon, broker) = (afar(&service.url()), afar(&nats.url()));
    expect(&mut worker(&daemon, &nats.url()), 1, "no token is sent to 127.1");
    expect(&mut worker(&service.url(), &broker), 1, "the broker's token is not sent to 127.1");
    Process::start(worker(&daemon, &broker).arg("--plain-http")).after("taking jobs");

    let serve = |flags: &[&str], words| {
        let mut serve =
            command(&["serve", "--listen", "127.0.0.1:0", "--dir", &service.path("none")]);
        expect(serve.args(flags), 1, words)
    };
    serve(&["--nats", &broker, "--nats-token-file", &file], "the broker's token is not sent");
    serve(&["--ethereum-rpc", "http://127.1:1/v3/key"], "URL may hold a token");
    let plain_broker = ["--nats", &broker, "--nats-token-file", &file, "--nats-plain"];
    serve(&plain_broker, "holds no service");
    serve(
        &[&plain_broker[..], &["--ethereum-rpc", "http://127.1:1/v3/key"]].concat(),
        "URL may hold",
    );
    serve(&["--ethereum-rpc", "http://127.1:1/"], "holds no service");

    let pins = service.folder.pins();
    let bank =
        format!("[[bank]]\nname = 'a'\nurl = {daemon:?}\ntoken_file = {file:?}\npins = {pins:?}\n");
    let relay = |text: &str, words| {
        service.save("relay.toml", text);
        service.sumac("relay --once --config relay.toml", 1, words)
    };
    relay(&bank, "no token is sent to 127.1");
    relay(&format!("{bank}plain_http = true"), "needs two banks");
}

#[test]
fn a_daemon_listens_beyond_loopback_only_with_tls_or_when_told() {
    let mut service = Service::paused_bank();
    service.stop();
    let exposed = options(|options| options.listen = "192.0.2.1:0".parse().unwrap());
    let refusal = Daemon::start(&service.folder, &built_in(), &exposed).err();
    assert!(matches!(refusal, Some(StartError::PlainHttp(_))));

    // `doctor` applies the same rule as `serve`, and opens no socket.
    let run = |verb, flags: &[&str], status, words| {
        let mut run = command(&[verb, "--listen", "192.0.2.1:0", "--backend", "cpu"]);
        expect(run.args(["--dir", &service.path("service")]).args(flags), status, words)
    };
    run("serve", &[], 1, "set --https");
    run("doctor", &[], 1, "FAIL  TLS");
    run("doctor", &["--https"], 0, "the key fits the certificate");
    for flag in ["--plain-http", "--contained"] {
        run("doctor", &[flag], 0, "warn  TLS");
    }
}

#[test]
fn a_token_from_a_folder_or_for_a_pinned_service_goes_to_no_other() {
    let (own, other) = (Service::paused_bank(), Service::paused_bank());
    let [to_own, to_other] = [&own, &other].map(|service| Tap::to(&service.url()));
    let (id, astray) = (own.client.service, format!("--url {}", to_other.url));
    own.sumac(&format!("balances --url {}", to_own.url), 0, "alice");
    assert!(contains(&to_own.take(), token(&own, "app.token")));
    for verb in ["balances", "seal", "create-asset --asset USD"] {
        own.sumac(&format!("{verb} {astray}"), 1, "does not get that folder's token");
    }
    let named = "--token-file service/secrets/app.token";
    own.sumac(&format!("balances {astray} {named} --pins service/pins.json"), 1, "another service");
    let pinned = Config::new(&to_other.url, token(&own, "app.token")).pin(id);
    assert!(matches!(pinned.connect(&built_in()), Err(ClientError::OtherService(_))));

    fs::create_dir(own.path("bare")).unwrap();
    copy_folder(&own.folder.secret_path(""), own.path("bare/secrets").as_ref());
    own.sumac("balances --dir bare", 1, "does not say which service its token is for");
    own.sumac(&format!("balances --dir bare --service {id}"), 0, "alice");
    own.sumac(&format!("balances --dir bare --service {id} {astray}"), 1, "another service");
    fs::copy(own.folder.pins(), own.path("bare/pins.json")).unwrap();
    own.sumac("balances --dir bare", 0, "alice");
    own.sumac(&format!("balances --dir bare {astray}"), 1, "does not get that folder's token");

    let seen = to_other.take().to_ascii_lowercase();
    assert!(contains(&seen, "get /v1/health") && !contains(&seen, "authorization"));
}

#[test]
fn a_base_url_is_used_as_given() {
    let url = mock(|line, _| (200, format!("{line:?}")));
    for base in ["/api/v1/ledger", "/api/v1"] {
        let line: String = Api::new(&format!("{url}{base}/"), None).get("/assets", &[]).unwrap();
        assert!(line.starts_with(&format!("GET {base}/v1/assets?")), "{line}");
    }
}
