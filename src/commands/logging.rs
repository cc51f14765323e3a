//! The log, on standard error.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::Result;
use sumac_host::output::explain;
use tracing::{Level, level_filters::LevelFilter, metadata::ParseLevelError};
use tracing_subscriber::{
    Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Plain lines of text
    Text,
    /// One JSON object on each line
    Json,
}

#[derive(Clone, Default, clap::Args)]
pub struct Logging {
    /// How much to log: error, warn, info, debug or trace [default: info]
    #[arg(long, env = "SUMAC_LOG", value_name = "LEVEL")]
    log: Option<Level>,
    /// How to write the log [default: text]
    #[arg(long, env = "SUMAC_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
}

/// The log of a command that prints its own progress, and so logs only warnings by default.
#[derive(clap::Args)]
pub struct Verbosity {
    /// How much to log: error, warn, info, debug or trace
    #[arg(long, env = "SUMAC_LOG", value_name = "LEVEL", default_value = "warn", value_parser = level)]
    log: Level,
}

/// An empty variable counts as unset.
fn level(text: &str) -> Result<Level, ParseLevelError> {
    if text.is_empty() { Ok(Level::WARN) } else { text.parse() }
}

impl Verbosity {
    pub fn start(&self) {
        Logging { log: Some(self.log), log_format: None }.start();
    }
}

impl Logging {
    pub fn is_json(&self) -> bool {
        self.log_format == Some(Format::Json)
    }

    /// Runs a command with the log on, after a warning for each of the `stray` variables. If the log
    /// is JSON, so is the command's error.
    pub fn run(&self, stray: &[String], command: impl FnOnce() -> Result<()>) -> Result<ExitCode> {
        self.start();
        for name in stray {
            tracing::warn!("the variable {name} means nothing to Sumac");
        }
        match command() {
            Err(error) if self.is_json() => {
                tracing::error!("{}", explain(&error));
                Ok(ExitCode::FAILURE)
            }
            result => result.map(|()| ExitCode::SUCCESS),
        }
    }

    fn start(&self) {
        let level = self.log.unwrap_or(Level::INFO);
        // Below a warning, a library may log what it sends, tokens and all. The broker's client
        // would repeat what Sumac says of the broker once.
        let targets = Targets::new()
            .with_default(level.min(Level::WARN))
            .with_target("async_nats", LevelFilter::OFF)
            .with_target("sumac", level);
        let lines = fmt::layer().with_target(false).with_writer(io::stderr);
        let lines = match self.is_json() {
            true => lines.json().flatten_event(true).with_span_list(false).boxed(),
            false => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        };
        // A program that embeds the command may have a subscriber of its own.
        _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
    }
}
