//! The certificate that a service has of its own.

use std::{fs, path::Path};

use sumac_prover_daemon::folder::Folder;

use crate::{farm::Nats, harness::*, process::*};

#[track_caller]
fn run(folder: &Path, line: &str, status: i32, words: &str) -> String {
    expect(command(&line.split(' ').collect::<Vec<_>>()).current_dir(folder), status, words)
}

#[test]
fn a_client_trusts_the_certificate_from_init_through_the_folder_or_a_copy() {
    let (scratch, nats) = (tempfile::tempdir().unwrap(), Nats::start("-1", &[]));
    let run = |line: &str, status, words| run(scratch.path(), line, status, words);
    run("init --dir data --tls-name https://a.example", 2, "give no scheme and no port");
    run("init --dir data --sizes smallest --dev-keys --tls-name a.example,192.0.2.1", 0, "tls.pem");
    let folder = Folder::new(scratch.path().join("data"));
    let names = ["a.example", "192.0.2.1", "localhost", "::1", "b.example"];
    assert_eq!(
        names.map(|name| folder.tls().covers(name).unwrap()),
        [true, true, true, true, false]
    );
    run(
        "serve --dir data --listen 127.0.0.1:0 --https --tls-name b.example",
        1,
        "not valid for b.example",
    );

    let dir = folder.path().to_str().unwrap();
    let (_daemon, url) = Process::serve(&["--https", "--dir", dir, "--nats", &nats.url()], &[]);
    run(&format!("ready --https --listen {}", url.strip_prefix("https://").unwrap()), 0, "ready");
    run(&format!("create-asset --asset EUR --dir data --url {url}"), 0, "");
    let remote = format!("balances --url {url} --token-file data/secrets/app.token");
    run(&remote, 1, "UnknownIssuer");
    fs::write(scratch.path().join("copy.pem"), run("certificate --dir data", 0, "")).unwrap();
    run(&format!("{remote} --ca-file copy.pem"), 0, "");
    let mut worker = command(&["worker", "--backend", "cpu", "--url", &url, "--nats", &nats.url()]);
    worker.args(["--name", "one", "--worker-token-file", "data/secrets/worker.token"]);
    Process::start(worker.args(["--ca-file", "copy.pem"]).current_dir(&scratch))
        .after("taking jobs");

    run("certificate --dir data --tls-name b.example", 1, "--replace");
    run("certificate --dir data --tls-name b.example --replace", 0, "BEGIN CERTIFICATE");
    let mut status = command(&["status", "--url", &url, "--dir", dir]);
    eventually(|| status.output().unwrap().status.success().then_some(()));
    run(&format!("{remote} --ca-file copy.pem"), 1, "certificate");

    run("backup backups --dir data", 0, "");
    run("restore backups --dir restored", 0, "");
    run("doctor --dir restored --backend cpu --https", 0, "the key fits the certificate");
    assert_eq!(run("certificate --dir restored", 0, ""), run("certificate --dir data", 0, ""));
}

#[test]
fn an_older_folder_gets_a_certificate_and_the_daemons_other_services_share_it() {
    let [mut first, mut second] = [(); 2].map(|()| Service::paused_bank());
    for service in [&mut first, &mut second] {
        service.stop();
        let tls = service.folder.tls();
        [tls.certificate, tls.key].iter().for_each(|file| fs::remove_file(file).unwrap());
    }
    let table = |name, service: &Service| {
        format!("[[service]]\nname = '{name}'\ndir = {:?}\n", service.folder.path())
    };
    let text = format!(
        "https = true\npause_proving = true\n{}{}",
        table("a", &first),
        table("b", &second)
    );
    let (_daemon, url) = Process::serve(&["--config", &first.save("sumac.toml", &text)], &[]);
    assert!(url.starts_with("https://"));
    for (name, service) in [("a", &first), ("b", &second)] {
        let line = format!("balances --dir service --url {url}/services/{name}");
        run(service.scratch.path(), &line, 0, "alice,EUR,1.00");
    }
    // The daemon's own file of settings leads a command there too.
    first.save("sumac.toml", &format!("listen = {:?}\n{text}", &url["https://".len()..]));
    run(first.scratch.path(), "balances --dir service --config sumac.toml", 0, "alice,EUR,1.00");
}
