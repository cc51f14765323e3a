//! The HTTP client that every command, the daemon and the SDK use.

mod proxy;
mod roots;

use std::{env, io, net::IpAddr, time::Duration};

use clap::builder::{BoolishValueParser, TypedValueParser};
use ureq::{
    Agent, SendBody,
    http::{Request, Uri, uri::Scheme},
    middleware::MiddlewareNext,
    tls::{RootCerts, TlsConfig},
};

use proxy::Proxying;
pub use roots::Roots;

/// The most connections that a client keeps for later calls. It opens only as many as it has had
/// calls at once, so each of its threads finds one.
const MAX_IDLE_CONNECTIONS: usize = 1024;

/// A client that trusts the [usual roots](Roots::usual), or nobody if those cannot be read.
pub fn agent() -> Agent {
    agent_trusting(&Roots::usual().unwrap_or_default())
}

/// A client that trusts `roots` alone. It honours `HTTPS_PROXY` and `NO_PROXY`, and follows no
/// redirect. A status such as 404 is an answer to it, and not an error.
pub fn agent_trusting(roots: &Roots) -> Agent {
    let roots = RootCerts::new_with_certs(roots.certificates());
    let config = || {
        Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots.clone()).build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_idle_connections(MAX_IDLE_CONNECTIONS)
            .max_idle_connections_per_host(MAX_IDLE_CONNECTIONS)
            .timeout_connect(Some(Duration::from_secs(10)))
            // A call may wait 300 seconds for a proof.
            .timeout_recv_response(Some(Duration::from_secs(330)))
            .timeout_per_read(Some(Duration::from_secs(330)))
    };
    // This second agent makes no call. It gives its settings to a call that has none of its own.
    let (defaults, proxying) = (Agent::from(config().build()), Proxying::from_variables());
    let route = move |call: Request<SendBody<'_>>, next: MiddlewareNext<'_>| match proxying
        .proxy_for(call.uri())?
    {
        None => next.handle(call),
        proxy => next.handle(defaults.configure_request(call).proxy(proxy).build()),
    };
    config().middleware(route).build().into()
}

/// Why a call got no answer, with the remedy if the cause is a common mistake about TLS.
pub fn explain(error: &ureq::Error) -> String {
    let text = error.to_string();
    // rustls's error comes wrapped in an I/O error, which shows only its text.
    let remedy = if text.contains("UnknownIssuer") {
        " (to trust a service's own certificate, name its tls.pem in --ca-file or SUMAC_CA_FILE)"
    } else if text.contains("InvalidContentType") {
        " (this address does not speak TLS: try http://)"
    } else if text.contains("http parse fail") {
        " (this address may speak TLS: try https://)"
    } else {
        ""
    };
    text + remedy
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
