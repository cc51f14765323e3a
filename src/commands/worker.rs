//! `worker`.

use std::{fs, net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use sumac_framework::app::Registry;
use sumac_prover_daemon::{Options, Server, provers::farm::WorkerOptions};

use super::{Backend, Logging, Program, Transport, serve::restart_if_lost, settings::FarmSettings};

#[derive(Default, clap::Args)]
pub struct Settings {
    /// The daemon's address [default: http://127.0.0.1:7370]
    #[arg(long, env = "SUMAC_URL")]
    url: Option<String>,
    #[command(flatten)]
    transport: Transport,
    /// This worker's name, which no other worker may have [default: the host's name]
    #[arg(long, env = "SUMAC_NAME")]
    name: Option<String>,
    /// The folder in which the worker keeps the proving keys that it fetches [default: sumac-worker]
    #[arg(long, env = "SUMAC_DIR")]
    dir: Option<PathBuf>,
    /// Answer /livez and /readyz at this address
    #[arg(long, env = "SUMAC_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    backend: Backend,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    farm: FarmSettings,
}

pub fn run(settings: &Settings, program: &Program) -> Result<ExitCode> {
    settings.logging.run(&program.stray_variables, || work(settings, &program.registry))
}

fn work(settings: &Settings, registry: &Registry) -> Result<()> {
    let Settings { farm, transport, .. } = settings;
    let broker = farm.broker(transport).context("a worker needs --nats, the daemon's broker")?;
    let missing = "a worker needs --worker-token-file, a copy of the daemon's";
    let token_file = farm.worker_token_file.clone().context(missing)?;
    let host = || fs::read_to_string("/proc/sys/kernel/hostname").context("pass --name");
    let name = settings.name.clone().map_or_else(host, Ok)?;
    let url = settings.url.as_deref().unwrap_or(super::connection::DEFAULT_URL);

    let mut options = WorkerOptions::new(name.trim_end(), url, token_file, broker);
    options.ca_file.clone_from(&transport.ca_file);
    options.plain_http = transport.allows_plain_http();
    options.keys = settings.dir.clone().unwrap_or_else(|| "sumac-worker".into()).join("keys");
    let selection = settings.backend.select()?;
    tracing::info!("{}", selection.reason);
    options.devices = selection.devices;

    let listen =
        |listen| Server::listen(&Options { listen, max_connections: 16, ..Options::default() });
    let probes = settings.listen.map(listen).transpose()?;
    let exit = sumac_prover_daemon::work(&options, registry, probes.as_ref())?;
    drop(probes);
    restart_if_lost(exit)
}
