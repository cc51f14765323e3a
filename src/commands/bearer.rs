//! `token`: showing and changing bearer tokens.

use std::path::PathBuf;

use anyhow::{Context, Result};
use sumac_host::say;
use sumac_prover_daemon::{provers::farm::WORKER_TOKEN, tokens};

use super::{Directory, read_secret};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a bearer token
    Show(Which),
    /// Make a new token. A running daemon accepts both the new token and the old one
    Rotate(Which),
    /// Stop accepting the token that was rotated out
    Retire(Which),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// The token that applications use
    App,
    /// The operator's token, which opens every route of a service
    Admin,
    /// The token that a farm's workers use
    Worker,
}

#[derive(clap::Args)]
pub struct Which {
    /// The kind of token
    kind: Kind,
    #[command(flatten)]
    directory: Directory,
    /// The file with the workers' token, if it is not among the service's secrets
    #[arg(long, env = "SUMAC_WORKER_TOKEN_FILE", value_name = "FILE")]
    worker_token_file: Option<PathBuf>,
}

impl Which {
    fn file(&self) -> PathBuf {
        let secret = |name| self.directory.folder().secret_path(name);
        match self.kind {
            Kind::App => secret("app.token"),
            Kind::Admin => secret("admin.token"),
            Kind::Worker => self.worker_token_file.clone().unwrap_or_else(|| secret(WORKER_TOKEN)),
        }
    }
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Show(which) => say!("{}", read_secret(&which.file())?.expose_as_token()),
        Command::Rotate(which) => {
            let file = which.file();
            tokens::rotate(&file)?;
            let file = file.display();
            say!("{file} has a new token. The old one works until `sumac token retire`.");
        }
        Command::Retire(which) => {
            match tokens::retire(&which.file())? {
                true => say!("The old token no longer works."),
                false => say!("There is no old token."),
            }
            let told = which.directory.folder().archive_retired_tokens();
            told.context("the archive has not been told, so a restore could bring the token back")?;
        }
    }
    Ok(())
}
