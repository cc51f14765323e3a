//! The HTTP client that every command, the daemon and the SDK use.

mod proxy;
mod roots;
mod url;

use std::time::Duration;

use ureq::{
    Agent, SendBody,
    http::Request,
    middleware::MiddlewareNext,
    tls::{RootCerts, TlsConfig},
};

use proxy::Proxying;
pub use roots::Roots;
pub use url::{base, is_loopback, plain_http, require_confidential};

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
