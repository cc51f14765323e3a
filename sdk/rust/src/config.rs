//! Which service to call, and how.

use std::{path::PathBuf, time::Duration};

use sumac_framework::app::{Invalid, Registry};
use sumac_host::{
    http::{self, Roots},
    state::StateFolder,
};
use sumac_protocol::{encoding::Element, keys::Pins, upgrade::Takeover};

use crate::{Api, Client, ClientError, Result};

/// The settings of a client. They include the bearer token, so they cannot be printed.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The service's URL, such as `https://sumac.example` or `https://sumac.example/services/eur`.
    pub url: String,
    /// The bearer token.
    pub token: Option<String>,
    /// The service's id. Without it, the service that answers first is pinned.
    pub service: Option<Element>,
    /// Trust the certificates in this PEM file alone. Without it, a client trusts the public
    /// authorities, the system's, and those in `SUMAC_CA_FILE`.
    pub ca_file: Option<PathBuf>,
    /// The timeout of each call, including retries. The default is 30 seconds.
    pub timeout: Duration,
    /// Whether to sign again when the operator says that a nonce is gone, without a receipt as evidence.
    pub trust_operator: bool,
    /// The takeovers to accept: new operators of a published service whom the old one did not name.
    pub takeovers: Vec<Takeover>,
    /// The state folder, in place of `SUMAC_STATE_DIR` or `~/.local/state/sumac`.
    pub state_dir: Option<PathBuf>,
    /// The keys under which `final` is verified. The default is the keys that were first seen.
    pub pins: Option<Pins>,
    /// Send the token over plain HTTP to another host. The default is `SUMAC_PLAIN_HTTP`, or false.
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
        let token = self.token.as_ref().map(|token| token.trim().to_owned());
        let mut api =
            Api::new(&self.url, token).with_timeout(self.timeout).with_plain_http(self.plain_http);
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
        match self.pinned() {
            Some(pinned) if pinned != client.service => {
                Err(ClientError::OtherService(client.service))
            }
            _ => Ok(client),
        }
    }

    fn pinned(&self) -> Option<Element> {
        self.service.or(self.pins.as_ref().map(|pins| pins.service))
    }
}
