//! `worker`.

use std::{fs, net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use sumac_framework::app::Registry;
use sumac_prover_daemon::{
    Options, Server,
    provers::farm::{self, WorkerOptions},
};

use super::{
    backend::Backend, config::Layered, logging::Logging, serve::restart_if_lost,
    settings::FarmSettings, transport::Transport,
};

#[derive(Default, clap::Args)]
pub struct Settings {
    /// The daemon's address [default: http://127.0.0.1:7370]
    #[arg(long, env = "SUMAC_URL")]
    url: Option<String>,
    #[command(flatten)]
    transport: Transport,
    /// This worker's name, which no other may have [default: the host's]
    #[arg(long, env = "SUMAC_NAME")]
    name: Option<String>,
    /// Its folder, where it keeps the proving keys that it fetches [default: sumac-worker]
    #[arg(long, env = "SUMAC_DIR")]
    dir: Option<PathBuf>,
    /// Answer /livez and /readyz here
    #[arg(long, env = "SUMAC_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    backend: Backend,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    farm: FarmSettings,
}

pub fn run(arguments: &Layered<Settings>, registry: &Registry) -> Result<ExitCode> {
    let settings = arguments.load()?;
    settings.logging.run(|| work(&settings, registry))
}

fn work(settings: &Settings, registry: &Registry) -> Result<()> {
    let broker = settings
        .farm
        .broker(&settings.transport)
        .context("a worker needs --nats, the daemon's broker")?;
    let token_file = settings.farm.worker_token_file.clone();
    let token_file =
        token_file.context("a worker needs --worker-token-file, a copy of the daemon's")?;
    let host = || fs::read_to_string("/proc/sys/kernel/hostname").context("pass --name");
    let name = settings.name.clone().map_or_else(host, Ok)?;
    let url = settings.url.as_deref().unwrap_or(super::connection::DEFAULT_URL);

    let mut options = WorkerOptions::new(name.trim_end(), url, token_file, broker);
    options.ca_file.clone_from(&settings.transport.ca_file);
    options.plain_http = settings.transport.allows_plain_http();
    options.keys = settings.dir.clone().unwrap_or_else(|| "sumac-worker".into()).join("keys");
    let selection = settings.backend.select()?;
    tracing::info!("{}", selection.reason);
    options.devices = selection.devices;

    let listen = |address| {
        let mut options = Options::default();
        (options.listen, options.max_connections) = (address, 16);
        Server::listen(&options)
    };
    let probes = settings.listen.map(listen).transpose()?;
    let exit = farm::work(&options, registry, probes.as_ref())?;
    drop(probes);
    restart_if_lost(exit)
}
