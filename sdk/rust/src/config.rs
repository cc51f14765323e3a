//! Which service to call, and how.

use std::{path::PathBuf, time::Duration};

use sumac_framework::app::{Invalid, Registry};
use sumac_host::{
    http::{self, Roots},
    state::StateFolder,
};
use sumac_protocol::{encoding::Element, keys::Pins, trace::upgrade::Takeover};

use crate::{Api, Client, ClientError, Result};

/// The settings of a client. This type has no `Debug`, because it holds the bearer token.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The service's URL, such as `https://sumac.example` or `https://sumac.example/services/eur`.
    pub url: String,
    /// The bearer token that gives access to the service's API.
    pub token: Option<String>,
    /// The id that the service must have. Without an id, the service that answers first is pinned.
    pub service: Option<Element>,
    /// A PEM file with the only certificates to trust. Without one, a client trusts the public
    /// authorities, the system's certificates, and those in `SUMAC_CA_FILE`.
    pub ca_file: Option<PathBuf>,
    /// The timeout of each call, including retries. The default is 30 seconds.
    pub timeout: Duration,
    /// Whether to sign again when the operator says that a nonce is gone, without a receipt as evidence.
    pub trust_operator: bool,
    /// The takeovers to accept: new operators of a published service whom the old one did not name.
    pub takeovers: Vec<Takeover>,
    /// The state folder, in place of `SUMAC_STATE_DIR` or `~/.local/state/sumac`.
    pub state_dir: Option<PathBuf>,
    /// The proving keys to accept when verifying `final`. The default is the keys that were first seen.
    pub pins: Option<Pins>,
    /// Whether the token may go to another host over plain HTTP. `SUMAC_PLAIN_HTTP` sets the default.
    pub plain_http: bool,
}

impl Config {
    /// Returns the default settings for the service at `url`.
    pub fn new(url: impl Into<String>, token: impl Into<Option<String>>) -> Self {
        let (url, token, timeout) = (url.into(), token.into(), Duration::from_secs(30));
        Self {
            url,
            token,
            service: None,
            ca_file: None,
            timeout,
            trust_operator: false,
            takeovers: Vec::new(),
            state_dir: None,
            pins: None,
            plain_http: http::plain_http(),
        }
    }

    /// Pins the service id, so that the client rejects any other service.
    #[must_use]
    pub fn pin(self, service: Element) -> Self {
        Self { service: Some(service), ..self }
    }

    /// Builds an [`Api`] with these settings. If a service is pinned, no other service gets the token.
    pub fn api(&self) -> Result<Api> {
        let bearer = self.token.as_ref().map(|token| token.trim().to_owned());
        let mut api =
            Api::new(&self.url, bearer).with_timeout(self.timeout).with_plain_http(self.plain_http);
        api.require_confidential(&self.url)?;
        if let Some(path) = &self.ca_file {
            api = api.trusting(path)?;
        } else {
            // The client would trust nobody, and not say why.
            Roots::from_variable().map_err(|error| Invalid(error.to_string()))?;
        }
        if let Some(service) = self.pinned() {
            api = api.only_for(service);
        }
        Ok(api)
    }

    /// Connects to a service of any app in `registry`.
    pub fn connect(&self, registry: &Registry) -> Result<Client> {
        let mut client = Client::connect_accepting(self.api()?, registry, &self.takeovers)?;
        client.trust_operator = self.trust_operator;
        client.pins.clone_from(&self.pins);
        if let Some(path) = &self.state_dir {
            client.state = StateFolder::new(path).service(client.service);
        }
        if self.pinned().is_some_and(|pinned| pinned != client.service) {
            return Err(ClientError::OtherService(client.service));
        }
        Ok(client)
    }

    fn pinned(&self) -> Option<Element> {
        self.service.or(self.pins.as_ref().map(|pins| pins.service))
    }
}
