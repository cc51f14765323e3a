//! The HTTP client that every command uses.

use std::{
    env, io,
    path::{Path, PathBuf},
    time::Duration,
};

use ureq::{
    Agent,
    tls::{PemItem, RootCerts, TlsConfig, parse_pem},
};

/// The file that `SUMAC_CA_FILE` names. Its certificates are trusted instead of the public ones.
pub fn ca_file() -> Option<PathBuf> {
    env::var_os("SUMAC_CA_FILE").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The certificates that a client trusts, or why [`ca_file`] holds none.
pub fn roots() -> io::Result<RootCerts> {
    let Some(path) = ca_file() else { return Ok(RootCerts::WebPki) };
    let unfit = |why| io::Error::other(format!("SUMAC_CA_FILE={}: {why}", path.display()));
    roots_in(&path).map_err(unfit)
}

/// The certificates in a PEM file.
pub fn roots_in(path: &Path) -> io::Result<RootCerts> {
    let pem = sumac_wire::text::read(path, 16)?;
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    match &parse_pem(pem.as_bytes()).filter_map(certificate).collect::<Vec<_>>()[..] {
        [] => Err(io::Error::other("it holds no certificate in PEM")),
        certificates => Ok(RootCerts::new_with_certs(certificates)),
    }
}

/// A client that connects to the address it is given and no other: no proxy, and no redirect.
/// A status such as 404 is an answer to it, and not an error.
///
/// If there are no [`roots`], it trusts nobody.
pub fn agent() -> Agent {
    agent_trusting(roots().unwrap_or_else(|_| RootCerts::new_with_certs(&[])))
}

/// The same, with these roots.
pub fn agent_trusting(roots: RootCerts) -> Agent {
    Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(roots).build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(10)))
        // A call may wait 300 seconds for a proof.
        .timeout_recv_response(Some(Duration::from_secs(330)))
        .timeout_per_read(Some(Duration::from_secs(330)))
        .build()
        .into()
}

/// A service's base URL, from any URL of its API.
pub fn base(url: &str) -> &str {
    url.split_once("/v1/")
        .map_or(url, |(base, _)| base)
        .trim_end_matches('/')
        .trim_end_matches("/v1")
}
