//! `serve`.

use std::{
    env,
    io::{self, IsTerminal},
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sumac_auditor::say;
use sumac_circuits::app::Registry;
use sumac_groth16::{Choice, Selection, select};
use sumac_protocol::witness::Witness;
use sumac_prover_daemon::{Daemon, Exit, Options};
use tracing::Level;

use super::connection::Directory;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    /// Every usable GPU, or the CPU if there is none
    Auto,
    /// Every usable GPU
    Cuda,
    /// The CPU
    Cpu,
    /// The ICICLE library at --icicle-path
    Icicle,
}

#[derive(clap::Args)]
pub struct Backend {
    /// What to prove on
    #[arg(long, env = "SUMAC_BACKEND", default_value = "auto")]
    backend: Kind,
    /// The folder of an ICICLE installation
    #[arg(
        long,
        env = "SUMAC_ICICLE_PATH",
        value_name = "DIR",
        required_if_eq("backend", "icicle")
    )]
    icicle_path: Option<PathBuf>,
}

impl Backend {
    pub fn select(&self) -> Result<Selection> {
        ensure!(
            self.icicle_path.is_none() || self.backend == Kind::Icicle,
            "--icicle-path needs --backend icicle"
        );
        Ok(select(&match self.backend {
            Kind::Auto => Choice::Auto,
            Kind::Cuda => Choice::Cuda,
            Kind::Cpu => Choice::Cpu,
            Kind::Icicle => Choice::Icicle(self.icicle_path.clone().unwrap_or_default()),
        })?)
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    directory: Directory,
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "SUMAC_LISTEN", default_value_t = Options::default().listen, value_name = "ADDRESS")]
    listen: SocketAddr,
    #[command(flatten)]
    backend: Backend,
    /// How long a request waits for its batch to fill
    #[arg(long, default_value_t = Options::default().batch_deadline.as_millis() as u64, value_name = "MS")]
    batch_deadline_ms: u64,
    /// Seal an epoch after this long
    #[arg(long, default_value_t = Options::default().epoch_interval.as_secs(), value_name = "SECONDS")]
    epoch_seconds: u64,
    /// Seal an epoch once it has this many requests
    #[arg(long, default_value_t = Options::default().epoch_requests, value_name = "N")]
    epoch_requests: u64,
    /// Answer 429 while this many requests wait for a proof; 0 lifts the limit [default: 64 batches a device]
    #[arg(long, value_name = "N")]
    max_backlog: Option<u64>,
    /// Run requests, but start no proof until `PUT /v1/proving` says so
    #[arg(long)]
    pause_proving: bool,
    /// Gather cosignatures from this witness: its verifier key, a comma, and its URL
    #[arg(long, value_name = "KEY,URL", value_parser = witness)]
    witness: Vec<(Witness, String)>,
    /// How much to log
    #[arg(long, env = "SUMAC_LOG", default_value = "info", value_name = "LEVEL")]
    log: Level,
}

fn witness(text: &str) -> Result<(Witness, String)> {
    let at =
        text.find(",http").context("expected a verifier key, a comma, and an http or https URL")?;
    Ok((text[..at].parse()?, text[at + 1..].to_owned()))
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    log(arguments.log);
    let Selection { devices, reason } = arguments.backend.select()?;
    tracing::info!("{reason}");

    let mut options = Options::default();
    options.listen = arguments.listen;
    options.devices = devices;
    options.batch_deadline = Duration::from_millis(arguments.batch_deadline_ms);
    options.epoch_interval = Duration::from_secs(arguments.epoch_seconds);
    options.epoch_requests = arguments.epoch_requests;
    options.max_backlog =
        arguments.max_backlog.map(|limit| if limit == 0 { u64::MAX } else { limit });
    options.paused = arguments.pause_proving;
    options.witnesses.clone_from(&arguments.witness);

    let daemon = Daemon::start(&arguments.directory.folder(), registry, &options)?;
    say!("Listening on {}", daemon.url());
    if daemon.run()? == Exit::DeviceLost {
        tracing::warn!("a GPU faulted, and CUDA gives it back only to a new process: restarting");
        thread::sleep(Duration::from_secs(1));
        let error = Command::new(env::current_exe()?).args(env::args_os().skip(1)).exec();
        return Err(error).context("cannot restart");
    }
    Ok(())
}

/// Sends the daemon's log to standard error.
pub fn log(level: Level) {
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    // A program that embeds the command may have a subscriber of its own.
    _ = subscriber.with_ansi(io::stderr().is_terminal()).with_writer(io::stderr).try_init();
}
