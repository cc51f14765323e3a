//! `certificate`, and the names that a service's own certificate is made for.

use anyhow::{Result, anyhow, ensure};
use sumac_host::{say, text::read_text};
use sumac_prover_daemon::{Tls, check_host};

use super::Directory;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    directory: Directory,
    /// A name or an IP address by which clients reach the daemon, besides this host's name and loopback
    #[arg(long, env = "SUMAC_TLS_NAME", value_name = "HOST", value_delimiter = ',', value_parser = host)]
    tls_name: Vec<String>,
    /// Make a new key and certificate. Clients that pin the old certificate will need the new one
    #[arg(long)]
    replace: bool,
}

pub fn run(Arguments { directory, tls_name, replace }: &Arguments) -> Result<()> {
    let folder = directory.folder();
    folder.genesis()?;
    let tls = if *replace {
        folder.make_certificate(tls_name)?
    } else {
        folder.certificate_or_new(tls_name)?
    };
    require_names(&tls, tls_name)?;
    say!("{}", read_text(&tls.certificate)?.trim_end());
    Ok(())
}

/// Reads a name for a certificate.
pub fn host(text: &str) -> Result<String> {
    check_host(text).map_err(|why| anyhow!(why))?;
    Ok(text.to_owned())
}

/// Fails unless a service's own certificate is valid for each of `names`.
pub fn require_names(tls: &Tls, names: &[String]) -> Result<()> {
    for name in names {
        ensure!(
            tls.covers(name)?,
            "{} is not valid for {name}: run `sumac certificate --replace --tls-name {}`, and give \
             clients the new one",
            tls.certificate.display(),
            names.join(",")
        );
    }
    Ok(())
}
