//! The HTTP client that every command uses.

use std::{
    env, io,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::builder::{BoolishValueParser, TypedValueParser};
use ureq::{
    Agent,
    http::{Uri, uri::Scheme},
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

/// A service's base URL, as given but for any slash at its end.
pub fn base(url: &str) -> &str {
    url.trim_end_matches('/')
}

/// Whether `SUMAC_PLAIN_HTTP` allows secrets to cross a network unencrypted.
pub fn plain_http() -> bool {
    let parse = |value| BoolishValueParser::new().parse(&clap::Command::new(""), None, value).ok();
    env::var_os("SUMAC_PLAIN_HTTP").and_then(parse) == Some(true)
}

/// Whether a URL's host is `localhost` or a loopback address. No name is looked up, because the
/// answer could be another by the time of the call.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Fails if a call to `url` would carry a token unencrypted to another host, unless `plain_http`
/// allows that. The error names the host alone, since a URL may hold a secret.
pub fn require_confidential(url: &str, plain_http: bool) -> io::Result<()> {
    // No call can be made to what is not a URL, and the attempt says so.
    let Ok(uri) = url.parse::<Uri>() else { return Ok(()) };
    let host = uri.host().unwrap_or_default();
    if plain_http || uri.scheme() == Some(&Scheme::HTTPS) || is_loopback(host) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "no token is sent to {host} over plain HTTP: use https://, or on a network that you trust \
         set --plain-http (SUMAC_PLAIN_HTTP=true, or `plain_http`)"
    )))
}
