//! A worker's connections: to the broker for jobs' numbers, and to its daemon for all else.
//!
//! It calls only the address that it was given. Nothing in a message can send it elsewhere.

use std::{collections::BTreeSet, io, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use sumac_groth16::Device;
use sumac_host::{files::naming, http, secret::Secret};
use sumac_protocol::{
    encoding::{Element, Hash},
    keys::KeySet,
    proof::Commitment,
    trace::Attestation,
};
use sumac_wire::{Code, Problem};
use tokio::runtime::Runtime;
use ureq::{Agent, Body, http::Request};

use super::{
    WorkerError,
    broker::{self, roots},
    messages::{
        Applicant, Committed, Completion, Heartbeat, Offer, Surrender, Task, Versioned,
        require_version,
    },
    queue::Subscription,
};
use crate::{Broker, check_name, provers::status::Usage, reloading::Reloading, server::to_json};

/// The longest task that is read.
const MAX_TASK_BYTES: u64 = 256 << 20;

/// How long the daemon has to answer, before its own lease is known.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How a worker is asked to run.
#[derive(Clone)]
pub struct WorkerOptions {
    /// The daemon's base URL.
    pub daemon: String,
    /// The file with the workers' token. It is read again as it changes.
    pub token_file: PathBuf,
    /// A PEM file with the certificates to trust, in place of the usual roots.
    pub ca_file: Option<PathBuf>,
    /// Send the token over plain HTTP to another host.
    pub plain_http: bool,
    /// The daemon's broker.
    pub broker: Broker,
    /// The worker's name in the daemon's log, console and metrics.
    pub name: String,
    /// The folder in which the worker keeps the proving keys that it fetches.
    pub keys: PathBuf,
    /// The devices on which the worker proves.
    pub devices: Vec<Device>,
}

impl WorkerOptions {
    /// A worker on the CPU, with its keys in the folder `keys`.
    pub fn new(name: &str, daemon: &str, token_file: PathBuf, broker: Broker) -> Self {
        let (name, daemon) = (name.to_owned(), http::base(daemon).to_owned());
        let (ca_file, keys, devices) = (None, "keys".into(), vec![Device::cpu()]);
        Self { daemon, token_file, ca_file, plain_http: false, broker, name, keys, devices }
    }
}

struct Caller {
    agent: Agent,
    base: String,
    bearer: Reloading<Secret>,
    token_file: PathBuf,
}

impl Caller {
    fn call(
        &self,
        method: &str,
        path: &str,
        body: Vec<u8>,
        limit: Option<Duration>,
    ) -> Result<Body, WorkerError> {
        let bearer = format!("Bearer {}", self.bearer.get().expose_as_token());
        let request = Request::builder().method(method).uri(format!("{}/farm/v1{path}", self.base));
        let request = request.header("Authorization", bearer).body(body);
        let request = request
            .map_err(|_| WorkerError::Unfit("the daemon's address is not a URL".to_owned()))?;
        let response =
            self.agent.run(self.agent.configure_request(request).timeout_global(limit).build())?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        // Anything else is from a proxy on the way.
        let problem = serde_json::from_slice::<Problem>(&body.read_to_vec()?);
        let mut problem = problem.map_err(|_| WorkerError::Unreachable(status.to_string()))?;
        if problem.code == Code::Unauthorized {
            let file = self.token_file.display();
            problem.detail = format!("{file} does not hold a current worker's token");
        }
        Err(WorkerError::Refused(problem))
    }
}

fn parse<T: serde::de::DeserializeOwned>(answer: &[u8]) -> Result<T, WorkerError> {
    let unreadable =
        |error| WorkerError::Unfit(format!("the daemon's answer cannot be read: {error}"));
    serde_json::from_slice(answer).map_err(unreadable)
}

/// A worker's side of the farm, without its devices.
pub struct Link {
    name: String,
    daemon: Caller,
    offer: Offer,
    held: Mutex<BTreeSet<u64>>,
    subscription: Mutex<Subscription>,
    runtime: Runtime,
}

impl Link {
    /// Asks the daemon for its keys and its queue.
    pub fn open(options: &WorkerOptions) -> Result<Arc<Self>, WorkerError> {
        check_name(&options.name).map_err(WorkerError::Unfit)?;
        http::require_confidential(&options.daemon, options.plain_http)?;
        let path = options.token_file.clone();
        let bearer = Reloading::new(move || Secret::read(&path).map_err(naming(&path)))?;
        let (base, token_file) = (options.daemon.clone(), options.token_file.clone());
        let agent = http::agent_trusting(&roots(options.ca_file.as_deref())?);
        let daemon = Caller { agent, base, bearer, token_file };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let broker = runtime.block_on(broker::connect(&options.broker))?;

        let answer = match daemon.call("GET", "/keys", Vec::new(), Some(TIMEOUT)) {
            Err(error) if error.is_not_found() => Err(WorkerError::Unfit(format!(
                "{} has no farm: start that daemon with --nats, and give its address with no path",
                options.daemon
            ))),
            answer => Ok(answer?.read_to_vec()?),
        }?;
        require_version(parse::<Versioned>(&answer)?.version)?;
        let offer: Offer = parse(&answer)?;
        let subscription = Subscription::new(broker, offer.queue.clone()).into();
        let (name, held) = (options.name.clone(), Mutex::default());
        Ok(Arc::new(Self { name, daemon, offer, held, subscription, runtime }))
    }

    /// The verifying keys of the daemon's services.
    pub fn keys(&self) -> &[KeySet] {
        &self.offer.keys
    }

    /// The file of the proving key with this fingerprint.
    pub fn download(&self, fingerprint: &Hash) -> Result<impl io::Read + use<>, WorkerError> {
        let path = format!("/keys/{fingerprint}");
        Ok(self.daemon.call("GET", &path, Vec::new(), None)?.into_reader())
    }

    /// How often to call [`Self::beat`].
    pub fn pulse(&self) -> Duration {
        self.offer.lease() / 4
    }

    /// Keeps the jobs that it holds. Returns false if the daemon now has other keys or settings.
    pub fn beat(&self, usage: Usage) -> Result<bool, WorkerError> {
        let jobs = self.held.lock().iter().copied().collect();
        let heartbeat = to_json(&Heartbeat { worker: self.name.clone(), jobs, usage });
        let mut answer =
            self.daemon.call("POST", "/heartbeat", heartbeat, Some(self.offer.lease()))?;
        Ok(parse::<Hash>(&answer.read_to_vec()?)? == self.offer.digest())
    }

    /// Waits a second for a job, and takes it if no other worker has.
    pub fn next(self: &Arc<Self>) -> Result<Option<Lease>, WorkerError> {
        let id = self.runtime.block_on(self.subscription.lock().next());
        let Some(id) = id.map_err(|error| WorkerError::Broker(error.to_string()))? else {
            return Ok(None);
        };
        if !self.held.lock().insert(id) {
            // It was taken from this worker, who is still at it.
            return Ok(None);
        }
        let hold = Hold { link: self.clone(), id };
        let applicant = Applicant { worker: self.name.clone() };
        let Some(body) = hold.call("POST", "lease", &applicant)? else { return Ok(None) };
        let bytes = body.into_with_config().limit(MAX_TASK_BYTES).read_to_vec()?;
        Ok(Some(Lease { hold, task: Task::decode(&bytes)? }))
    }
}

/// A job that a worker holds. If it is dropped, the job goes to another once its lease runs out.
pub struct Lease {
    pub(crate) hold: Hold,
    pub(crate) task: Task,
}

impl Lease {
    /// Returns the fingerprint of the job's key.
    pub fn key(&self) -> Hash {
        self.task.key
    }

    /// Returns the public inputs that the job's proof has to hold for. A job that asks for a
    /// commitment has none.
    pub fn inputs(&self) -> &[Element] {
        &self.task.inputs
    }

    /// Gives the job back, because a kernel faulted while the job was on a device.
    pub fn report_fault(self, cause: &str) -> Result<(), WorkerError> {
        self.hold.surrender(true, cause)
    }

    /// Sends the job's proof to the daemon.
    pub fn complete(self, proof: Attestation) -> Result<(), WorkerError> {
        self.hold.complete(proof)
    }

    /// Sends the commitment that the job asks for.
    pub fn commit(self, commitment: Commitment) -> Result<(), WorkerError> {
        self.hold.commit(commitment)
    }

    /// Gives a second round back, because the commitment that came with it is wrong.
    pub fn dispute(self) -> Result<(), WorkerError> {
        self.hold.dispute()
    }
}

/// Keeps a job in the heartbeats.
pub(crate) struct Hold {
    link: Arc<Link>,
    pub id: u64,
}

impl Hold {
    /// Sends the job's proof. It is no error if the job has been done meanwhile.
    pub fn complete(&self, proof: Attestation) -> Result<(), WorkerError> {
        self.call("PUT", "proof", &Completion { worker: self.link.name.clone(), proof }).map(drop)
    }

    /// Sends the job's commitment. It is no error if the job has gone to another meanwhile.
    pub fn commit(&self, commitment: Commitment) -> Result<(), WorkerError> {
        let worker = self.link.name.clone();
        self.call("PUT", "commitment", &Committed { worker, commitment }).map(drop)
    }

    /// Gives a second round back, because its commitment is wrong.
    pub fn dispute(&self) -> Result<(), WorkerError> {
        self.call("POST", "dispute", &Applicant { worker: self.link.name.clone() }).map(drop)
    }

    /// Gives the job back, because a kernel `faulted` or else because it has had all its attempts.
    pub fn surrender(&self, faulted: bool, cause: &str) -> Result<(), WorkerError> {
        let (worker, cause) = (self.link.name.clone(), cause.to_owned());
        self.call("POST", "failure", &Surrender { worker, faulted, cause }).map(drop)
    }

    /// Calls one of the job's routes. There is no answer if the job is done, or is another worker's.
    fn call(
        &self,
        method: &str,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Option<Body>, WorkerError> {
        let Link { daemon, offer, .. } = &*self.link;
        let (path, limit) = (format!("/jobs/{}/{route}", self.id), TIMEOUT.max(2 * offer.lease()));
        match daemon.call(method, &path, to_json(body), Some(limit)) {
            Err(error) if error.is_not_found() => Ok(None),
            answer => answer.map(Some),
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.link.held.lock().remove(&self.id);
    }
}
