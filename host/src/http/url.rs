//! What a URL says about where a call goes, and whether a bearer token may go with it.

use std::{env, io, net::IpAddr};

use clap::builder::{BoolishValueParser, TypedValueParser};
use ureq::http::{Uri, uri::Scheme};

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

/// Fails if a call to `url` would carry a bearer token unencrypted to another host, unless
/// `plain_http` allows that. The error names the host alone, since a URL may hold a secret.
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
