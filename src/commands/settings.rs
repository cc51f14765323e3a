//! A daemon's settings, and what they come to for each of its services.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::value_parser;
use sumac_auditor::setup::{Circuits, Preset};
use sumac_protocol::{
    keys::Protocol, service::Mode, signature::PublicKey, trace::cosigner::Cosigner,
};
use sumac_prover_daemon::{
    Broker, DEFAULT_NAME, FarmOptions, Options, Plain, ServiceOptions, Tenant, Tls, check_names,
    folder::Folder,
};

use super::{
    Backend, KeySource, Layered, Logging, Program, Switch, Transport, certificate,
    connection::DEFAULT_DIR, extension::CompanionSettings, founding,
};

#[derive(Default, clap::Args)]
pub struct Settings<C: CompanionSettings> {
    /// Where to listen. Port 0 picks a free one [default: 127.0.0.1:7370]
    #[arg(long, env = "SUMAC_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Speak HTTPS, with the first service's own certificate, which is made if it is missing
    #[arg(long, env = "SUMAC_HTTPS", switch())]
    https: Option<bool>,
    /// A name or an IP address that the service's own certificate must cover, besides this host's name and loopback
    #[arg(long, env = "SUMAC_TLS_NAME", value_name = "HOST", value_delimiter = ',', value_parser = certificate::host)]
    tls_name: Vec<String>,
    /// Speak HTTPS, with this PEM chain of certificates instead of the service's own certificate
    #[arg(long, env = "SUMAC_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, env = "SUMAC_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    transport: Transport,
    /// Listen on any address without TLS, because a container's published ports limit who can connect. The container image sets this
    #[arg(long, env = "SUMAC_CONTAINED", switch())]
    contained: Option<bool>,
    /// Answer 429 when more connections than this are open [default: 4096]
    #[arg(long, env = "SUMAC_MAX_CONNECTIONS", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_connections: Option<u32>,
    /// Answer 408 if a call's headers, or its body, take longer than this to arrive [default: 20]
    #[arg(long, env = "SUMAC_CLIENT_TIMEOUT_SECONDS", value_name = "N", value_parser = value_parser!(u64).range(1..=3600))]
    client_timeout_seconds: Option<u64>,
    #[command(flatten)]
    backend: Backend,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    service: ServiceTable<C>,
    #[command(flatten)]
    farm: FarmSettings,
    /// Give a job to another worker once its worker has been silent for this long [default: 15]
    #[arg(long, env = "SUMAC_LEASE_SECONDS", value_name = "N", value_parser = value_parser!(u64).range(1..=600))]
    lease_seconds: Option<u64>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "A farm")]
pub struct FarmSettings {
    /// The NATS server through which proofs go to `sumac worker`s, such as nats://HOST:4222
    #[arg(long, env = "SUMAC_NATS", value_name = "URL")]
    nats: Option<String>,
    /// A file with the NATS server's token
    #[arg(long, env = "SUMAC_NATS_TOKEN_FILE", value_name = "FILE")]
    nats_token_file: Option<PathBuf>,
    /// Allow the NATS server's token, and no other secret, to be sent without TLS. --plain-http allows it too
    #[arg(long, env = "SUMAC_NATS_PLAIN", switch())]
    nats_plain: Option<bool>,
    /// A file with the workers' bearer token. A daemon makes the file if it is missing, by default among its first service's secrets
    #[arg(long, env = "SUMAC_WORKER_TOKEN_FILE", value_name = "FILE")]
    pub worker_token_file: Option<PathBuf>,
}

impl FarmSettings {
    pub fn broker(&self, transport: &Transport) -> Option<Broker> {
        let mut broker = Broker::new(self.nats.clone()?);
        broker.token_file.clone_from(&self.nats_token_file);
        broker.ca_file.clone_from(&transport.ca_file);
        broker.plain = self.nats_plain == Some(true) || transport.allows_plain_http();
        Some(broker)
    }
}

/// What a `[[service]]` table may say besides its name. Elsewhere it holds for every service.
#[derive(Clone, Default, clap::Args)]
struct ServiceTable<C: CompanionSettings> {
    #[command(flatten)]
    common: ServiceSettings,
    #[command(flatten)]
    companion: C,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Each service")]
pub struct ServiceSettings {
    /// The service's folder. With [[service]] tables, each service is in DIR/NAME [default: sumac-data]
    #[arg(long, env = "SUMAC_DIR")]
    dir: Option<PathBuf>,
    /// Keep every write in this folder too, so that a restore reaches the last receipt
    #[arg(long, env = "SUMAC_ARCHIVE", value_name = "DIR")]
    pub archive: Option<PathBuf>,
    /// Prune final requests from the store at this age, such as 90d or 12h. They stay in the archive [default: never]
    #[arg(long, env = "SUMAC_RETENTION", value_name = "AGE", value_parser = age)]
    retention: Option<Duration>,
    /// Create the service if its folder holds none
    #[arg(long, env = "SUMAC_INIT", switch())]
    pub init: Option<bool>,
    /// The service's app [default: the program's first app]
    #[arg(long, env = "SUMAC_APP")]
    pub app: Option<String>,
    /// The service's mode: private, or published for a trace that shows every record [default: private]
    #[arg(long, env = "SUMAC_MODE")]
    pub mode: Option<Mode>,
    /// The service's protocol: 1, or 2 for cheaper proofs and an audit of only the records that were touched [default: 1]
    #[arg(long, env = "SUMAC_PROTOCOL", value_name = "1|2")]
    pub protocol: Option<Protocol>,
    /// The sizes of a new service's circuits [default: small on the CPU, and otherwise production]
    #[arg(long, env = "SUMAC_SIZES")]
    sizes: Option<Preset>,
    /// A new service takes its keys from this folder, which `setup` or `ceremony` made
    #[arg(long, env = "SUMAC_KEYS", value_name = "DIR")]
    pub keys: Option<PathBuf>,
    /// A new service uses development keys, for which anyone can forge proofs
    #[arg(long, env = "SUMAC_DEV_KEYS", switch())]
    dev_keys: Option<bool>,
    /// A new service's admin key [default: a new key, kept in the folder]
    #[arg(long, env = "SUMAC_ADMIN", value_name = "KEY")]
    pub admin: Option<PublicKey>,
    /// How long a request waits for its batch to fill, under protocol 1 [default: 1000]
    #[arg(long, env = "SUMAC_BATCH_DEADLINE_MS", value_name = "MS")]
    batch_deadline_ms: Option<u64>,
    /// Seal an epoch after this long [default: 600, or for a token service a quarter of its contract's timeout]
    #[arg(long, env = "SUMAC_EPOCH_SECONDS", value_name = "SECONDS")]
    pub epoch_seconds: Option<u64>,
    /// Under protocol 2, seal an epoch after this long already if the provers would otherwise run dry [default: 1000]
    #[arg(long, env = "SUMAC_SEAL_INTERVAL_MS", value_name = "MS")]
    seal_interval_ms: Option<u64>,
    /// Seal an epoch once it has this many requests; 0 acts as 1, and does not lift the limit [default: 4000000]
    #[arg(long, env = "SUMAC_EPOCH_REQUESTS", value_name = "N")]
    epoch_requests: Option<u64>,
    /// Under protocol 2, the most record accesses in an epoch. Each takes 2 to 10 KB of memory [default: one for each 40 KB of the memory that the process may use, shared among the services of protocol 2]
    #[arg(long, env = "SUMAC_EPOCH_ACCESSES", value_name = "N", value_parser = accesses)]
    epoch_accesses: Option<u64>,
    /// Answer 429 while this many requests wait for a proof; 0 lifts the limit [default: 64 of the largest batches for each device, or 1024 such batches on a farm, four times that under protocol 2, and at least 1000 requests]
    #[arg(long, env = "SUMAC_MAX_BACKLOG", value_name = "N")]
    max_backlog: Option<u64>,
    /// Run requests, but start no proof until `PUT /v1/proving` resumes proving
    #[arg(long, env = "SUMAC_PAUSE_PROVING", switch())]
    pause_proving: Option<bool>,
    /// Ask this cosigner to sign each checkpoint. A cosigner, or witness, is an outside party which checks that the log only grows. Give its verifier key, a comma, and its URL
    #[arg(id = "witness", long = "witness", env = "SUMAC_WITNESS", value_name = "KEY,URL", value_parser = cosigner)]
    cosigners: Vec<(Cosigner, String)>,
}

fn age(text: &str) -> Result<Duration> {
    let in_unit = |(unit, seconds): (char, u64)| {
        let count: u32 = text.strip_suffix(unit)?.parse().ok()?;
        Some(Duration::from_secs(u64::from(count) * seconds))
    };
    let age = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(in_unit);
    age.context(
        "expected a whole number of seconds, minutes, hours or days, such as 45s, 30m, 12h or 90d",
    )
}

fn accesses(text: &str) -> Result<u64> {
    let count = text.parse()?;
    ensure!(count > 0, "an epoch needs at least one access, and this limit cannot be lifted");
    Ok(count)
}

fn cosigner(text: &str) -> Result<(Cosigner, String)> {
    let at =
        text.find(",http").context("expected a verifier key, a comma, and an http or https URL")?;
    Ok((text[..at].parse()?, text[at + 1..].to_owned()))
}

impl ServiceSettings {
    fn tenant(&self, name: String) -> Tenant {
        let mut options = ServiceOptions::default();
        set(&mut options.batch_deadline, self.batch_deadline_ms.map(Duration::from_millis));
        set(&mut options.epoch_interval, self.epoch_seconds.map(Duration::from_secs));
        set(&mut options.seal_interval, self.seal_interval_ms.map(Duration::from_millis));
        set(&mut options.epoch_requests, self.epoch_requests);
        options.epoch_accesses = self.epoch_accesses;
        set(&mut options.paused, self.pause_proving);
        options.max_backlog =
            self.max_backlog.map(|limit| if limit == 0 { u64::MAX } else { limit });
        options.retention = self.retention;
        options.cosigners.clone_from(&self.cosigners);
        Tenant { name, folder: Folder::new(self.dir()), options }
    }

    /// Where a new service's keys come from. They have the `sizes` given, unless the settings name others.
    pub fn key_source(&self, sizes: Preset) -> Result<KeySource> {
        let (keys, dev_keys) = (self.keys.clone(), self.dev_keys == Some(true));
        ensure!(keys.is_none() || !dev_keys, "a service takes either keys or dev_keys, not both");
        let circuits = Circuits { sizes: Some(self.sizes.unwrap_or(sizes)), ..self.circuits() };
        Ok(KeySource { circuits, keys, dev_keys })
    }

    /// Fails if the settings contradict the service in `folder`, or ask for a new one that cannot be
    /// made. It writes nothing.
    pub fn check(&self, folder: &Folder, sizes: Preset, program: &Program) -> Result<()> {
        if folder.exists() {
            return founding::require_unchanged(&self.circuits(), &folder.genesis()?.keys, folder);
        }
        if self.init == Some(true) {
            folder.require_free()?;
            let plan = self.key_source(sizes).and_then(|source| source.plan(&program.registry));
            plan.and_then(|plan| program.require_no_chain(plan.app.name()))
                .with_context(|| service_in(folder))?;
        }
        Ok(())
    }

    /// A warning for each setting that is given, and that a service of `protocol` has no use for. It is
    /// no error, because services of both protocols may share their settings.
    pub fn unused(&self, protocol: Protocol) -> impl Iterator<Item = String> {
        let settings = [
            ("batch_deadline_ms", self.batch_deadline_ms, Protocol::SetHash),
            ("seal_interval_ms", self.seal_interval_ms, Protocol::EpochSum),
            ("epoch_accesses", self.epoch_accesses, Protocol::EpochSum),
        ];
        settings.into_iter().filter_map(move |(key, value, user)| {
            let warning =
                || format!("the setting {key} means nothing to a service of protocol {protocol}");
            (value.is_some() && user != protocol).then(warning)
        })
    }

    fn circuits(&self) -> Circuits {
        let Self { mode, protocol, .. } = *self;
        Circuits { app: self.app.clone(), mode, protocol, ..Circuits::default() }
    }

    fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(|| DEFAULT_DIR.into())
    }
}

/// Names a service in an error, because a daemon may have several.
fn service_in(folder: &Folder) -> String {
    format!("the service in {}", folder.path().display())
}

fn set<T>(option: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *option = value;
    }
}

/// All that the settings ask for. Nothing has been opened yet.
pub struct Plan {
    pub backend: Backend,
    pub logging: Logging,
    pub tls_names: Vec<String>,
    /// Whether the daemon speaks HTTPS with its first service's own certificate.
    pub uses_own_certificate: bool,
    /// The daemon's options, whose devices are still to be chosen.
    pub options: Options,
    pub tenants: Vec<Tenant>,
    /// The settings of each tenant, in the same order.
    pub services: Vec<ServiceSettings>,
}

impl<C: CompanionSettings> Layered<Settings<C>> {
    pub fn plan(&self) -> Result<Plan> {
        let mut file = self.file()?;
        let tables = file.take_tables("service")?;
        let settings = self.over(&file)?;

        let mut named = Vec::new();
        for mut table in tables {
            let (name, mut service) = (table.take_name()?, settings.service.clone());
            service.common.dir = Some(service.common.dir().join(&name));
            service.common.archive = service.common.archive.map(|archive| archive.join(&name));
            table.apply(&mut service).with_context(|| format!("the service {name:?}"))?;
            named.push((service.common.tenant(name), service));
        }
        if named.is_empty() {
            let service = settings.service.clone();
            named.push((service.common.tenant(DEFAULT_NAME.to_owned()), service));
        }
        let (mut tenants, services): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        for (Tenant { folder, .. }, service) in tenants.iter().zip(&services) {
            service.common.circuits().require_compatible().with_context(|| service_in(folder))?;
        }
        check_names(&tenants).map_err(|reason| anyhow!(reason))?;
        let mut folders = Vec::new();
        for Tenant { folder, .. } in &tenants {
            let path = std::path::absolute(folder.path())?;
            ensure!(!folders.contains(&path), "two services have the folder {}", path.display());
            folders.push(path);
        }
        for (tenant, service) in tenants.iter_mut().zip(&services) {
            tenant.options.companion = Some(service.companion.companion(&settings.transport)?);
        }
        let options = settings.options(&tenants[0].folder)?;
        let uses_own_certificate = settings.https == Some(true) && settings.tls_cert.is_none();
        let services = services.into_iter().map(|service| service.common).collect();
        let Settings { backend, logging, tls_name: tls_names, .. } = settings;
        Ok(Plan { backend, logging, tls_names, uses_own_certificate, options, tenants, services })
    }
}

impl<C: CompanionSettings> Settings<C> {
    /// `first` is the folder of the first service.
    fn options(&self, first: &Folder) -> Result<Options> {
        let mut options = Options::default();
        set(&mut options.listen, self.listen);
        set(&mut options.max_connections, self.max_connections.map(|limit| limit as usize));
        set(&mut options.client_timeout, self.client_timeout_seconds.map(Duration::from_secs));
        options.tls = match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(certificate), Some(key)) => Some(Tls { certificate, key }),
            (None, None) => (self.https == Some(true)).then(|| first.tls()),
            _ => bail!("tls_cert and tls_key go together"),
        };
        if self.transport.allows_plain_http() {
            options.plain = Plain::Anywhere;
        } else if self.contained == Some(true) {
            options.plain = Plain::Contained;
        }
        options.farm = self.farm.broker(&self.transport).map(|broker| {
            let mut farm = FarmOptions::new(broker);
            farm.token_file.clone_from(&self.farm.worker_token_file);
            set(&mut farm.lease, self.lease_seconds.map(Duration::from_secs));
            farm
        });
        Ok(options)
    }
}
