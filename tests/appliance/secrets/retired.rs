//! A retired token, in new calls, in calls that are under way, and after a restore.

use std::{
    fs,
    io::{self, BufRead, Read, Write},
    net::TcpStream,
};

use sumac_prover_daemon::{
    folder::Folder,
    ops::monitor::Usage,
    provers::farm::{Link, WorkerError},
};
use sumac_wire::Code;

use super::token;
use crate::{events, farm::Nats, harness::*, process::*};

fn rotate_and_retire(service: &Service, kind: &str) {
    service.sumac(&format!("token rotate {kind}"), 0, "has a new token");
    service.sumac(&format!("token retire {kind}"), 0, "no longer works");
}

fn answer(service: &Service, token: &str) -> u16 {
    get(&format!("{}/v1/assets", service.url()), Some(token)).0
}

/// Sends the head of a call with the application token, and leaves its body to the caller.
fn begin(service: &Service, line: &str, body_bytes: usize) -> TcpStream {
    let mut call = TcpStream::connect(&service.url()["http://".len()..]).unwrap();
    let headers =
        format!("Authorization: Bearer {}\r\nConnection: close", token(service, "app.token"));
    write!(call, "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {body_bytes}\r\n\r\n").unwrap();
    call
}

fn status_of(mut call: TcpStream) -> String {
    let mut start = [0; 12];
    call.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[test]
fn a_retired_token_is_refused_whatever_becomes_of_any_tokens_file() {
    let service = Service::paused_bank();
    let (secrets, first) = (service.folder.secret_path(""), token(&service, "app.token"));
    fs::rename(secrets.join("admin.token"), service.path("admin.token")).unwrap();
    rotate_and_retire(&service, "app");
    let second = token(&service, "app.token");
    assert_eq!([answer(&service, &first), answer(&service, &second)], [401, 200]);

    // The daemon has had no call since it read the second token, and now cannot read the third.
    rotate_and_retire(&service, "app");
    let third = token(&service, "app.token");
    write(&secrets, "app.token", &third, 0o644);
    assert_eq!(answer(&service, &second), 401);
    write(&secrets, "app.token", &first, 0o600);
    assert_eq!(answer(&service, &first), 401);
    write(&secrets, "app.token", &third, 0o600);
    assert_eq!(answer(&service, &third), 200);

    write(&secrets, "app.token.previous", &third, 0o600);
    service.sumac("token retire app", 1, "the rotation was cut short");
    assert_eq!(answer(&service, &third), 200);
}

#[test]
fn a_new_token_can_be_read_by_the_group_that_could_read_the_old_one() {
    let service = Service::paused_bank();
    let file =
        write(&service.folder.secret_path(""), "app.token", &token(&service, "app.token"), 0o640);
    let before = fs::metadata(&file).unwrap().permissions();
    service.sumac("token rotate app", 0, "has a new token");
    assert_eq!(fs::metadata(&file).unwrap().permissions(), before);
}

#[test]
fn streams_waits_and_slow_bodies_end_with_their_token() {
    let service = Service::paused_bank();
    let [early, late] = [0, 1].map(|number| service.sign(&pay("alice", "bob", 1), nonce(number)));
    let id = service.client.id_of(&early).unwrap();
    let [early, late] = [early, late].map(|request| serde_json::to_vec(&request).unwrap());

    let mut slow = begin(&service, "POST /v1/requests", late.len());
    let mut sent = begin(&service, "POST /v1/requests?wait=final&timeout=300", early.len());
    sent.write_all(&early).unwrap();
    eventually(|| (service.executed() == 5).then_some(()));
    let waiting = begin(&service, &format!("GET /v1/receipts/{id}?wait=final&timeout=300"), 0);
    let mut stream = events::get(&service, "/events", None).unwrap();
    stream.fill_buf().unwrap();

    rotate_and_retire(&service, "app");
    _ = slow.write_all(&late);
    // The request that has run must not be answered as one that has not.
    assert_eq!([waiting, sent].map(status_of), ["401", "503"]);
    assert_ne!(status_of(slow), "200");
    assert_eq!(service.executed(), 5);
    let later = service.run(&issue("bob", 1)).receipt.id;
    let mut text = Vec::new();
    stream.read_to_end(&mut text).unwrap_err();
    assert!(super::contains(&text, id.to_string()) && !super::contains(&text, later.to_string()));
}

#[test]
fn a_workers_download_and_heartbeats_end_with_its_token() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LARGER_LEDGER_KEYS, nats.farm());
    let mut options = nats.options(&service, "old");
    let copy = write(service.scratch.path(), "copy", &token(&service, "worker.token"), 0o600);
    options.token_file = copy.into();
    let link = Link::open(&options).unwrap();
    // This key is far larger than the buffers of a socket.
    let largest = link.keys()[0].pins().into_iter().max_by_key(|pin| pin.size).unwrap();
    let mut download = link.download(&largest.fingerprint).unwrap();

    rotate_and_retire(&service, "worker");
    io::copy(&mut download, &mut io::sink()).unwrap_err();
    let refusal = link.beat(Usage::default()).unwrap_err();
    assert!(
        matches!(&refusal, WorkerError::Refused(problem) if problem.code == Code::Unauthorized)
    );
    Link::open(&nats.options(&service, "new")).unwrap().beat(Usage::default()).unwrap();
}

#[test]
fn a_restore_brings_back_no_token_that_the_archive_or_a_later_backup_knows_to_be_retired() {
    let mut service = Service::paused_bank();
    service.stop();
    let scratch = service.scratch.path().to_owned();
    let run = |line: &str, words| {
        expect(command(&line.split(' ').collect::<Vec<_>>()).current_dir(&scratch), 0, words)
    };
    let old = ["app.token", "admin.token"].map(|name| token(&service, name));
    run("archive start archive --dir service", "");
    run("backup backups --dir service", "");
    run("token rotate app --dir service", "");
    run("token retire app --dir service", "");
    run("backup backups --dir service", "");
    run("token rotate admin --dir service", "");
    run("token retire admin --dir service", "");

    let restores = [("first", "", [401, 200]), ("second", " --archive archive", [401, 401])];
    for (dir, grounds, expected) in restores {
        run(&format!("restore backups --number 1 --dir {dir}{grounds}"), "has been retired since");
        service.folder = Folder::new(scratch.join(dir));
        service.restart(|options| options.service.paused = true);
        assert_eq!(old.each_ref().map(|token| answer(&service, token)), expected);
        assert_eq!(answer(&service, &token(&service, "app.token")), 200);
    }
}
