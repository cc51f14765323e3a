//! Published services, their replicas, and what happens when the operator is gone.

use std::{fs, path::Path, sync::LazyLock, thread, time::Duration};

use num_bigint::BigUint;
use serde_json::{Value, json};
use sumac_apps::{built_in, ledger::account_key};
use sumac_framework::app::{Page, Registry};
use sumac_keys::Sizes;
use sumac_protocol::{
    F,
    encoding::Element,
    keys::{KeySet, Role},
    log::Frontier,
    memory::set_hash::changes::{Change, Changes, ChangesError},
    operator::Operator,
    receipt::Receipt,
    service::Mode,
    trace::{
        self, Entry, Epoch, Genesis,
        upgrade::{Takeover, Upgrade},
    },
    verifier::{Authority, Bookmark, Check, Fault, Progress, TraceError, Trust, Verifier},
};
use sumac_prover_daemon::{
    Daemon,
    folder::Folder,
    ops::replica::{Replica, ReplicaError, ReplicaHealth, ReplicatedRecord, Standing, take_over},
};
use sumac_sdk::{Api, Client, Start};
use sumac_wire::{Code, ReceiptReport};

use crate::{harness::*, process::*};

const FIELDS: usize = 3;

/// A folder of development keys for a published service, with an audit of `2^audit`.
pub fn published_keys(app: &str, audit: u8) -> KeyFolder {
    let app = built_in().find(app).unwrap();
    generate(app, &Sizes { audit, ..Sizes::smallest(app).in_mode(Mode::Published) }).clone()
}

/// A chunk has four records, so that a small ledger has several.
pub static KEYS: LazyLock<KeyFolder> = LazyLock::new(|| published_keys("ledger", 12));

/// Two epochs of a ledger whose operator has gone. Alice has 60 and Bob 35, and 5 are on hold 5. The
/// second epoch deletes hold 6, and leaves older records as they are.
struct Past {
    genesis: Genesis,
    epochs: [Epoch; 2],
    operator: Operator,
    trace: String,
}

static PAST: LazyLock<Past> = LazyLock::new(|| {
    let service = Service::with(&KEYS, |_| ());
    let holds = [5, 35].map(|amount| hold("alice", "bob", amount, None));
    for operation in
        [create(), open("alice"), open("bob"), issue("alice", 100)].iter().chain(&holds)
    {
        service.run(operation);
    }
    service.close();
    service.run(&capture(6, "alice", "bob", None));
    service.close();

    let trace = service.trace();
    let epoch = |line| match serde_json::from_str(trace.lines().nth(line).unwrap()).unwrap() {
        Entry::Epoch(epoch) => epoch,
        other => panic!("not an epoch: {other:?}"),
    };
    let operator = Operator::from_seed(service.folder.secret("operator.key").unwrap().expose());
    Past { genesis: service.folder.genesis().unwrap(), epochs: [1, 2].map(epoch), operator, trace }
});

impl Past {
    /// The trace in which the operator has signed `second` as its second epoch.
    fn ending_in(&self, mut second: Epoch) -> String {
        let mut log = Frontier::default();
        log.push(self.genesis.leaf());
        log.push(self.epochs[0].statement().leaf());
        let checkpoint = trace::append(&mut log, second.statement().leaf());
        second.checkpoint = checkpoint.sign(self.genesis.id(), &self.operator);
        let start: String = self.trace.split_inclusive('\n').take(2).collect();
        format!("{start}{}\n", json!(Entry::Epoch(second)))
    }

    fn changes(&self) -> Vec<Changes> {
        self.epochs.iter().flat_map(|epoch| epoch.changes.clone()).collect()
    }

    fn standing(&self) -> Standing {
        Standing { epochs: 2, requests: 7, state: self.epochs[1].state.last().unwrap().sum }
    }
}

fn trust() -> Trust {
    Trust { allow_development_keys: true, ..Trust::default() }
}

/// A new replica in `folder` that has followed `trace`, and how that went.
pub fn replicate(folder: &Folder, trace: &str) -> (Replica, Result<(), ReplicaError>) {
    let replica = Replica::create(folder, &built_in(), &trust(), trace.as_bytes()).unwrap();
    let followed = replica.follow(trace.as_bytes(), &trust());
    (replica, followed)
}

/// Starts a daemon on a folder that has been taken over, with a client that accepts that.
pub fn succeed(scratch: tempfile::TempDir, folder: Folder, takeover: Takeover) -> Service {
    let daemon = Daemon::start(&folder, &built_in(), &options(|_| ())).unwrap();
    let api =
        Api::new(&daemon.url(), Some(folder.secret("admin.token").unwrap().expose_as_token()));
    assert!(Client::connect(api.clone(), &built_in()).is_err());
    let client = with_state(Client::connect_accepting(api, &built_in(), &[takeover]).unwrap());
    Service { daemon: Some(daemon), folder, client, scratch }
}

fn scratch_folder() -> (tempfile::TempDir, Folder) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path().join("replica"));
    (scratch, folder)
}

fn home(account: &str) -> Element {
    Element(account_key(&name("EUR"), &name(account)))
}

fn balance(replica: &Replica, account: &str) -> F {
    replica.record(home(account)).unwrap().unwrap().value[2].0
}

/// Runs the command in `dir`, with the words of `line` as its arguments.
#[track_caller]
fn run(dir: &Path, line: &str, status: i32, words: &str) -> String {
    expect(command(&line.split(' ').collect::<Vec<_>>()).current_dir(dir), status, words)
}

/// `sumac replica follow` on a free port, and its API.
fn follower(source: &str, dir: &Path) -> (Process, Api, String) {
    let mut follow = command(&["replica", "follow", source, "--allow-dev-keys", "--every", "1"]);
    let mut process = Process::start(follow.args(["--listen", "127.0.0.1:0", "--dir"]).arg(dir));
    let url = process.after("is listening on ");
    // For a moment after that line it may still answer that it is starting.
    eventually(|| {
        serde_json::from_str::<ReplicaHealth>(&get(&format!("{url}/v1/health"), None).1).ok()
    });
    (process, Api::new(&url, None), url)
}

fn health(url: &str) -> ReplicaHealth {
    serde_json::from_str(&get(&format!("{url}/v1/health"), None).1).unwrap()
}

fn reaches(url: &str, epoch: u64) {
    eventually(|| (health(url).epochs == epoch).then_some(()));
}

#[test]
fn an_epoch_lists_what_it_touched_with_its_deletions_and_nothing_else() {
    assert!(verify(&PAST.trace).unwrap().is_complete());
    let listed = |epoch: &Epoch| -> Vec<Change> {
        assert_eq!((epoch.chunks.len(), epoch.changes.len()), (2, 2));
        epoch.changes.iter().flat_map(|changes| changes.unpack(FIELDS).unwrap()).collect()
    };
    let [first, second] = PAST.epochs.each_ref().map(listed);
    assert_eq!(first.len(), 6);
    assert!(second.len() < 6 && second.iter().all(|change| change.time == 7));
    assert_eq!(second.iter().filter(|change| change.value == [F::from(0); FIELDS]).count(), 1);
}

#[test]
fn a_false_missing_extra_or_unreduced_change_is_rejected_and_changes_nothing() {
    let honest = &PAST.epochs[1];
    let holds_bob =
        |list: &Changes| list.unpack(FIELDS).unwrap().iter().position(|c| c.key == home("bob").0);
    let (index, bob) = honest
        .changes
        .iter()
        .enumerate()
        .find_map(|(i, list)| Some((i, holds_bob(list)?)))
        .unwrap();
    let with = |list: Changes| {
        let mut epoch = honest.clone();
        epoch.changes[index] = list;
        epoch
    };
    let records = honest.changes[index].unpack(FIELDS).unwrap();
    let edited = |edit: &dyn Fn(&mut Vec<Change>)| {
        let mut records = records.clone();
        edit(&mut records);
        with(Changes::pack(FIELDS, &records))
    };
    // Every word in 32 bytes, and Bob's balance as `x + p`.
    let p = BigUint::from_bytes_be(&(-F::from(1)).to_bytes_be()) + 1u8;
    let mut unreduced = vec![32, 1, 32, 32, 32];
    for (row, Change { key, time, value }) in records.iter().enumerate() {
        let mut words: Vec<_> = value.iter().map(|word| word.to_bytes_be().to_vec()).collect();
        if row == bob {
            words[2] = (BigUint::from_bytes_be(&words[2]) + &p).to_bytes_be();
        }
        unreduced.extend([&key.to_bytes_be()[..], &[*time as u8], &words.concat()].concat());
    }
    let untouched = PAST.epochs[0].changes[0].unpack(FIELDS).unwrap().remove(0);

    let unproved = Fault::Proof { role: Role::Audit, index };
    let malformed = |error| Fault::Changes { index, error };
    let lies = [
        (edited(&|list| list[bob].value[2] += F::from(1)), unproved.clone()),
        (edited(&|list| list[bob].time -= 1), unproved.clone()),
        (edited(&|list| drop(list.remove(bob))), unproved.clone()),
        (edited(&|list| list.insert(0, untouched.clone())), unproved.clone()),
        (edited(&|list| list.push(list[bob].clone())), unproved.clone()),
        // A column that is too narrow for its words.
        (
            edited(&|list| list.iter_mut().for_each(|change| change.value[2] = 0.into())),
            unproved.clone(),
        ),
        (with(PAST.epochs[0].changes[index].clone()), unproved),
        (with(Changes(unreduced)), malformed(ChangesError::NotCanonical)),
        (
            with(Changes([&honest.changes[index].0[..], &[0]].concat())),
            malformed(ChangesError::Length),
        ),
        (Epoch { changes: Vec::new(), ..honest.clone() }, Fault::Publication),
        (Epoch { changes: honest.changes[..1].to_vec(), ..honest.clone() }, Fault::Publication),
    ];

    let (_scratch, folder) = scratch_folder();
    let (replica, _) = replicate(&folder, &PAST.ending_in(lies[0].0.clone()));
    let rejection = |trace: &str| match replica.follow(trace.as_bytes(), &trust()) {
        Err(ReplicaError::Trace(TraceError::Invalid(found))) => {
            (found.epoch, found.check, found.fault)
        }
        other => panic!("not rejected: {other:?}"),
    };
    for (epoch, fault) in &lies {
        assert_eq!(rejection(&PAST.ending_in(epoch.clone())), (2, Check::Audit, fault.clone()));
        assert_eq!((replica.progress().epochs, balance(&replica, "bob")), (1, 0.into()));
    }
    // Whoever is not the operator does not get as far as the proof.
    let [true_list, false_list] =
        [honest, &lies[0].0].map(|epoch| json!(epoch.changes).to_string());
    assert_eq!(rejection(&PAST.trace.replace(&true_list, &false_list)).2, Fault::NotCovered);

    replica.follow(PAST.trace.as_bytes(), &trust()).unwrap();
    assert_eq!((replica.progress().epochs, balance(&replica, "bob")), (2, 35.into()));
}

#[test]
fn a_private_service_lists_no_changes_has_no_replica_and_cannot_be_taken_over() {
    let (scratch, folder) = scratch_folder();
    let trace = crate::cheating::honest_trace();
    assert!(!trace.contains("changes"));
    fs::write(scratch.path().join("trace"), &trace).unwrap();
    run(
        scratch.path(),
        "replica follow trace --once --allow-dev-keys --dir replica",
        2,
        "is private",
    );
    assert!(!folder.path().exists());

    let Ok(Entry::Genesis(genesis)) = serde_json::from_str(trace.lines().next().unwrap()) else {
        panic!("no genesis");
    };
    let (app, stranger) = (built_in().find("ledger").unwrap(), Operator::from_seed(&[9; 32]));
    let start = Verifier::new(&genesis, &trust(), app).unwrap().progress().clone();
    let upgrade = Upgrade::sign(genesis.id(), &start.log, None, &stranger, Some((&stranger, 0)));
    assert_eq!(
        Authority::new(&genesis, &[upgrade], &Trust::everything()).err(),
        Some(Fault::Upgrade)
    );
}

#[test]
fn a_replica_serves_reads_and_follows_on_through_a_kill_an_upgrade_and_its_operators_absence() {
    let mut service = Service::with(&KEYS, |_| ());
    for operation in [create(), open("alice"), open("bob"), issue("alice", 100)] {
        service.run(&operation);
    }
    service.close();
    let dir = service.scratch.path().join("replica");
    let (process, api, url) = follower(&service.url(), &dir);
    reaches(&url, 1);
    let read = |api: &Api, account| {
        api.get::<Value>("/balance", &[("asset", "EUR"), ("account", account)]).unwrap()["balance"]
            .clone()
    };
    // A request that is not final is not there.
    service.run(&pay("alice", "bob", 30));
    assert_eq!(read(&api, "alice"), "100");

    let record: ReplicatedRecord = api.get(&format!("/records/{}", home("alice")), &[]).unwrap();
    assert_eq!((record.time, record.value[2].0), (4, 100.into()));
    let page: Page<ReplicatedRecord> = api.get("/records", &[("limit", "3")]).unwrap();
    let rest: Page<ReplicatedRecord> =
        api.get("/records", &[("cursor", &page.next.unwrap())]).unwrap();
    assert_eq!((page.items.len(), rest.items.len(), rest.next), (3, 1, None));
    assert_eq!(
        code(api.get::<Value>(&format!("/records/{}", home("nobody")), &[])),
        Code::NotFound
    );
    assert_eq!(code(api.get::<Value>("/records/zz", &[])), Code::Malformed);
    assert_eq!(code(api.get::<Value>("/assets", &[])), Code::NotReplicated);
    assert_eq!(code(api.send::<Value>("POST", "/requests", &json!({}))), Code::ReadOnly);
    service.sumac("replica promote --dev-keys --dir replica", 1, "another process");
    drop(process);

    service.stop();
    run(service.scratch.path(), "upgrade --dir service --rotate-operator-key", 0, "now signs");
    service.restart(|_| ());
    service.close();
    let (process, api, url) = follower(&service.url(), &dir);
    reaches(&url, 2);
    assert_eq!(process.log().matches("applied an epoch").count(), 1, "it did not resume");
    let checkpoint = |url: &str| get(&format!("{url}/v1/checkpoint"), None);
    assert_eq!(checkpoint(&url), checkpoint(&service.url()));

    service.stop();
    eventually(|| health(&url).trouble);
    assert_eq!((read(&api, "bob"), health(&url).rejected), ("30".into(), false));
    let line = format!("replica follow {url} --once --allow-dev-keys --dir second");
    run(service.scratch.path(), &line, 0, "at epoch 2, after 5 requests");
    process.terminate();
}

#[test]
fn a_replica_whose_source_lies_says_so_and_serves_the_epoch_before() {
    let (scratch, folder) = scratch_folder();
    let mut second = PAST.epochs[1].clone();
    second.changes.reverse();
    let trace = PAST.ending_in(second);
    let source = mock(move |_, _| (200, trace.clone()));
    let (process, _, url) = follower(&source, folder.path());
    assert!(eventually(|| health(&url).trouble).contains("epoch 2 fails check 3"));
    assert_eq!((get(&format!("{url}/v1/health"), None).0, health(&url).epochs), (503, 1));
    let read = sumac_host::http::agent().get(format!("{url}/v1/records/{}", home("bob"))).call();
    assert_eq!(read.unwrap().headers()["sumac-epoch"], "1");
    drop(process);
    let line = format!("replica follow {source} --once --dir replica");
    run(scratch.path(), &format!("{line} --allow-dev-keys"), 1, "epoch 2 fails check 3");
    run(scratch.path(), &line, 1, "development keys");

    // A source that takes the call and never answers does not keep a replica from stopping.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (process, ..) =
        follower(&format!("http://{}", silent.local_addr().unwrap()), folder.path());
    let _call = silent.accept().unwrap();
    process.terminate();
}

#[test]
fn a_replica_that_is_killed_at_any_moment_ends_with_the_state_that_was_proved() {
    let (scratch, folder) = scratch_folder();
    fs::write(scratch.path().join("trace"), &PAST.trace).unwrap();
    let mut follow = command(&["replica", "follow", "trace", "--once", "--allow-dev-keys"]);
    follow.args(["--dir", "replica"]).current_dir(scratch.path());
    // Each life is a little longer than the last, until one is long enough.
    let finished = (0..75).any(|life| {
        let process = Process::start(&mut follow);
        thread::sleep(Duration::from_millis(5).mul_f64(1.15_f64.powi(life)));
        assert!(!process.log().contains("error"), "{}", process.log());
        process.log().contains("at epoch 2")
    });
    assert!(finished);
    // A promotion hashes every record, and compares the sum with the proved state.
    let replica = Replica::open(&folder, &built_in()).unwrap();
    replica
        .promote(|_, keys, to| {
            fs::create_dir(to).map(|()| keys.clone()).map_err(anyhow::Error::from)
        })
        .unwrap();
}

#[test]
fn a_promoted_replica_proves_the_next_epoch_for_those_who_accept_it() {
    let (scratch, folder) = scratch_folder();
    let dir = &scratch.path().to_owned();
    fs::write(dir.join("trace"), &PAST.trace).unwrap();
    std::os::unix::fs::symlink(&KEYS.0, dir.join("public-keys")).unwrap();
    for name in ["replica", "other"] {
        run(
            dir,
            &format!("replica follow trace --once --allow-dev-keys --dir {name}"),
            0,
            "epoch 2",
        );
    }
    run(dir, "verify trace --allow-dev-keys --state state.json", 0, "valid");
    run(dir, "serve --dir replica --listen 127.0.0.1:0 --backend cpu", 1, "holds a replica");
    run(dir, "init --dir replica --dev-keys", 1, "holds a replica");
    run(dir, "replica promote --dir replica", 1, "--keys");
    let promote = "replica promote --dir replica --keys public-keys";
    let said = run(dir, promote, 0, "from request 8 on");

    // As if it had been cut short before its last step.
    fs::remove_file(folder.path().join("genesis.json")).unwrap();
    fs::copy(dir.join("other/replica.json"), folder.path().join("replica.json")).unwrap();
    run(dir, "replica follow trace --once --allow-dev-keys --dir replica", 2, "cut short");
    assert_eq!(run(dir, promote, 0, ""), said);
    run(dir, promote, 1, "holds a service");

    let accept = said.lines().last().unwrap();
    let takeover: Takeover = accept.split(' ').nth(1).unwrap().parse().unwrap();
    let mut service = succeed(scratch, folder, takeover);
    let ran = [pay("alice", "bob", 10), capture(5, "alice", "bob", None), create()];
    let reports = ran.map(|operation| service.run(&operation));
    assert_eq!(results(&reports), ["ok", "ok", "already_exists"]);
    assert_eq!(
        (reports[0].receipt.seq, service.balance("alice"), service.balance("bob")),
        (8, 50, 50)
    );
    // The old operator's requests cannot run again, and the asset has its name back.
    let replayed = service.sign(&hold("alice", "bob", 5, None), nonce(0));
    assert_eq!(
        code(service.client.api.send::<Value>("POST", "/requests", &replayed)),
        Code::NonceUsed
    );
    service.sumac(
        &format!("transfer --asset EUR --from bob --to alice --amount 0.01 {accept}"),
        0,
        "0.49",
    );
    assert_eq!(
        service.client.events(Start::Since(1), false).next().unwrap().unwrap().id,
        reports[0].receipt.id
    );
    service.close();
    service.finalised(&reports[0]);

    // Accepting one takeover rules out whatever else is in its place, the old operator's epoch too.
    let earlier = Takeover { position: 2, ..takeover };
    let line = format!("verify trace --allow-dev-keys --accept-takeover {earlier}");
    run(dir, &line, 1, "another entry in its place");

    let (url, elsewhere) = (service.url(), Takeover { position: 9, ..takeover });
    for line in [
        format!("verify {url} --allow-dev-keys"),
        format!("verify {url} --allow-dev-keys --state state.json"),
        format!("replica follow {url} --once --allow-dev-keys --dir other"),
    ] {
        run(dir, &line, 1, "is not accepted");
        run(dir, &format!("{line} --accept-takeover {elsewhere}"), 1, "is not accepted");
        run(dir, &format!("{line} {accept}"), 0, "11 requests");
    }

    let trace = service.trace();
    service.stop();
    run(dir, "backup backups --dir replica", 0, "holds 11 requests");
    run(dir, "rebuild --dir replica", 0, "11 requests");
    let restored = Folder::new(dir.join("restored"));
    let backups = sumac_prover_daemon::ops::backup::Backups::new(dir.join("backups"));
    backups.restore(&backups.get(None).unwrap(), &restored).unwrap();
    for folder in [&service.folder, &restored] {
        let mut exported = Vec::new();
        // A restore that is not confirmed writes every entry, but signs no end mark.
        let signed = sumac_prover_daemon::export(folder, &built_in(), false, &mut exported);
        assert_eq!(signed.is_err(), folder.is_unconfirmed());
        assert!(String::from_utf8(exported).unwrap().lines().take(5).eq(trace.lines().take(5)));
    }
}

#[test]
fn what_a_takeover_undoes_is_no_evidence_and_an_old_hold_leaves_the_new_ones_listed() {
    let (scratch, folder) = scratch_folder();
    let dir = &scratch.path().to_owned();
    let copy = |app, _: &KeySet, to: &_| {
        sumac_keys::adopt(app, &KEYS.0, to, &|_, _, _, _| ()).map_err(ReplicaError::from)
    };
    let takeover = replicate(&folder, &PAST.trace).0.promote(copy).unwrap().takeover().unwrap();
    let service = succeed(scratch, folder, takeover);
    let made = service.run(&hold("alice", "bob", 50, None));
    for operation in [create(), open("alice"), capture(5, "alice", "bob", None)] {
        service.run(&operation);
    }
    let (api, alice) = (&service.client.api, [("asset", "EUR"), ("account", "alice")]);
    assert_eq!(api.get::<Value>("/account", &alice).unwrap()["held"], "50");
    assert_eq!(api.list::<Value>("/holds", &alice).unwrap()[0]["hold"], made.receipt.seq);

    // The old operator had signed for a request 8 of its own, which never became final.
    let (service_id, one) = (PAST.genesis.id(), F::from(1));
    let receipt = Receipt::sign(service_id, 8, one, &[one], one, &PAST.operator);
    fs::write(dir.join("new"), json!(made).to_string()).unwrap();
    fs::write(dir.join("undone"), json!(ReceiptReport { receipt, ..made }).to_string()).unwrap();
    for receipts in ["undone", "undone --receipt new", "new --receipt undone"] {
        let line = format!("evidence {} --accept-takeover {takeover}", service.url());
        run(dir, &format!("{line} --receipt {receipts}"), 3, "undone by a takeover");
    }
}

/// The trace of [`PAST`], in which each operator in turn signs for the next. Where one signs for
/// itself, that is a takeover.
fn succession(steps: &[(&Operator, &Operator, u64)]) -> (String, Vec<Takeover>) {
    let (service, mut progress) = (PAST.genesis.id(), verify(&PAST.trace).unwrap().progress);
    let (mut trace, mut takeovers) = (PAST.ending_in(PAST.epochs[1].clone()), Vec::new());
    for &(signer, next, last_request) in steps {
        let upgrade =
            Upgrade::sign(service, &progress.log, None, signer, Some((next, last_request)));
        progress.log.push(upgrade.leaf(service));
        takeovers.extend(upgrade.takeover().filter(|_| signer.public() == next.public()));
        trace += &format!("{}\n", json!(Entry::Upgrade(upgrade)));
    }
    (trace, takeovers)
}

#[test]
fn a_takeover_goes_on_from_the_last_final_request_and_undoes_what_any_earlier_key_signed_past_it() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, [rotated, stranger]) =
        (scratch.path(), [8, 9].map(|n| Operator::from_seed(&[n; 32])));
    let judge = |steps: &[_], line: &str, status, words| {
        let (trace, takeovers) = succession(steps);
        fs::write(dir.join("trace"), trace).unwrap();
        run(dir, &format!("{line} --accept-takeover {}", takeovers[0]), status, words);
    };
    let (service, one) = (PAST.genesis.id(), F::from(1));
    for seq in [9, 11] {
        let receipt = Receipt::sign(service, seq, one, &[one], one, &PAST.operator);
        let request = json!({ "operation": pay("alice", "bob", 1), "nonce": 0 });
        let report =
            json!({ "status": "executed", "outcome": {}, "receipt": receipt, "request": request });
        fs::write(dir.join(seq.to_string()), report.to_string()).unwrap();
    }

    // A later last request would make the old operator answer for receipts that were undone.
    let greedy = [(&stranger, &stranger, 9)];
    judge(
        &greedy,
        "verify trace --allow-dev-keys",
        1,
        "goes on from request 9, and the trace has 7",
    );
    judge(&greedy, "evidence trace --receipt 9", 2, "the trace does not verify");

    // The old operator had run 10 requests when it rotated its key, and 7 were final.
    let after_rotation = [(&PAST.operator, &rotated, 10), (&stranger, &stranger, 7)];
    judge(&after_rotation, "evidence trace --receipt 9", 3, "undone by a takeover");
    judge(&after_rotation, "evidence trace --receipt 11", 1, "signed by a former key");
}

#[test]
fn a_source_cannot_pad_an_epoch_with_what_nobody_signs() {
    let mut padded = [PAST.epochs[1].clone(), PAST.epochs[1].clone()];
    padded[0].batches[0].proof.backend = "x".repeat(65);
    padded[1].checkpoint += &format!("— {} AAAAAAAA\n", "x".repeat(256 << 10));
    for (epoch, fault) in padded.into_iter().zip(["at most 64 bytes", "well-formed"]) {
        let start: String = PAST.trace.split_inclusive('\n').take(2).collect();
        let error = verify(&format!("{start}{}\n", json!(Entry::Epoch(epoch)))).unwrap_err();
        let said = format!("{:#}", anyhow::Error::from(error));
        assert!(said.contains(fault), "{said}");
    }
}

#[test]
fn the_changes_alone_make_a_service_that_proves_the_next_epoch() {
    let (scratch, folder) = scratch_folder();
    let attempt = |registry: &Registry, changes: Vec<Changes>| {
        take_over(&folder, registry, &PAST.genesis, &KEYS.0, PAST.standing(), changes)
    };
    let (registry, mut backwards) = (built_in(), PAST.changes());
    backwards.reverse();
    for wrong in [backwards, PAST.changes()[..2].to_vec(), PAST.changes()[2..].to_vec()] {
        assert!(matches!(attempt(&registry, wrong), Err(ReplicaError::OtherState)));
    }
    let upgrade = attempt(&registry, PAST.changes()).unwrap();
    let takeover = upgrade.takeover().unwrap();

    let service = succeed(scratch, folder, takeover);
    assert_eq!(service.run(&pay("bob", "alice", 35)).receipt.seq, 8);
    service.close();
    let epochs: Page<Value> = service.client.api.get("/epochs", &[("limit", "1")]).unwrap();
    assert_eq!((&epochs.items[0]["number"], &epochs.items[0]["first"]), (&json!(3), &json!(8)));

    // A verifier that stands where the first operator left off, and has no log of its epochs.
    let (genesis, Standing { epochs, requests, state }) = (PAST.genesis.clone(), PAST.standing());
    let mut log = Frontier::default();
    log.push(genesis.leaf());
    let (checkpoint, progress) =
        (genesis.checkpoint.clone(), Progress { epochs, requests, state, log });
    let bookmark = Bookmark { version: 1, genesis, upgrades: Vec::new(), progress, checkpoint };
    let trust = Trust { takeovers: vec![takeover], ..trust() };
    let mut verifier =
        Verifier::resume(bookmark, &trust, registry.find("ledger").unwrap()).unwrap();
    verifier.verify_upgrade(&upgrade).unwrap();
    let report: Value = service.client.api.get("/epochs/3", &[]).unwrap();
    verifier.verify_epoch(&serde_json::from_value(report["entry"].clone()).unwrap()).unwrap();
}

#[test]
fn a_services_mode_comes_from_its_keys_and_never_changes() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path();
    std::os::unix::fs::symlink(&KEYS.0, dir.join("published")).unwrap();
    std::os::unix::fs::symlink(&LEDGER_KEYS.0, dir.join("private")).unwrap();
    run(dir, "init --mode public", 2, "private or published");
    run(dir, "init --keys published", 0, "Its state is published");
    let pins = fs::read_to_string(dir.join("sumac-data/pins.json")).unwrap();
    assert_eq!(pins.matches("\"published\"").count(), 3);
    run(dir, "upgrade --keys private", 1, "has keys for a private service");
    run(dir, "upgrade --dev-keys --mode private", 1, "never changes");
    run(
        dir,
        "serve --mode private --listen 127.0.0.1:0 --backend cpu",
        1,
        "holds a published service",
    );
    run(dir, "upgrade --dev-keys --audit-size 13", 0, "now proves");
    let upgraded = sumac_keys::read_set(&dir.join("sumac-data/keys-1")).unwrap();
    assert_eq!((upgraded.mode, Sizes::of(&upgraded).audit), (Mode::Published, 13));
}

/// `fixtures/published-1` is a published ledger's trace with a takeover, a replica that has its first
/// epoch, and the folder of the service that took over, without its proving keys.
#[test]
fn a_replica_and_a_published_trace_of_format_1_carry_on() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("copy");
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/published-1"), &dir);
    let accept =
        format!("--accept-takeover {}", fs::read_to_string(dir.join("takeover")).unwrap().trim());
    let open = || Replica::open(&Folder::new(dir.join("replica")), &built_in()).unwrap();
    assert_eq!(balance(&open(), "bob"), 400.into());
    run(&dir, &format!("verify trace.jsonl --allow-dev-keys {accept}"), 0, "in 2 epochs");
    let follow = "replica follow trace.jsonl --once --allow-dev-keys --dir replica";
    run(&dir, &format!("{follow} {accept}"), 0, "at epoch 2");
    assert_eq!(balance(&open(), "bob"), 300.into());

    let mut exported = Vec::new();
    let promoted = Folder::new(dir.join("promoted"));
    sumac_prover_daemon::export(&promoted, &built_in(), false, &mut exported).unwrap();
    let trace = fs::read_to_string(dir.join("trace.jsonl")).unwrap();
    assert!(String::from_utf8(exported).unwrap().lines().take(4).eq(trace.lines().take(4)));
}
