//! A ledger in a folder, `sumac serve` on it, and a payer who remembers every answer.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use sumac_apps::{built_in, ledger::Account};
use sumac_framework::app::Terms;
use sumac_protocol::{
    receipt::{Receipt, Status},
    trace::Entry,
};
use sumac_prover_daemon::folder::Folder;
use sumac_sdk::{Api, Client, ClientError};
use sumac_testkit::test_key;
use sumac_wire::{AnyRequest, Health, Proving};
use tempfile::TempDir;

use crate::harness::*;

/// The requests that open a ledger, and what alice then has.
pub const OPENING: u64 = 4;
pub const FUNDS: u128 = 1_000_000;

/// A scratch folder, in which commands run.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Founds a ledger in `dir`.
    pub fn found(&self, dir: &str) -> Folder {
        let folder = Folder::new(self.path(dir));
        folder.create(LEDGER_KEYS.1.clone(), test_key("admin").public(), None, Vec::new()).unwrap();
        std::os::unix::fs::symlink(&LEDGER_KEYS.0, folder.keys()).unwrap();
        folder
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = command(&line.split_whitespace().collect::<Vec<_>>());
        command.current_dir(self.0.path());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str, status: i32, words: &str) -> String {
        expect(&mut self.command(line), status, words)
    }

    /// Serves the service in `dir`, with proving paused.
    pub fn serve(&self, dir: &str, more: &str) -> Served {
        let (process, url) = self.launch(&format!("--dir {dir} {more}"));
        Served { client: self.connect(&url, dir), url, process }
    }

    /// Checks that it cannot be served.
    #[track_caller]
    pub fn refuse_to_serve(&self, dir: &str, more: &str, words: &str) {
        self.run(&format!("{SERVE} --dir {dir} {more}"), 1, words);
    }

    pub fn launch(&self, arguments: &str) -> (Process, String) {
        let (process, url) = self.spawn(self.daemon(arguments));
        (process, url.unwrap_or_else(|| panic!("{}", self.log())))
    }

    pub fn daemon(&self, arguments: &str) -> Command {
        self.command(&format!("{SERVE} {arguments}"))
    }

    /// Starts a daemon. Returns its URL too, unless it ends before it is ready.
    pub fn spawn(&self, mut serve: Command) -> (Process, Option<String>) {
        let log = fs::File::create(self.path("log")).unwrap();
        let mut process = Process(serve.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        (process, line.map(|line| line.unwrap().strip_prefix("Listening on ").unwrap().to_owned()))
    }

    /// What the latest daemon has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn connect(&self, url: &str, dir: &str) -> Client {
        self.try_to_connect(url, dir).unwrap()
    }

    pub fn try_to_connect(&self, url: &str, dir: &str) -> Result<Client, ClientError> {
        let token = Folder::new(self.path(dir)).secret("admin.token").unwrap().expose_as_token();
        Client::connect(Api::new(url, Some(token)), &built_in())
    }

    /// Ends a run of faults. Every payment has to be final and made once, and every checkpoint that
    /// was seen in the trace. A restore from `backups` and the archive, or else a rebuild, has to
    /// give the same service.
    pub fn conclude(
        &self,
        served: Served,
        (dir, archive): (&str, Option<&str>),
        mut payer: Payer,
        checkpoints: &BTreeSet<String>,
    ) {
        payer.settle(&served.client);
        let mut evidence = self.command(&format!("evidence {}", served.url));
        for (index, note) in checkpoints.iter().enumerate() {
            fs::write(self.path(index.to_string()), note).unwrap();
            evidence.args(["--checkpoint", &index.to_string()]);
        }
        evidence.args(["--checkpoint", "latest"]);
        let (health, latest) = (served.health(), checkpoint(&served.client));
        fs::write(self.path("latest"), &latest).unwrap();
        expect(&mut evidence, 0, "consistent");
        println!("{} requests in {} epochs are final", health.finalised, health.epochs_closed);

        drop(served);
        if let Some(archive) = archive {
            self.run(&format!("restore backups --dir restored --archive {archive}"), 0, "goes on");
        } else {
            self.run(&format!("rebuild --dir {dir}"), 0, "Rebuilt");
        }
        let served = self.serve(archive.map_or(dir, |_| "restored"), "");
        let found = (served.health().finalised, checkpoint(&served.client));
        assert_eq!(found, (health.finalised, latest));
    }
}

const SERVE: &str =
    "serve --listen 127.0.0.1:0 --backend cpu --pause-proving --batch-deadline-ms 0";

/// A process that gets SIGKILL when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Served {
    pub process: Process,
    pub url: String,
    pub client: Client,
}

impl Served {
    pub fn health(&self) -> Health {
        self.client.api.health().unwrap()
    }
}

pub fn resume_proving(client: &Client) {
    client.api.send::<Proving>("PUT", "/proving", &Proving { paused: false }).unwrap();
}

/// As much of the trace as the service gives.
fn trace(client: &Client) -> String {
    let mut trace = Vec::new();
    _ = client.api.trace(false).map(|mut stream| stream.read_to_end(&mut trace));
    String::from_utf8(trace).unwrap()
}

pub fn signs_an_end_mark(client: &Client) -> bool {
    trace(client).lines().any(|line| matches!(serde_json::from_str(line), Ok(Entry::End(_))))
}

pub fn checkpoint(client: &Client) -> String {
    std::io::read_to_string(client.api.stream("/checkpoint", ()).unwrap()).unwrap()
}

pub fn balance(client: &Client, account: &str) -> u128 {
    let query = [("asset", "EUR"), ("account", account)];
    client.api.get::<Account>("/account", &query).unwrap().balance.0
}

/// Seals, and waits until every request is final.
pub fn close(client: &Client) {
    resume_proving(client);
    // Too many epochs may be waiting for another to be sealed.
    let last = eventually(|| match client.api.seal() {
        Err(ClientError::Problem(problem)) if problem.retryable => None,
        sealed => sealed.unwrap().map(|epoch| epoch.last),
    });
    // A full backlog takes many minutes to prove, so each step of progress gets a new wait.
    let mut seen = (0, 0);
    while seen.1 < last {
        seen = eventually(|| {
            let health = client.api.health().unwrap();
            assert_eq!(health.halted, None);
            Some((health.proven, health.finalised)).filter(|now| *now != seen)
        });
    }
}

/// A payment of 1 from alice to bob, and its receipt if one has ever come.
pub struct Payment {
    pub request: AnyRequest,
    pub receipt: Option<Receipt>,
}

impl Payment {
    /// Sends it, perhaps not for the first time.
    pub fn send(&mut self, client: &Client) -> Result<u64, ClientError> {
        let receipt = client.submit(&self.request)?.receipt;
        assert_eq!(*self.receipt.get_or_insert(receipt.clone()), receipt);
        Ok(receipt.seq)
    }
}

/// Every payment that has been signed.
pub struct Payer(pub Vec<Payment>);

impl Payer {
    /// Opens the ledger.
    pub fn new(client: &Client) -> Self {
        for operation in [create(), open("alice"), open("bob"), issue("alice", FUNDS)] {
            client.run(&operation, Terms::default(), &signer(&operation)).unwrap();
        }
        Self(Vec::new())
    }

    /// Signs `count` more.
    pub fn sign(&mut self, client: &Client, count: usize) -> &mut [Payment] {
        let (first, operation) = (self.0.len(), pay("alice", "bob", 1));
        self.0.extend((first..first + count).map(|index| Payment {
            request: client.sign(&operation, nonce(index as u64), &signer(&operation)).unwrap(),
            receipt: None,
        }));
        &mut self.0[first..]
    }

    /// Pays until there has been a request `seq`.
    pub fn pay_until(&mut self, client: &Client, seq: u64) {
        while self.sign(client, 1)[0].send(client).unwrap() < seq {}
    }

    /// Sends again those that have no receipt.
    pub fn retry(&mut self, client: &Client) {
        for payment in self.0.iter_mut().filter(|payment| payment.receipt.is_none()) {
            payment.send(client).unwrap();
        }
    }

    pub fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.0.iter().filter_map(|payment| payment.receipt.as_ref())
    }

    /// Checks that each payment runs once, with the receipt that it had, and that this becomes final.
    pub fn settle(&mut self, client: &Client) {
        self.0.iter_mut().for_each(|payment| _ = payment.send(client).unwrap());
        close(client);
        for receipt in self.receipts() {
            assert_eq!(client.receipt(receipt.id, Status::Final).unwrap().receipt, *receipt);
        }
        let (count, report) = (self.0.len() as u64, verify(&trace(client)).unwrap());
        assert!(report.is_complete() && signs_an_end_mark(client));
        assert_eq!(report.progress.requests, OPENING + count);
        let balances = ["alice", "bob"].map(|account| balance(client, account));
        assert_eq!(balances, [FUNDS - u128::from(count), count.into()]);
    }
}

/// Replaces a file with one that has the byte in its middle changed.
pub fn flip_middle(path: &Path) {
    let (mut bytes, permissions) =
        (fs::read(path).unwrap(), fs::metadata(path).unwrap().permissions());
    let middle = bytes.len() / 2;
    bytes[middle] = if bytes[middle] == b'0' { b'1' } else { b'0' };
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
    fs::set_permissions(path, permissions).unwrap();
}
