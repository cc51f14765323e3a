//! The HTTP client that every command uses.

use std::time::Duration;

use ureq::Agent;

/// A client that connects to the address it is given and no other: no proxy, and no redirect.
/// A status such as 404 is an answer to it, and not an error.
pub fn agent() -> Agent {
    Agent::config_builder()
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
