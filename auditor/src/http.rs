//! The HTTP client that every command uses.

use std::{env, io, path::PathBuf, time::Duration};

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
    let unfit = |why: String| io::Error::other(format!("SUMAC_CA_FILE={}: {why}", path.display()));
    let pem = std::fs::read(&path).map_err(|error| unfit(error.to_string()))?;
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    match &parse_pem(&pem).filter_map(certificate).collect::<Vec<_>>()[..] {
        [] => Err(unfit("it holds no certificate in PEM".to_owned())),
        certificates => Ok(RootCerts::new_with_certs(certificates)),
    }
}

/// A client that connects to the address it is given and no other: no proxy, and no redirect.
/// A status such as 404 is an answer to it, and not an error.
///
/// If there are no [`roots`], it trusts nobody.
pub fn agent() -> Agent {
    let roots = roots().unwrap_or_else(|_| RootCerts::new_with_certs(&[]));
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
