//! The arguments that say which service to call, and with which secrets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sumac_auditor::{Takeovers, read_json};
use sumac_circuits::app::Registry;
use sumac_protocol::{encoding::Element, signature::SecretKey};
use sumac_prover_daemon::{folder::Folder, secret::Secret};

use crate::{
    client::{Api, Client},
    wallet::Wallet,
};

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
    /// The bearer token [default: the one in the service's folder]
    #[arg(long, env = "SUMAC_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Stop unless the service has this id
    #[arg(long, env = "SUMAC_SERVICE", value_name = "ID")]
    pub service: Option<Element>,
    /// The service and the keys under which `final` is verified [default: the keys first seen]
    #[arg(long, env = "SUMAC_PINS", value_name = "FILE")]
    pins: Option<PathBuf>,
    #[command(flatten)]
    takeovers: Takeovers,
    #[command(flatten)]
    pub directory: Directory,
}

impl Connection {
    /// Calls that need no token.
    pub fn public(&self) -> Result<Api> {
        let api = Api::new(&self.url, None);
        if self.service.is_some() {
            self.require_service(api.health()?.service)?;
        }
        Ok(api)
    }

    pub fn require_service(&self, found: Element) -> Result<()> {
        ensure!(self.service.is_none_or(|id| id == found), "this is another service: {found}");
        Ok(())
    }

    /// Calls with the token that the service's folder has under `name`, or the one given.
    pub fn with_token(&self, name: &str) -> Result<Api> {
        self.public()?;
        let token = self.secret(self.token_file.as_deref(), name, "--token-file")?;
        Ok(Api::new(&self.url, Some(token.expose_as_token())))
    }

    pub fn client(&self, registry: &Registry) -> Result<Client> {
        let mut client = Client::connect_accepting(
            self.with_token("app.token")?,
            registry,
            &self.takeovers.accept_takeover,
        )?;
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
