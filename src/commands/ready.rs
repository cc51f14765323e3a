//! `ready`: a container's health check.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use sumac_auditor::say;
use sumac_prover_daemon::{Options, Problem};
use ureq::{Agent, tls::TlsConfig};

use super::{config::Layered, settings::Switch};

#[derive(clap::Args)]
pub struct Arguments {
    /// Ask only whether it is alive, as it is while it makes or loads its keys
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    settings: Layered<Listener>,
}

#[derive(Default, clap::Args)]
struct Listener {
    /// Where it listens [default: 127.0.0.1:7370]
    #[arg(long, env = "SUMAC_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// It speaks HTTPS
    #[arg(long, env = "SUMAC_HTTPS", switch(), value_parser = BoolishValueParser::new())]
    https: Option<bool>,
    /// Its certificate, which means the same
    #[arg(long, env = "SUMAC_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
}

pub fn run(Arguments { live, settings }: &Arguments) -> Result<()> {
    // The file is a daemon's or a worker's, which have checked the rest of it.
    let mut file = settings.file()?;
    file.table.retain(|key, _| ["listen", "https", "tls_cert"].contains(&key));
    let Listener { listen, https, tls_cert } = settings.over(&file)?;
    let mut address = listen.unwrap_or(Options::default().listen);
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let scheme = if https == Some(true) || tls_cert.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{address}/{}", if *live { "livez" } else { "readyz" });

    // The certificate is for the host's public name, and this call carries no secret.
    let tls = TlsConfig::builder().disable_verification(true).build();
    let config = Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false);
    let agent: Agent = config.timeout_global(Some(Duration::from_secs(5))).build().into();
    let mut response = agent.get(&url).call().with_context(|| format!("cannot reach {url}"))?;
    let body = response.body_mut().read_to_string()?;
    if response.status().is_success() {
        say!("{}", body.trim_end());
        return Ok(());
    }
    match serde_json::from_str::<Problem>(&body) {
        Ok(problem) => bail!(problem),
        Err(_) => bail!("{url} answers {}", response.status()),
    }
}
