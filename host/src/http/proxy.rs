//! Which calls go through the proxy in `HTTPS_PROXY`.
//!
//! Only HTTPS does, in a tunnel, so a proxy never sees a token. A call to this host never does.
//! `NO_PROXY` is read as curl reads it, which ureq's own matching does not do.

use std::{env, net::IpAddr};

use ipnet::IpNet;
use ureq::{
    Proxy, ProxyProtocol,
    http::{Uri, uri::Scheme},
};

use super::url::is_loopback;

/// The values of `HTTPS_PROXY` and `NO_PROXY`. It does not print, since the first may hold a password.
pub(super) struct Proxying {
    proxy: Option<String>,
    exceptions: String,
}

impl Proxying {
    pub fn from_variables() -> Self {
        let read = |names: [&str; 2]| {
            names.into_iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
        };
        let exceptions = read(["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Self { proxy: read(["https_proxy", "HTTPS_PROXY"]), exceptions }
    }

    /// The proxy for a call to `url`, if it has one. One that cannot be used is an error, because a
    /// direct call would go round the network's rules.
    pub fn proxy_for(&self, url: &Uri) -> Result<Option<Proxy>, ureq::Error> {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
        let host = &host.to_ascii_lowercase();
        let is_excepted = self.exceptions.split([',', ' ']).any(|entry| covers(entry, host));
        let is_direct = url.scheme() != Some(&Scheme::HTTPS) || is_this_host(host) || is_excepted;
        let Some(proxy) = self.proxy.as_deref().filter(|_| !is_direct) else { return Ok(None) };
        let proxy = Proxy::new(proxy)?;
        match proxy.protocol() {
            ProxyProtocol::Http | ProxyProtocol::Https => Ok(Some(proxy)),
            _ => Err(ureq::Error::InvalidProxyUrl),
        }
    }
}

/// Whether a resolver takes `host` for this one, which to a proxy would mean the proxy's own.
fn is_this_host(host: &str) -> bool {
    let is_short_loopback =
        host.starts_with("127.") && host.split('.').all(|part| part.parse::<u32>().is_ok());
    let is_unspecified = host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified());
    is_loopback(host) || is_short_loopback || is_unspecified || host.ends_with(".localhost")
}

/// Whether an entry of `NO_PROXY` covers `host`: `*`, an address, a network, or a domain and all under it.
fn covers(entry: &str, host: &str) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        return entry.trim_matches(['[', ']']).parse() == Ok(address)
            || entry.parse::<IpNet>().is_ok_and(|network| network.contains(&address));
    }
    let domain = entry.trim_start_matches('*').trim_matches('.').to_ascii_lowercase();
    host == domain || host.ends_with(&format!(".{domain}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_to_another_host_that_is_not_excepted_has_a_proxy() {
        let cases = [
            ("https://a.example", "", true),
            ("http://a.example", "", false),
            ("https://127.8.8.8:7370", "", false),
            ("https://127.1", "", false),
            ("https://127.example", "", true),
            ("https://[::1]", "", false),
            ("https://0.0.0.0:7370", "", false),
            ("https://LocalHost.", "", false),
            ("https://a.localhost", "", false),
            ("https://a.example", "*", false),
            ("https://a.example", "b.example, A.Example", false),
            ("https://x.a.example", "a.example", false),
            ("https://a.example", ".a.example", false),
            ("https://x.a.example", "*.a.example", false),
            ("https://xa.example", "a.example,", true),
            ("https://192.0.2.7", "192.0.2.0/24", false),
            ("https://192.0.2.7", "192.0.2.8,2.7,198.51.100.0/24", true),
            ("https://[2001:db8::1]", "2001:db8:0::1", false),
        ];
        for (url, exceptions, has_proxy) in cases {
            let proxy = Some("proxy.example:3128".to_owned());
            let proxying = Proxying { proxy, exceptions: exceptions.to_owned() };
            let proxy = proxying.proxy_for(&url.parse().unwrap()).unwrap();
            assert_eq!(proxy.is_some(), has_proxy, "{url} with {exceptions:?}");
        }
    }
}
