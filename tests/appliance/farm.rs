//! Proofs made by workers, through a real `nats-server` on loopback.

use std::{fs, net::SocketAddr, process::Command, sync::Arc, time::Duration};

use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};
use sumac_apps::{built_in, kv, ledger::Operation};
use sumac_framework::app::Terms;
use sumac_groth16::{BackendError, Device};
use sumac_protocol::{
    encoding::{Amount, Bytes},
    proof::Commitment,
    receipt::Status,
    trace::Attestation,
};
use sumac_prover_daemon::{
    Broker, FarmOptions, Options,
    ops::monitor::{Fleet, WorkerState},
    provers::farm::{Lease, Link, WorkerError, WorkerOptions},
};
use sumac_testkit::test_key;
use sumac_wire::{BatchReport, Code};
use tempfile::TempDir;

use crate::{exchange, harness::*, process::*, published};

/// A port on loopback that the system gives to nobody else while this exists. It refuses connections
/// until a server listens on it, which any server may that sets `SO_REUSEADDR`.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        Self(socket)
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    pub fn number(&self) -> String {
        self.address().port().to_string()
    }
}

pub struct Nats {
    process: Process,
    port: String,
    _store: TempDir,
}

impl Nats {
    /// An empty broker. The port −1 is any free one.
    pub fn start(port: &str, flags: &[&str]) -> Self {
        let (store, mut nats) = (tempfile::tempdir().unwrap(), Command::new("nats-server"));
        nats.args(["-js", "-a", "127.0.0.1", "-p", port]).args(flags).arg("-sd").arg(store.path());
        let mut process = Process::start(&mut nats);
        Self { port: process.after("client connections on 127.0.0.1:"), process, _store: store }
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn farm(&self) -> impl Fn(&mut Options) + use<> {
        let mut farm = FarmOptions::new(Broker::new(self.url()));
        farm.lease = Duration::from_secs(3);
        move |options| (options.farm, options.devices) = (Some(farm.clone()), Vec::new())
    }

    pub fn worker(&self, service: &Service, name: &str) -> Command {
        worker(&self.url(), service, name)
    }

    pub fn options(&self, service: &Service, name: &str) -> WorkerOptions {
        let token = service.folder.secret_path("worker.token");
        WorkerOptions::new(name, &service.url(), token, Broker::new(self.url()))
    }

    /// A worker that takes a job, and does with it what the test says.
    fn take(&self, service: &Service, name: &str) -> (Arc<Link>, Lease) {
        let link = Link::open(&self.options(service, name)).unwrap();
        let lease = eventually(|| link.next().ok().flatten());
        (link, lease)
    }
}

/// The command that starts a worker of `service`, whose broker is at `broker`.
pub fn worker(broker: &str, service: &Service, name: &str) -> Command {
    let mut worker = command(&["worker", "--backend", "cpu", "--name", name, "--nats", broker]);
    worker.args(["--url", &service.url(), "--dir", &service.path(name), "--worker-token-file"]);
    worker.arg(service.folder.secret_path("worker.token"));
    worker
}

fn fleet(service: &Service) -> Fleet {
    status(&service.url()).fleet
}

fn refusal(result: Result<(), WorkerError>) -> Option<Code> {
    match result {
        Err(WorkerError::Refused(problem)) => Some(problem.code),
        _ => None,
    }
}

#[test]
fn a_worker_proves_groups_and_holds_and_outlasts_a_wiped_broker_and_a_restarted_daemon() {
    let (brokers_port, daemons_port) = (Port::reserve(), Port::reserve());
    let nats = Nats::start(&brokers_port.number(), &[]);
    let farm = nats.farm();
    let on_its_port = |options: &mut Options| {
        farm(options);
        options.listen = daemons_port.address();
    };
    let mut service = Service::bank(on_its_port);
    let mut worker = Process::start(&mut nats.worker(&service, "one"));
    let (asset, from, to) = (name("EUR"), name("alice"), name("bob"));
    let hold = Operation::Hold {
        asset: asset.clone(),
        from: from.clone(),
        to: to.clone(),
        amount: Amount(9),
        expires_after: None,
    };
    let hold = service.run(&hold).receipt.seq;
    service.run(&Operation::Capture { asset, hold, from, to, amount: Some(Amount(4)) });
    let legs =
        Operation::group(&name("swap"), &[pay("alice", "alice", 1), pay("bob", "nobody", 1)]);
    let legs: Vec<_> = legs.iter().map(|leg| service.sign(leg, nonce(9))).collect();
    service.client.api.send::<Value>("POST", "/groups", &json!({ "requests": legs })).unwrap();
    service.close();

    drop(nats);
    let payment = service.run(&pay("alice", "bob", 1));
    eventually(|| (metric(&service.url(), "broker_connected") == 0.0).then_some(()));
    let _nats = Nats::start(&brokers_port.number(), &[]);
    service.proved(&payment);
    assert_eq!(fleet(&service).workers[0].tally.operations, 9);

    service.client.api.seal().unwrap();
    service.restart(on_its_port);
    service.close();
    let report = verify(&service.trace()).unwrap();
    assert_eq!(
        (report.progress.epochs, report.progress.requests, fleet(&service).rejected),
        (2, 9, 0)
    );
    worker.after("taking jobs");
    assert_eq!(worker.terminate().matches("fetching").count(), 3);
}

#[test]
fn a_worker_states_a_published_epoch_as_its_daemon_does() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&published::KEYS, nats.farm());
    let _worker = Process::start(&mut nats.worker(&service, "one"));
    // In the second epoch the admin's record is an old one.
    for operation in [create(), open("alice")] {
        service.run(&operation);
        service.close();
    }
    assert_eq!(
        (verify(&service.trace()).unwrap().progress.epochs, fleet(&service).rejected),
        (2, 0)
    );
}

#[test]
fn a_job_goes_to_another_worker_after_silence_or_a_proof_of_something_else() {
    use_protocol(Protocol::SetHash);
    let honest =
        Service::with(&LEDGER_KEYS, |options| options.service.batch_deadline = Duration::ZERO);
    honest.client.receipt(honest.run(&create()).receipt.id, Status::Proven).unwrap();
    let other =
        honest.client.api.get::<BatchReport>("/batches/1", &[]).unwrap().proven.unwrap().proof;

    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    service.run(&create());
    let (_link, frozen) = nats.take(&service, "frozen");
    let (link, mut lies) = (Link::open(&nats.options(&service, "liar")).unwrap(), 0);
    // On a slow machine the liar's lease or its time on the bench may run out. Then it tries again.
    let Fleet { workers, lost, rejected, .. } = eventually(|| match link.next() {
        Ok(Some(lease)) => {
            assert_eq!(lease.inputs(), frozen.inputs());
            assert_eq!(refusal(lease.complete(other.clone())), Some(Code::Unprovable));
            lies += 1;
            None
        }
        Err(WorkerError::Refused(problem)) => {
            assert_eq!(problem.code, Code::Busy);
            Some(fleet(&service)).filter(|fleet| fleet.workers[1].state == WorkerState::Benched)
        }
        _ => None,
    });
    assert_eq!((workers[0].tally.lost, lost - workers[1].tally.lost, rejected), (1, 1, lies));
    assert_eq!(
        refusal(frozen.complete(Attestation { backend: "<b>".into(), ..other })),
        Some(Code::Malformed)
    );
    assert_eq!(fleet(&service).rejected, lies);
    assert_eq!(service.client.api.health().unwrap().proven, 0);
    let _worker = Process::start(&mut nats.worker(&service, "honest"));
    service.close();
    assert!(verify(&service.trace()).unwrap().is_complete());
}

fn halted(service: &Service) -> Option<String> {
    status(&service.url()).services[0].halted.clone()
}

#[test]
fn a_job_that_keeps_failing_on_every_workers_devices_halts_its_service() {
    use_protocol(Protocol::SetHash);
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    service.run(&create());
    let mut options = nats.options(&service, "broken");
    options.keys = service.path("keys").into();
    let faults = vec![BackendError::Fault("hot".into()); 5];
    options.devices = vec![Device::cpu().with_faults(faults)];
    // A worker stops only on a signal, so this one is left to wait for its daemon.
    std::thread::spawn(move || sumac_prover_daemon::work(&options, &built_in(), None));
    let reason = eventually(|| halted(&service));
    assert!(reason.contains("failed 5 times") && reason.contains("worker broken"), "{reason}");
    assert!(reason.ends_with("hot"), "{reason}");
}

#[test]
fn leases_that_run_out_halt_nothing_and_reported_faults_do() {
    use_protocol(Protocol::SetHash);
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, |options| {
        nats.farm()(options);
        options.farm.as_mut().unwrap().lease = Duration::from_millis(500);
    });
    service.run(&create());
    let link = Link::open(&nats.options(&service, "unlucky")).unwrap();
    for _ in 0..7 {
        drop(eventually(|| link.next().ok().flatten()));
    }
    assert_eq!(halted(&service), None);
    let reason = eventually(|| {
        if let Ok(Some(lease)) = link.next() {
            lease.report_fault("bad address").unwrap();
        }
        halted(&service)
    });
    assert!(reason.contains("worker unlucky") && reason.ends_with("bad address"), "{reason}");
}

#[test]
fn a_job_that_has_faulted_twice_shares_its_worker_with_no_other() {
    use_protocol(Protocol::SetHash);
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, |options| {
        nats.farm()(options);
        options.farm.as_mut().unwrap().lease = Duration::from_secs(600);
    });
    service.run(&create());
    let link = Link::open(&nats.options(&service, "unlucky")).unwrap();
    let take = || eventually(|| link.next().ok().flatten());
    (0..2).for_each(|_| take().report_fault("bad address").unwrap());
    let _suspect = take();

    service.run(&open("alice"));
    eventually(|| (status(&service.url()).fleet.queued == 1).then_some(()));
    assert!((0..3).all(|_| link.next().unwrap().is_none()));
    assert_eq!(status(&service.url()).fleet.queued, 1);
}

#[test]
fn a_worker_replaces_a_damaged_key_and_proves_deletions_of_another_app() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&make_keys("kv1", &[14]), nats.farm());
    let fingerprint = service.folder.genesis().unwrap().keys.pins()[0].fingerprint;
    fs::create_dir_all(service.path("one/keys")).unwrap();
    fs::write(service.path(&format!("one/keys/{fingerprint}.key")), "cut off").unwrap();
    let _worker = Process::start(&mut nats.worker(&service, "one"));

    let run = |operation: kv::Operation, key| {
        service.client.run(&operation, Terms::default(), &test_key(key)).unwrap()
    };
    run(
        kv::Operation::RegisterClient { client: name("c"), owner: test_key("c").public() },
        "admin",
    );
    let (key, if_version) = (name("k"), None);
    for access in [
        kv::Access::Put { key: key.clone(), value: b"v".to_vec().into(), if_version },
        kv::Access::Delete { key, if_version },
    ] {
        run(kv::Operation::Transact { client: name("c"), accesses: vec![access] }, "c");
    }
    service.close();
    assert_eq!(fleet(&service).rejected, 0);
}

#[test]
fn a_worker_proves_a_sweep_whose_forced_steps_are_in_batches_of_their_own() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&exchange::KEYS, nats.farm());
    let _worker = Process::start(&mut nats.worker(&service, "one"));
    exchange::prove_a_sweep(&service);
    assert_eq!(fleet(&service).rejected, 0);
}

#[test]
fn the_farm_takes_only_its_own_token_and_a_worker_says_what_it_lacks() {
    let mut nats = Nats::start("-1", &["--auth", "open-sesame"]);
    nats.process.after("Server is ready");
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    let [worker, admin] = ["worker.token", "admin.token"]
        .map(|name| service.folder.secret(name).unwrap().expose_as_token());
    for (method, path) in [
        ("GET", "keys"),
        ("GET", "keys/00"),
        ("POST", "heartbeat"),
        ("POST", "jobs/1/lease"),
        ("PUT", "jobs/1/proof"),
        ("PUT", "jobs/1/commitment"),
        ("POST", "jobs/1/dispute"),
        ("POST", "jobs/1/failure"),
    ] {
        let statuses = ["", &admin, &worker].map(|token| {
            let call = ureq::http::Request::builder()
                .method(method)
                .uri(format!("{}/farm/v1/{path}", service.url()));
            let call = call.header("Authorization", format!("Bearer {token}")).body("").unwrap();
            sumac_host::http::agent().run(call).unwrap().status().as_u16()
        });
        assert_eq!(statuses, [401, 401, if path == "keys" { 200 } else { 400 }], "{path}");
    }
    assert_eq!(get(&format!("{}/v1/assets", service.url()), Some(&worker)).0, 401);

    let dir = service.folder.path().to_str().unwrap();
    let token = write(service.scratch.path(), "nats.token", "open-sesame\n", 0o600);
    sumac(&["doctor", "--dir", dir, "--nats", &nats.url()], 1, "authorization violation");
    sumac(
        &["doctor", "--dir", dir, "--nats", &nats.url(), "--nats-token-file", &token],
        0,
        "it has JetStream",
    );
    let in_url = nats.url().replace("//", "//open-sesame@");
    assert!(
        !sumac(&["doctor", "--dir", dir, "--nats", &in_url], 1, "use nats_token_file")
            .contains("sesame")
    );

    sumac(&["worker", "--nats", &nats.url()], 1, "needs --worker-token-file");
    expect(&mut nats.worker(&service, "no name"), 1, "is not a name");
    let alone = Service::with(&LEDGER_KEYS, |_| ());
    alone.folder.secret_or_new("worker.token").unwrap();
    expect(&mut nats.worker(&alone, "one"), 1, "has no farm");
}

/// A farm under protocol 2, whose jobs are commitments and second rounds.
mod two_rounds {
    use super::*;

    /// How often each worker has been blamed, by name.
    fn blamed(service: &Service) -> Vec<(String, u64)> {
        let workers = fleet(service).workers.into_iter();
        let counts = workers.map(|worker| (worker.name, worker.tally.rejected));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    fn once_each<const N: usize>(names: [&str; N]) -> [(String, u64); N] {
        names.map(|name| (name.to_owned(), 1))
    }

    fn wait_for_voids(service: &Service, count: u32) {
        let voids = || metric(&service.url(), "wrong_commitments_total");
        eventually(|| (voids() == f64::from(count)).then_some(()));
    }

    /// A farm with a sealed epoch of three proofs, each under a key of its own.
    fn sealed(lease_seconds: u64) -> (Nats, Service) {
        use_protocol(Protocol::EpochSum);
        let nats = Nats::start("-1", &[]);
        let service = Service::with(&LEDGER_KEYS, |options| {
            nats.farm()(options);
            options.farm.as_mut().unwrap().lease = Duration::from_secs(lease_seconds);
        });
        service.run(&create());
        service.client.api.seal().unwrap();
        (nats, service)
    }

    /// Takes an attempt's three second rounds, each under the name given.
    fn second_rounds(nats: &Nats, service: &Service, names: [&str; 3]) -> [Lease; 3] {
        let leases = names.map(|name| nats.take(service, name).1);
        assert!(leases.iter().all(|lease| !lease.inputs().is_empty()));
        leases
    }

    /// Has `author` send a wrong commitment, and `copier` then send the same for both other proofs.
    /// Returns the second round of the author's proof. The others stay held until their leases expire.
    fn commit_wrongly(nats: &Nats, service: &Service, author: &str, copier: &str) -> Lease {
        let [key, ..] = [author, copier, copier].map(|name| {
            let (_, lease) = nats.take(service, name);
            let key = lease.key();
            assert!(lease.inputs().is_empty());
            lease.commit(Commitment(LEDGER_KEYS.1.circuits[0].key.alpha)).unwrap();
            key
        });
        let leases = second_rounds(nats, service, ["prover"; 3]);
        leases.into_iter().find(|lease| lease.key() == key).unwrap()
    }

    #[test]
    fn a_worker_comes_to_its_daemons_sums_as_records_are_made_changed_and_dropped() {
        use_protocol(Protocol::EpochSum);
        let nats = Nats::start("-1", &[]);
        let service = Service::with(&LEDGER_KEYS, nats.farm());
        let _worker = Process::start(&mut nats.worker(&service, "one"));
        // The refused request leaves blank leaves, which the second epoch drops.
        for operations in [vec![create(), issue("nobody", 1)], vec![open("alice")]] {
            operations.iter().for_each(|operation| _ = service.run(operation));
            service.close();
        }
        assert_eq!(verify(&service.trace()).unwrap().progress.epochs, 2);
        assert_eq!((blamed(&service), fleet(&service).workers[0].tally.operations), (vec![], 3));
    }

    #[test]
    fn a_worker_comes_to_its_daemons_sums_when_steps_are_due_between_batches() {
        use_protocol(Protocol::EpochSum);
        a_worker_proves_a_sweep_whose_forced_steps_are_in_batches_of_their_own();
    }

    #[test]
    fn the_daemon_commits_for_a_lone_worker_whose_commitments_are_wrong() {
        let (nats, service) = sealed(600);
        let mut options = nats.options(&service, "broken");
        options.keys = service.path("keys").into();
        let faults = vec![BackendError::WrongResult; 100];
        options.devices = vec![Device::cpu().with_commitment_faults(0, faults)];
        // A worker stops only on a signal, so this one is left to wait for its daemon.
        std::thread::spawn(move || sumac_prover_daemon::work(&options, &built_in(), None));
        service.close();
        assert!(verify(&service.trace()).unwrap().is_complete());
        assert!(matches!(&blamed(&service)[..], [(name, _)] if name == "broken"));
    }

    #[test]
    fn only_the_daemon_settles_a_dispute_and_new_names_void_no_third_attempt() {
        let (nats, service) = sealed(600);
        // This point is on the curve, and has the order 3.
        let mut outside = [0; 48];
        outside[0] = 0x80;
        let sent = nats.take(&service, "careless").1.commit(Commitment(Bytes(outside)));
        assert_eq!(refusal(sent), Some(Code::Unprovable));

        for attempt in 1..=2 {
            let [author, copier] = ["author", "copier"].map(|name| format!("{name}-{attempt}"));
            commit_wrongly(&nats, &service, &author, &copier).dispute().unwrap();
            wait_for_voids(&service, attempt);
        }
        assert_eq!(blamed(&service), once_each(["author-1", "author-2", "careless"]));

        // No worker is asked for the third attempt's commitments, or about the one that is disputed.
        let [disputed, others @ ..] = second_rounds(&nats, &service, ["liar", "new", "new"]);
        let inputs = disputed.inputs().to_vec();
        disputed.dispute().unwrap();
        let (_, again) = nats.take(&service, "accomplice");
        assert_eq!(again.inputs(), inputs);
        again.dispute().unwrap();
        others.into_iter().for_each(|lease| lease.report_fault("test").unwrap());

        let _worker = Process::start(&mut nats.worker(&service, "honest"));
        service.close();
        assert!(verify(&service.trace()).unwrap().is_complete());
        let culprits = ["accomplice", "author-1", "author-2", "careless", "liar"];
        assert_eq!(blamed(&service), once_each(culprits));
        assert_eq!(metric(&service.url(), "wrong_commitments_total"), 2.0);
    }

    #[test]
    fn a_dispute_waits_for_a_key_that_cannot_be_read() {
        let (nats, service) = sealed(600);
        let (keys, away) = (service.folder.keys(), service.path("away"));
        fs::rename(&keys, &away).unwrap();
        commit_wrongly(&nats, &service, "author", "author").dispute().unwrap();
        let fault = eventually(|| service.daemon.as_ref().unwrap().fault());
        assert!(fault.contains("cannot read a key"), "{fault}");

        fs::rename(&away, &keys).unwrap();
        wait_for_voids(&service, 1);
        assert_eq!(blamed(&service), once_each(["author"]));
        assert_eq!(halted(&service), None);
    }
}
