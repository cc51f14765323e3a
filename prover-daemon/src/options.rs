//! How a daemon is asked to run.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use sumac_groth16::Device;
use sumac_protocol::trace::cosigner::Cosigner;

use crate::{Clock, StartError, Tls, companion::Companion, folder::Folder};

/// The name of a daemon's only service, unless it is given one.
pub const DEFAULT_NAME: &str = "default";

/// A daemon's settings. None of them changes what a trace means.
#[derive(Clone)]
pub struct Options {
    /// Where to listen. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// With a certificate, the daemon speaks HTTPS and nothing else.
    pub tls: Option<Tls>,
    /// Where a daemon without TLS may listen.
    pub plain: Plain,
    /// The most connections that are served at once.
    pub max_connections: usize,
    /// How long a client has for each of a TLS handshake, a call's headers and its body.
    pub client_timeout: Duration,
    /// The devices that make the proofs, unless there is a farm.
    pub devices: Vec<Device>,
    /// With a farm, proofs are made by [workers](crate::provers::farm) on any host.
    pub farm: Option<FarmOptions>,
    /// The settings of the one service that [`crate::Daemon::start`] hosts.
    pub service: ServiceOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7370).into(),
            tls: None,
            plain: Plain::Loopback,
            max_connections: 4096,
            client_timeout: Duration::from_secs(20),
            devices: vec![Device::cpu()],
            farm: None,
            service: ServiceOptions::default(),
        }
    }
}

/// Where a daemon may take tokens over plain HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plain {
    /// The daemon listens only on loopback.
    Loopback,
    /// The daemon listens on any address, because its container decides who reaches that. Its console
    /// sends a token only over loopback.
    Contained,
    /// The daemon listens on any network, because its operator trusts them all.
    Anywhere,
}

impl Options {
    /// Fails if a daemon with these settings would take or send a token unencrypted on a network,
    /// and has not been allowed to.
    pub fn require_confidential(&self) -> Result<(), StartError> {
        let is_loopback = self.listen.ip().to_canonical().is_loopback();
        if self.tls.is_none() && self.plain == Plain::Loopback && !is_loopback {
            return Err(StartError::PlainHttp(self.listen));
        }
        self.farm.as_ref().map_or(Ok(()), |farm| Ok(farm.broker.require_confidential()?))
    }
}

/// A NATS server with JetStream.
#[derive(Clone, Debug)]
pub struct Broker {
    /// The broker's URL, or a cluster's URLs with commas between them.
    pub url: String,
    /// A file with the broker's token, if the broker wants one.
    pub token_file: Option<PathBuf>,
    /// A PEM file with the certificates to trust, in place of the usual roots.
    pub ca_file: Option<PathBuf>,
    /// Whether the broker's token may go to another host without TLS.
    pub plain: bool,
}

impl Broker {
    /// Describes the broker at `url`, with no token and the usual roots.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), token_file: None, ca_file: None, plain: false }
    }
}

/// How a daemon hands out its proofs.
#[derive(Clone, Debug)]
pub struct FarmOptions {
    /// Where jobs are announced.
    pub broker: Broker,
    /// The file with the workers' token, which is made if it is missing. The default is
    /// `worker.token` among the first service's secrets.
    pub token_file: Option<PathBuf>,
    /// A job whose worker has been silent for this long goes to another.
    pub lease: Duration,
}

impl FarmOptions {
    /// Describes a farm on `broker`, with the default token file and lease.
    pub fn new(broker: Broker) -> Self {
        Self { broker, token_file: None, lease: Duration::from_secs(15) }
    }
}

/// Fails unless `name` can name a service or a worker: in a path, a folder and a metric's label.
pub fn check_name(name: &str) -> Result<(), String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let fit =
        name.len() <= 64 && name.starts_with(char::is_alphanumeric) && name.chars().all(plain);
    fit.then_some(()).ok_or_else(|| {
        format!("{name:?} is not a name: use up to 64 of a-z, A-Z, 0-9, `.`, `_` and `-`, from a letter or digit")
    })
}

/// One of a daemon's services.
#[derive(Clone)]
pub struct Tenant {
    /// The service's name. Its routes are under `/services/NAME`.
    pub name: String,
    /// The service's folder.
    pub folder: Folder,
    /// The service's settings.
    pub options: ServiceOptions,
}

/// Fails unless there is a service, and each has a name of its own.
pub fn check_names(tenants: &[Tenant]) -> Result<(), String> {
    for (index, Tenant { name, .. }) in tenants.iter().enumerate() {
        check_name(name)?;
        if tenants[..index].iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            return Err(format!("two services are named {name:?}"));
        }
    }
    if tenants.is_empty() { Err("a daemon needs a service".to_owned()) } else { Ok(()) }
}

/// The settings of one of a daemon's services.
#[derive(Clone)]
pub struct ServiceOptions {
    /// How long a request waits for its batch to fill. Under protocol 2 it waits until the seal.
    pub batch_deadline: Duration,
    /// An epoch is sealed once it has been open, with a request in it, for this long.
    pub epoch_interval: Duration,
    /// Under protocol 2 an epoch is sealed earlier, when the provers are about to run dry, once it has
    /// been open for this long. Only a full backlog does not wait for that.
    pub seal_interval: Duration,
    /// An epoch is also sealed once it has this many requests.
    pub epoch_requests: u64,
    /// Under protocol 2, the most accesses that an epoch's requests may have between them. The daemon
    /// needs memory for each key that they touch. The default is one access for each 40 KB of the memory
    /// that the process may use, shared among the daemon's services of protocol 2.
    pub epoch_accesses: Option<u64>,
    /// The most requests that may wait for a proof. The default is 64 of the largest batches for each
    /// device, or 1,024 on a farm, four times that under protocol 2, and at least 1,000.
    pub max_backlog: Option<u64>,
    /// A closed epoch's requests are pruned to the archive this long after its seal. Without it, none are.
    pub retention: Option<Duration>,
    /// Start with proving paused.
    pub paused: bool,
    /// The cosigners to ask for cosignatures, each with the URL under which it has `add-checkpoint`.
    pub cosigners: Vec<(Cosigner, String)>,
    /// A thread of the app's own, such as a token's settler.
    pub companion: Option<Arc<dyn Companion>>,
    /// The clock by which epochs are sealed.
    pub clock: Clock,
    /// For tests: makes the store lie.
    #[cfg(feature = "testing")]
    pub filter: Option<Arc<dyn crate::RecordFilter>>,
}

impl Default for ServiceOptions {
    fn default() -> Self {
        Self {
            batch_deadline: Duration::from_secs(1),
            epoch_interval: Duration::from_secs(600),
            seal_interval: Duration::from_secs(1),
            epoch_requests: 4_000_000,
            epoch_accesses: None,
            max_backlog: None,
            retention: None,
            paused: false,
            cosigners: Vec::new(),
            companion: None,
            clock: Clock::default(),
            #[cfg(feature = "testing")]
            filter: None,
        }
    }
}

impl ServiceOptions {
    /// Fails if the settings have a retention and the service has no archive.
    pub fn check_retention(&self, has_archive: bool) -> Result<(), StartError> {
        if self.retention.is_some() && !has_archive {
            let reason =
                "a retention needs an archive to prune to: set --archive DIR, on another disk";
            return Err(StartError::Setting(reason.to_owned()));
        }
        Ok(())
    }
}
