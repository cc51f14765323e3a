//! `ready`: a container's health check.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use sumac_host::{http, say};
use sumac_prover_daemon::Options;
use sumac_wire::Problem;
use ureq::{Agent, tls::TlsConfig};

use super::{Layered, Switch};

#[derive(clap::Args)]
pub struct Arguments {
    /// Ask only whether the process is alive. It is alive while it still makes or loads its keys
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    settings: Layered<Listener>,
}

#[derive(Default, clap::Args)]
struct Listener {
    /// The address on which the daemon or the worker listens [default: 127.0.0.1:7370]
    #[arg(long, env = "SUMAC_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// The URL at which clients reach it. This overrides `listen` only when given as a flag, because a
    /// worker's `url` setting names its daemon
    #[arg(long, env = "SUMAC_URL")]
    url: Option<String>,
    /// Ask over HTTPS
    #[arg(long, env = "SUMAC_HTTPS", switch())]
    https: Option<bool>,
    /// The daemon's certificate. Naming one also means asking over HTTPS
    #[arg(long, env = "SUMAC_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
}

impl Listener {
    /// The URL under which the probes are.
    fn root(&self, prefers_url: bool) -> String {
        if let Some(url) = self.url.as_deref().filter(|_| prefers_url || self.listen.is_none()) {
            let url = http::base(url);
            let of_service = url.rsplit_once("/services/").filter(|(_, name)| !name.contains('/'));
            return of_service.map_or(url, |(daemon, _)| daemon).to_owned();
        }
        let mut address = self.listen.unwrap_or(Options::default().listen);
        match address.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let is_secure = self.https == Some(true) || self.tls_cert.is_some();
        format!("{}://{address}", if is_secure { "https" } else { "http" })
    }
}

pub fn run(Arguments { live, settings }: &Arguments) -> Result<()> {
    // The file is a daemon's or a worker's, which have checked the rest of it.
    let mut file = settings.file()?;
    file.table.retain(|key, _| ["listen", "url", "https", "tls_cert"].contains(&key));
    let root = settings.over(&file)?.root(settings.has_flag("url"));
    let url = format!("{root}/{}", if *live { "livez" } else { "readyz" });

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
