//! A daemon's settings, and what they come to for each of its services.

use std::{
    net::SocketAddr,
    path::{self, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{builder::BoolishValueParser, value_parser};
use sumac_auditor::setup::Preset;
use sumac_ethereum::Anchor;
use sumac_protocol::{cosigner::Cosigner, service::Mode, signature::PublicKey};
use sumac_prover_daemon::{
    Broker, DEFAULT_NAME, FarmOptions, Options, Plain, ServiceOptions, Tenant, Tls, check_names,
    companion::Companion, folder::Folder,
};

use super::{
    backend::Backend, certificate, config::Layered, connection::DEFAULT_DIR, logging::Logging,
    transport::Transport,
};
use crate::apps::token::settler::{NoNode, SettlerOptions};

#[derive(Default, clap::Args)]
pub struct Settings {
    /// Where to listen. Port 0 picks a free one [default: 127.0.0.1:7370]
    #[arg(long, env = "SUMAC_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Speak HTTPS, with the first service's own certificate, which is made if it is missing
    #[arg(long, env = "SUMAC_HTTPS", switch(), value_parser = BoolishValueParser::new())]
    https: Option<bool>,
    /// A name or an IP address that this certificate needs, besides this host's name and loopback
    #[arg(long, env = "SUMAC_TLS_NAME", value_name = "HOST", value_delimiter = ',', value_parser = certificate::host)]
    pub tls_name: Vec<String>,
    /// Speak HTTPS, with this chain of certificates in PEM instead
    #[arg(long, env = "SUMAC_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, env = "SUMAC_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    transport: Transport,
    /// Listen on any address without TLS, because a container's published ports limit who reaches it. The image sets this
    #[arg(long, env = "SUMAC_CONTAINED", switch(), value_parser = BoolishValueParser::new())]
    contained: Option<bool>,
    /// Answer 429 past this many connections [default: 4096]
    #[arg(long, env = "SUMAC_MAX_CONNECTIONS", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_connections: Option<u32>,
    /// Answer 408 if a call's headers, or its body, take longer [default: 20]
    #[arg(long, env = "SUMAC_CLIENT_TIMEOUT_SECONDS", value_name = "N", value_parser = value_parser!(u64).range(1..=3600))]
    client_timeout_seconds: Option<u64>,
    #[command(flatten)]
    pub backend: Backend,
    #[command(flatten)]
    pub logging: Logging,
    #[command(flatten)]
    service: ServiceSettings,
    #[command(flatten)]
    farm: FarmSettings,
    /// A job whose worker has been silent for this long goes to another [default: 15]
    #[arg(long, env = "SUMAC_LEASE_SECONDS", value_name = "N", value_parser = value_parser!(u64).range(1..=600))]
    lease_seconds: Option<u64>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "A farm")]
pub struct FarmSettings {
    /// The NATS server through which proofs go to `sumac worker`s, such as nats://HOST:4222
    #[arg(long, env = "SUMAC_NATS", value_name = "URL")]
    nats: Option<String>,
    /// A file with that server's token
    #[arg(long, env = "SUMAC_NATS_TOKEN_FILE", value_name = "FILE")]
    nats_token_file: Option<PathBuf>,
    /// Send that token without TLS, as --plain-http would, but no other secret
    #[arg(long, env = "SUMAC_NATS_PLAIN", switch(), value_parser = BoolishValueParser::new())]
    nats_plain: Option<bool>,
    /// The workers' token. A daemon makes it if it is missing, by default among its first service's secrets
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

/// A setting that is on or off: `--x`, `--x=false`, `SUMAC_X=true`.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        self.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL")
    }
}

/// What a `[[service]]` table may say besides its name. Elsewhere it holds for every service.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Each service")]
pub struct ServiceSettings {
    /// The service's folder. With [[service]] tables, each has DIR/NAME [default: sumac-data]
    #[arg(long, env = "SUMAC_DIR")]
    dir: Option<PathBuf>,
    /// Keep every write in this folder too, so that a restore reaches the last receipt
    #[arg(long, env = "SUMAC_ARCHIVE", value_name = "DIR")]
    pub archive: Option<PathBuf>,
    /// Keep final requests only in the archive once they are this old, such as 90d or 12h [default: never]
    #[arg(long, env = "SUMAC_RETENTION", value_name = "AGE", value_parser = age)]
    retention: Option<Duration>,
    /// Create the service if its folder holds none
    #[arg(long, env = "SUMAC_INIT", switch(), value_parser = BoolishValueParser::new())]
    pub init: Option<bool>,
    /// Its app [default: the program's first]
    #[arg(long, env = "SUMAC_APP")]
    pub app: Option<String>,
    /// Its mode: private, or published for a trace that shows every record [default: private]
    #[arg(long, env = "SUMAC_MODE")]
    pub mode: Option<Mode>,
    /// A new service's circuits [default: small on the CPU, and otherwise production]
    #[arg(long, env = "SUMAC_SIZES")]
    pub sizes: Option<Preset>,
    /// A new service takes its keys from this folder, which `setup` or `ceremony` made
    #[arg(long, env = "SUMAC_KEYS", value_name = "DIR")]
    pub keys: Option<PathBuf>,
    /// A new service uses development keys, for which anyone can forge proofs
    #[arg(long, env = "SUMAC_DEV_KEYS", switch(), value_parser = BoolishValueParser::new())]
    pub dev_keys: Option<bool>,
    /// A new service's admin key [default: a new key, kept in the folder]
    #[arg(long, env = "SUMAC_ADMIN", value_name = "KEY")]
    pub admin: Option<PublicKey>,
    /// How long a request waits for its batch to fill [default: 1000]
    #[arg(long, env = "SUMAC_BATCH_DEADLINE_MS", value_name = "MS")]
    batch_deadline_ms: Option<u64>,
    /// Seal an epoch after this long [default: 600, or a quarter of a token's timeout]
    #[arg(long, env = "SUMAC_EPOCH_SECONDS", value_name = "SECONDS")]
    epoch_seconds: Option<u64>,
    /// Seal an epoch once it has this many requests [default: 4000000]
    #[arg(long, env = "SUMAC_EPOCH_REQUESTS", value_name = "N")]
    epoch_requests: Option<u64>,
    /// Answer 429 while this many requests wait for a proof; 0 lifts the limit [default: 64 of the largest batches a device, or 1024 on a farm, and at least 1000]
    #[arg(long, env = "SUMAC_MAX_BACKLOG", value_name = "N")]
    max_backlog: Option<u64>,
    /// Run requests, but start no proof until `PUT /v1/proving` says so
    #[arg(long, env = "SUMAC_PAUSE_PROVING", switch(), value_parser = BoolishValueParser::new())]
    pause_proving: Option<bool>,
    /// Gather cosignatures from this witness: its verifier key, a comma, and its URL
    #[arg(long, env = "SUMAC_WITNESS", value_name = "KEY,URL", value_parser = witness)]
    witness: Vec<(Cosigner, String)>,
    /// A token service's Ethereum node, which it asks for deposits and gives its epochs
    #[arg(long, env = "SUMAC_ETHEREUM_RPC", hide_env_values = true, value_name = "URL")]
    ethereum_rpc: Option<String>,
    /// The most that it pays for a unit of gas [default: 100]
    #[arg(long, env = "SUMAC_MAX_FEE_GWEI", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_fee_gwei: Option<u64>,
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

fn witness(text: &str) -> Result<(Cosigner, String)> {
    let at =
        text.find(",http").context("expected a verifier key, a comma, and an http or https URL")?;
    Ok((text[..at].parse()?, text[at + 1..].to_owned()))
}

impl ServiceSettings {
    fn tenant(&self, name: String) -> Tenant {
        let mut options = ServiceOptions::default();
        set(&mut options.batch_deadline, self.batch_deadline_ms.map(Duration::from_millis));
        set(&mut options.epoch_interval, self.epoch_seconds.map(Duration::from_secs));
        set(&mut options.epoch_requests, self.epoch_requests);
        set(&mut options.paused, self.pause_proving);
        options.max_backlog =
            self.max_backlog.map(|limit| if limit == 0 { u64::MAX } else { limit });
        options.retention = self.retention;
        options.cosigners.clone_from(&self.witness);
        Tenant { name, folder: Folder::new(self.dir()), options }
    }

    /// The settler, which does nothing unless the service has a bridge.
    fn settler(&self, transport: &Transport) -> Result<Arc<dyn Companion>> {
        let Some(url) = &self.ethereum_rpc else { return Ok(Arc::new(NoNode)) };
        let mut settler = SettlerOptions::new(url);
        set(&mut settler.max_fee, self.max_fee_gwei.map(|gwei| u128::from(gwei) * 1_000_000_000));
        settler.node = settler.node.with_plain_http(transport.allows_plain_http());
        settler.node.require_confidential()?;
        Ok(Arc::new(settler))
    }

    /// Sets the defaults that depend on the service, once it exists.
    pub fn complete(&self, tenant: &mut Tenant) -> Result<()> {
        // On a chain each epoch costs an audit of every account.
        if let (None, Ok(anchor)) =
            (self.epoch_seconds, Anchor::of(&tenant.folder.genesis()?.charter))
        {
            tenant.options.epoch_interval = Duration::from_secs(anchor.timeout_seconds) / 4;
        }
        Ok(())
    }

    fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(|| DEFAULT_DIR.into())
    }
}

fn set<T>(option: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *option = value;
    }
}

/// All that the settings ask for. Nothing has been opened yet.
pub struct Plan {
    pub settings: Settings,
    /// Its devices are still to be chosen.
    pub options: Options,
    pub tenants: Vec<Tenant>,
    /// One for each tenant.
    pub services: Vec<ServiceSettings>,
}

impl Plan {
    pub fn load(arguments: &Layered<Settings>) -> Result<Self> {
        let mut file = arguments.file()?;
        let tables = file.take_tables("service")?;
        let settings = arguments.over(&file)?;

        let mut named = Vec::new();
        for mut table in tables {
            let Some(toml::Value::String(name)) = table.table.remove("name") else {
                bail!("each [[service]] needs a name, as text");
            };
            let mut service = settings.service.clone();
            service.dir = Some(service.dir().join(&name));
            service.archive = service.archive.map(|archive| archive.join(&name));
            table.apply(&mut service).with_context(|| format!("the service {name:?}"))?;
            named.push((service.tenant(name), service));
        }
        if named.is_empty() {
            named
                .push((settings.service.tenant(DEFAULT_NAME.to_owned()), settings.service.clone()));
        }
        let (mut tenants, services): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        check_names(&tenants).map_err(|reason| anyhow!(reason))?;
        let mut folders = Vec::new();
        for Tenant { folder, .. } in &tenants {
            let path = path::absolute(folder.path())?;
            ensure!(!folders.contains(&path), "two services have the folder {}", path.display());
            folders.push(path);
        }
        for (tenant, service) in tenants.iter_mut().zip(&services) {
            tenant.options.companion = Some(service.settler(&settings.transport)?);
        }
        Ok(Self { options: settings.options(&tenants[0].folder)?, settings, tenants, services })
    }
}

impl Settings {
    /// Whether the daemon speaks HTTPS with its first service's own certificate.
    pub fn uses_own_certificate(&self) -> bool {
        self.https == Some(true) && self.tls_cert.is_none()
    }

    /// `first` is the folder of the first service.
    fn options(&self, first: &Folder) -> Result<Options> {
        let mut options = Options::default();
        set(&mut options.listen, self.listen);
        set(&mut options.max_connections, self.max_connections.map(|limit| limit as usize));
        set(&mut options.client_timeout, self.client_timeout_seconds.map(Duration::from_secs));
        options.tls = match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(certificate), Some(key)) => Some(Tls { certificate, key }),
            (None, None) => self.uses_own_certificate().then(|| first.tls()),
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
