//! A service in a temporary folder, and the command line.

use std::{
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use sumac_apps::{
    built_in,
    ledger::{Account, Operation},
};
use sumac_framework::app::Terms;
use sumac_host::{secret::Secret, state::StateFolder};
use sumac_protocol::{
    encoding::Amount,
    name::Name,
    receipt::Status,
    signature::SecretKey,
    verifier::{Report, TraceError, Trust},
};
use sumac_prover_daemon::{
    Daemon, Options,
    folder::Folder,
    ops::backup::{Assurance, confirm},
};
use sumac_sdk::{Api, Client, ClientError, Wallet};
use sumac_testkit::test_key;
use sumac_wire::{AnyRequest, Code, ReceiptReport};
use tempfile::TempDir;

pub(crate) use crate::protocols::*;

thread_local! {
    static STATE: TempDir = tempfile::tempdir().unwrap();
}

/// The state folder of the test's user, whom its commands and its clients share.
pub fn state() -> StateFolder {
    STATE.with(|folder| StateFolder::new(folder.path()))
}

/// `client`, with the state folder of the test's user.
pub fn with_state(mut client: Client) -> Client {
    client.state = state().service(client.service);
    client
}

/// The seed of [`wallet`].
const SEED: [u8; 32] = [1; 32];

pub static LEDGER_KEYS: Keys = Keys::new("ledger", &[14]);
pub static LARGER_LEDGER_KEYS: Keys = Keys::new("ledger", &[14, 16]);

/// This keeps protocol 2 from sealing by itself, so that an epoch ends where a test ends it.
const SEAL_INTERVAL: Duration = Duration::from_secs(1000 * 86_400);

/// A limit that only a test that hangs can reach.
pub const PATIENCE: Duration = Duration::from_secs(1200);

pub struct Service {
    pub daemon: Option<Daemon>,
    pub folder: Folder,
    pub client: Client,
    pub scratch: TempDir,
}

pub fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    options.listen.set_port(0);
    options.service.seal_interval = SEAL_INTERVAL;
    change(&mut options);
    options
}

pub fn launch(folder: &Folder, options: &Options) -> (Daemon, Client) {
    let daemon = Daemon::start(folder, &built_in(), options).unwrap();
    let api =
        Api::new(&daemon.url(), Some(folder.secret("admin.token").unwrap().expose_as_token()));
    (daemon, with_state(Client::connect(api, &built_in()).unwrap()))
}

impl Service {
    pub fn with(keys: &KeyFolder, change: impl FnOnce(&mut Options)) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::new(scratch.path().join("service"));
        folder.create(keys.1.clone(), test_key("admin").public(), None, Vec::new()).unwrap();
        std::os::unix::fs::symlink(&keys.0, folder.keys()).unwrap();
        let (daemon, client) = launch(&folder, &options(change));
        Self { daemon: Some(daemon), folder, client, scratch }
    }

    /// A ledger in which alice has 100 and bob nothing, after four requests.
    pub fn bank(change: impl FnOnce(&mut Options)) -> Self {
        let service = Self::with(&LEDGER_KEYS, change);
        for operation in [create(), open("alice"), open("bob"), issue("alice", 100)] {
            service.run(&operation);
        }
        service
    }

    /// The same, for tests that need no proof.
    pub fn paused_bank() -> Self {
        Self::bank(|options| options.service.paused = true)
    }

    pub fn stop(&mut self) {
        self.daemon = None;
    }

    pub fn restart(&mut self, change: impl FnOnce(&mut Options)) {
        self.stop();
        let (daemon, client) = launch(&self.folder, &options(change));
        (self.daemon, self.client) = (Some(daemon), client);
    }

    /// A second daemon on a copy of the folder, which its operator says was moved.
    pub fn copy(&mut self) -> Self {
        self.stop();
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::new(scratch.path().join("service"));
        copy_folder(self.folder.path(), folder.path());
        confirm(&folder, &built_in(), Assurance::Moved).unwrap();
        self.restart(|_| ());
        let (daemon, mut client) = launch(&folder, &options(|_| ()));
        // A user who had seen both histories would refuse the second.
        client.state = StateFolder::new(scratch.path().join("state")).service(client.service);
        Self { daemon: Some(daemon), folder, client, scratch }
    }

    pub fn url(&self) -> String {
        self.daemon.as_ref().unwrap().url()
    }

    pub fn path(&self, name: &str) -> String {
        self.scratch.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn sign(&self, operation: &Operation, terms: Terms) -> AnyRequest {
        self.client.sign(operation, terms, &signer(operation)).unwrap()
    }

    pub fn run(&self, operation: &Operation) -> ReceiptReport {
        self.client.run(operation, Terms::default(), &signer(operation)).unwrap()
    }

    /// The legs of the group `group`, each with its nonce.
    pub fn sign_group(&self, group: &str, legs: &[(Operation, u64)]) -> Vec<AnyRequest> {
        let (legs, nonces): (Vec<_>, Vec<_>) = legs.iter().cloned().unzip();
        let legs = Operation::group(&name(group), &legs).into_iter().zip(nonces);
        legs.map(|(leg, number)| self.sign(&leg, nonce(number))).collect()
    }

    /// Runs the command, with the words of `line` as its arguments, against this service.
    #[track_caller]
    pub fn sumac(&self, line: &str, status: i32, words: &str) -> String {
        expect(&mut self.command(line), status, words)
    }

    /// The command, with the words of `line` as its arguments, set to call this service.
    pub fn command(&self, line: &str) -> Command {
        let seed = self.scratch.path().join("seed");
        if !seed.exists() {
            Secret::from(SEED).write(&seed).unwrap();
        }
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        command.env("SUMAC_URL", self.url()).env("SUMAC_DIR", self.folder.path());
        command.env("SUMAC_SEED", seed).current_dir(self.scratch.path());
        command
    }

    /// Saves the admin's key, and returns its path.
    pub fn admin_key(&self) -> String {
        let seed = sumac_protocol::encoding::Transcript::new("sumac/test key").bytes("admin");
        Secret::from(seed.finish().0).replace(self.path("admin.key").as_ref()).unwrap();
        self.path("admin.key")
    }

    pub fn executed(&self) -> u64 {
        self.client.api.health().unwrap().executed
    }

    pub fn balance(&self, account: &str) -> u128 {
        let query = [("asset", "EUR"), ("account", account)];
        self.client.api.get::<Account>("/account", &query).unwrap().balance.0
    }

    /// Seals, and waits until the epoch is closed or the service is halted. Returns why it is.
    pub fn try_close(&self) -> Option<String> {
        let last = self.client.api.seal().unwrap().unwrap().last;
        eventually(|| {
            let health = self.client.api.health().unwrap();
            (health.finalised >= last || health.halted.is_some()).then_some(health.halted)
        })
    }

    pub fn close(&self) {
        assert_eq!(self.try_close(), None);
    }

    /// Waits until `report`'s batch has a proof. Protocol 2 proves nothing before a seal.
    pub fn proved(&self, report: &ReceiptReport) -> ReceiptReport {
        if protocol() == Protocol::EpochSum {
            self.client.api.seal().unwrap();
        }
        self.client.receipt(report.receipt.id, Status::Proven).unwrap()
    }

    pub fn finalised(&self, report: &ReceiptReport) -> ReceiptReport {
        self.client.receipt(report.receipt.id, Status::Final).unwrap()
    }

    pub fn trace(&self) -> String {
        let mut trace = String::new();
        self.client.api.trace(false).unwrap().read_to_string(&mut trace).unwrap();
        trace
    }

    /// Saves text in the scratch folder, and returns its path.
    pub fn save(&self, name: &str, text: &str) -> String {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }
}

/// Answers a bounded number of HTTP calls on loopback, each from its first line and its body.
pub fn mock(answer: impl Fn(&str, &str) -> (u16, String) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().take(5000) {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> = (&mut stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length = head.iter().find_map(|line| {
                line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
            });
            let body = std::io::read_to_string((&mut stream).take(length.unwrap_or(0))).unwrap();
            let (status, text) = answer(&head[0], &body);
            let kind = if status == 200 { "application/json" } else { "text/plain" };
            let head = format!(
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {}",
                text.len()
            );
            _ = write!(stream.get_mut(), "{head}\r\n\r\n{text}");
        }
    });
    url
}

pub fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
    // Git keeps no modes, and a secret that others can read is refused. Cached keys are read-only.
    assert!(Command::new("chmod").args(["-R", "u+w,go-rwx"]).arg(to).status().unwrap().success());
}

/// Polls until there is an answer.
pub fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = poll() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn verify(trace: &str) -> Result<Report, TraceError> {
    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    sumac_verdict::follow(trace.as_bytes(), &trust, &built_in(), None, &mut |_, _, _| ())
}

/// The most requests in a batch under [`LEDGER_KEYS`].
pub fn slots() -> u64 {
    LEDGER_KEYS.1.circuits[0].capacity.into()
}

/// The name of the file with one of the audit's proving keys.
pub fn audit_key_file() -> &'static str {
    by_protocol("audit-14.key", "node-14.key")
}

/// The check that an epoch fails if its last proof is false.
pub fn last_check() -> &'static str {
    by_protocol("fails check 5", "fails check 3")
}

pub fn code<T: std::fmt::Debug>(result: Result<T, ClientError>) -> Code {
    match result {
        Err(ClientError::Problem(problem)) => problem.code,
        other => panic!("not a problem: {other:?}"),
    }
}

pub fn wallet() -> Wallet {
    Wallet(Secret::from(SEED))
}

pub fn signer(operation: &Operation) -> SecretKey {
    wallet().ledger_signer(operation).unwrap_or_else(|| test_key("admin"))
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn nonce(nonce: u64) -> Terms {
    Terms { nonce, ..Terms::default() }
}

pub fn create() -> Operation {
    Operation::CreateAsset {
        asset: name("EUR"),
        owner: wallet().asset(&name("EUR")).public(),
        decimals: 2,
    }
}

pub fn open(account: &str) -> Operation {
    let (asset, account) = (name("EUR"), name(account));
    Operation::OpenAccount { owner: wallet().account(&asset, &account).public(), asset, account }
}

pub fn issue(to: &str, amount: u128) -> Operation {
    Operation::Issue { asset: name("EUR"), to: name(to), amount: Amount(amount) }
}

pub fn pay(from: &str, to: &str, amount: u128) -> Operation {
    Operation::Transfer {
        asset: name("EUR"),
        from: name(from),
        to: name(to),
        amount: Amount(amount),
    }
}

pub fn hold(from: &str, to: &str, amount: u128, expires_after: Option<u64>) -> Operation {
    let (asset, from, to, amount) = (name("EUR"), name(from), name(to), Amount(amount));
    Operation::Hold { asset, from, to, amount, expires_after }
}

pub fn capture(hold: u64, from: &str, to: &str, amount: Option<u128>) -> Operation {
    let (asset, from, to, amount) = (name("EUR"), name(from), name(to), amount.map(Amount));
    Operation::Capture { asset, hold, from, to, amount }
}

/// The same operation in the asset USD, whose keys are its own.
pub fn in_dollars(operation: &Operation) -> Operation {
    let mut json = serde_json::json!(operation);
    json["asset"] = "USD".into();
    let mut operation = serde_json::from_value(json).unwrap();
    match &mut operation {
        Operation::CreateAsset { asset, owner, .. } => *owner = wallet().asset(asset).public(),
        Operation::OpenAccount { asset, account, owner } => {
            *owner = wallet().account(asset, account).public();
        }
        _ => {}
    }
    operation
}

pub fn results(reports: &[ReceiptReport]) -> Vec<&str> {
    reports.iter().map(|report| report.outcome["result"].as_str().unwrap()).collect()
}

/// The command, with none of the caller's settings. What it founds is on this test's protocol.
pub fn command(arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sumac"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("SUMAC_")) {
        command.env_remove(name);
    }
    command.env("SUMAC_STATE_DIR", state().path()).current_dir(env!("CARGO_TARGET_TMPDIR"));
    let (name, rest) = arguments.split_at(arguments.len().min(1));
    command.args(name);
    if protocol() == Protocol::EpochSum {
        let has = |word: &str| arguments.iter().any(|argument| argument.as_ref() == word);
        match name.first().and_then(|name| name.as_ref().to_str()) {
            _ if has("--keys") || has("--protocol") => {}
            Some("init" | "setup" | "demo") => _ = command.args(["--protocol", "2"]),
            Some("serve") => _ = command.env("SUMAC_PROTOCOL", "2"),
            _ => {}
        }
        command.env("SUMAC_SEAL_INTERVAL_MS", SEAL_INTERVAL.as_millis().to_string());
    }
    command.args(rest);
    command
}

/// Runs `command`, checks its exit status and that it says `words`, and returns its standard output.
#[track_caller]
pub fn expect(command: &mut Command, status: i32, words: &str) -> String {
    let output = command.output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let right =
        output.status.code() == Some(status) && (out.contains(words) || error.contains(words));
    assert!(right, "{command:?} ended with {}, and said:\n{out}{error}", output.status);
    out
}

#[track_caller]
pub fn sumac(arguments: &[&str], status: i32, words: &str) -> String {
    expect(&mut command(arguments), status, words)
}

/// A file of real input, which is not part of the repository.
pub fn real_input(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(name);
    assert!(path.exists(), "this test needs {}", path.display());
    path
}
