//! The arguments that say which service to call, and with which secrets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sumac_auditor::Takeovers;
use sumac_framework::app::Registry;
use sumac_host::{
    http::{self, Roots},
    json::read_json,
    secret::Secret,
};
use sumac_protocol::{encoding::Element, keys::Pins, signature::SecretKey};
use sumac_prover_daemon::folder::Folder;
use sumac_sdk::{Api, Client, Wallet};

use super::Transport;

pub const DEFAULT_DIR: &str = "sumac-data";
pub const DEFAULT_URL: &str = "http://127.0.0.1:7370";

#[derive(clap::Args)]
pub struct Directory {
    /// The service's folder
    #[arg(long, env = "SUMAC_DIR", default_value = DEFAULT_DIR)]
    dir: PathBuf,
}

impl Directory {
    pub fn folder(&self) -> Folder {
        Folder::new(&self.dir)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The service's address
    #[arg(long, env = "SUMAC_URL", default_value = DEFAULT_URL)]
    url: String,
    /// A file with the bearer token [default: the token in the service's folder, which is sent to no other service]
    #[arg(long, env = "SUMAC_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Stop unless the service has this id
    #[arg(long, env = "SUMAC_SERVICE", value_name = "ID")]
    pub service: Option<Element>,
    /// A pin file, which names the service and the keys under which `final` is verified [default: the keys first seen]
    #[arg(long, env = "SUMAC_PINS", value_name = "FILE")]
    pins: Option<PathBuf>,
    #[command(flatten)]
    transport: Transport,
    #[command(flatten)]
    takeovers: Takeovers,
    #[command(flatten)]
    pub directory: Directory,
}

impl Connection {
    /// Connects for calls that need no bearer token.
    pub fn public(&self) -> Result<Api> {
        let api = self.api()?;
        if self.service.is_some() {
            self.require_service(api.service()?)?;
        }
        Ok(api)
    }

    pub fn require_service(&self, found: Element) -> Result<()> {
        ensure!(self.service.is_none_or(|id| id == found), "this is another service: {found}");
        Ok(())
    }

    /// Connects with the bearer token in `--token-file`, or else the folder's secret `name`.
    pub fn with_bearer(&self, name: &str) -> Result<Api> {
        let plain_http = self.transport.allows_plain_http();
        http::require_confidential(&self.url, plain_http)?;
        let bearer = self.secret(self.token_file.as_deref(), name, "--token-file")?;
        let pinned = self.pins.as_deref().map(read_json::<Pins>).transpose()?;
        let (pinned, owner) = (pinned.map(|pins| pins.service), self.bearer_owner()?);

        let api = self.api()?;
        if self.service.or(pinned).or(owner).is_some() {
            let found = api.service()?;
            self.require_service(found)?;
            let is_pinned = pinned.is_none_or(|service| service == found);
            ensure!(is_pinned, "this is another service than the pinned one: {found}");
            ensure!(
                owner.is_none_or(|service| service == found),
                "this is another service than the one in {}, so it does not get that folder's token: \
                 pass --dir or --token-file for the service {found}",
                self.directory.dir.display()
            );
        }
        Ok(api.with_token(bearer.expose_as_token()).with_plain_http(plain_http))
    }

    /// The service that the folder names, if the token comes from the folder.
    fn bearer_owner(&self) -> Result<Option<Element>> {
        let folder = self.directory.folder();
        if self.token_file.is_some() {
            Ok(None)
        } else if folder.exists() {
            Ok(Some(folder.genesis()?.service))
        } else if folder.pins().exists() {
            Ok(Some(read_json::<Pins>(&folder.pins())?.service))
        } else if self.service.is_some() || self.pins.is_some() {
            Ok(None)
        } else {
            bail!(
                "{} does not say which service its token is for: copy that service's pins.json there, \
                 or pass --service ID or --token-file",
                folder.path().display()
            )
        }
    }

    /// Calls without a token, which trust `--ca-file` alone, or else the usual roots and the folder's
    /// certificate.
    fn api(&self) -> Result<Api> {
        let api = Api::new(&self.url, None);
        if let Some(path) = &self.transport.ca_file {
            return Ok(api.trusting(path)?);
        }
        let is_https = self.url.to_ascii_lowercase().starts_with("https:");
        let certificate = self.directory.folder().trusted_certificate().filter(|_| is_https);
        let Some(certificate) = certificate else { return Ok(api) };
        let own =
            Roots::in_file(&certificate).with_context(|| certificate.display().to_string())?;
        Ok(api.with_roots(&Roots::usual()?.and(own)))
    }

    pub fn client(&self, registry: &Registry) -> Result<Client> {
        let (api, takeovers) = (self.with_bearer("app.token")?, &self.takeovers.accept_takeover);
        let mut client = Client::connect_accepting(api, registry, takeovers)?;
        self.require_service(client.service)?;
        client.pins = self.pins.as_deref().map(read_json).transpose()?;
        let is_pinned = client.pins.as_ref().is_none_or(|pins| pins.service == client.service);
        ensure!(is_pinned, "this is another service than the pinned one: {}", client.service);
        Ok(client)
    }

    /// The seed in `given`, or else the one that `init` made.
    pub fn wallet(&self, given: Option<&Path>) -> Result<Wallet> {
        self.secret(given, "wallet.seed", "--seed").map(Wallet)
    }

    /// The key in `given`, or else the admin's key that `init` made.
    pub fn admin_key(&self, given: Option<&Path>, flag: &str) -> Result<SecretKey> {
        Ok(SecretKey::from_seed(self.secret(given, "admin.key", flag)?.expose()))
    }

    fn secret(&self, given: Option<&Path>, name: &str, flag: &str) -> Result<Secret> {
        let in_folder = || {
            self.directory.folder().secret(name).with_context(|| format!("pass {flag} or --dir"))
        };
        given.map_or_else(in_folder, read_secret)
    }
}

pub fn read_secret(path: &Path) -> Result<Secret> {
    Secret::read(path).with_context(|| path.display().to_string())
}

pub fn read_key(path: &Path) -> Result<SecretKey> {
    Ok(SecretKey::from_seed(read_secret(path)?.expose()))
}
