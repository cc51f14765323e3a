//! Providing proving keys, and founding a service around them.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use sumac_auditor::{
    progress::circuit_bars,
    setup::{Circuits, find_app},
};
use sumac_framework::app::Registry;
use sumac_keys::{Secrets, SetupProgress, Sizes};
use sumac_protocol::{
    keys::KeySet,
    signature::{PublicKey, SecretKey},
    trace::Genesis,
};
use sumac_prover_daemon::folder::Folder;

/// Where a service's proving keys come from.
#[derive(Clone, clap::Args)]
pub struct KeySource {
    #[command(flatten)]
    pub circuits: Circuits,
    /// Take the keys, and so the app, the mode and the sizes, from a folder that `setup` or `ceremony` made
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dev_keys", "Circuits"])]
    pub keys: Option<PathBuf>,
    /// Use development keys, which are cached, and for which anyone can forge proofs
    #[arg(long)]
    pub dev_keys: bool,
}

impl KeySource {
    /// Puts the keys in `folder`, with a bar for each.
    pub fn provide(&self, registry: &Registry, folder: &Path) -> Result<KeySet> {
        self.provide_with(registry, folder, &circuit_bars())
    }

    pub fn provide_with(
        &self,
        registry: &Registry,
        folder: &Path,
        progress: &SetupProgress<'_>,
    ) -> Result<KeySet> {
        if let Some(from) = &self.keys {
            let KeySet { app, mode, .. } = sumac_keys::read_set(from)?;
            let (shown, wanted) = (from.display(), self.circuits.mode.unwrap_or(mode));
            ensure!(wanted == mode, "{shown} has keys for a {mode} service");
            let app = find_app(registry, &app)?;
            let wanted = self.circuits.app.as_deref().unwrap_or(app.name());
            ensure!(wanted == app.name(), "{shown} has keys for {}, not {wanted}", app.name());
            return Ok(sumac_keys::adopt(app, from, folder, progress)?);
        }
        let (app, sizes) = self.circuits.resolve(registry)?;
        let secrets = if self.dev_keys { development_secrets() } else { Secrets::Random };
        Ok(sumac_keys::generate(app, &sizes, &secrets, folder, progress)?)
    }

    /// This source, with the app, the mode and the sizes of `keys` wherever the flags name none.
    pub fn replacing(&self, keys: &KeySet) -> Result<Self> {
        ensure!(
            !self.dev_keys || keys.circuits.iter().any(|key| key.is_development()),
            "the service has real keys, and after development keys its trace could never be trusted again"
        );
        let (mut source, present) = (self.clone(), Sizes::of(keys));
        source.circuits.app.get_or_insert_with(|| keys.app.clone());
        let mode = *source.circuits.mode.get_or_insert(keys.mode);
        ensure!(mode == keys.mode, "the service is {}, and its mode never changes", keys.mode);
        if source.circuits.sizes.is_none() {
            source.circuits.request_sizes.get_or_insert(present.request);
            source.circuits.audit_size.get_or_insert(present.audit);
            source.circuits.combine_size.get_or_insert(present.combine);
        }
        Ok(source)
    }

    /// Whether the keys are named, and not to be made here in secret.
    pub fn is_named(&self) -> bool {
        self.keys.is_some() || self.dev_keys
    }

    /// What the keys are worth to an auditor.
    pub fn caveat(&self) -> &'static str {
        match (&self.keys, self.dev_keys) {
            (Some(_), _) => "Its proofs convince whoever trusts the makers of its keys.",
            (None, true) => "It has development keys: anyone can forge its proofs.",
            (None, false) => {
                "You made its keys, so its proofs convince only those who trust you. For an auditor, \
                 use keys from `sumac setup` or `sumac ceremony`."
            }
        }
    }
}

/// Founds a service, with a seed and, unless one is named, an admin key for the command line.
pub fn create(folder: &Folder, keys: KeySet, admin: Option<PublicKey>) -> Result<Genesis> {
    let admin = match admin {
        Some(admin) => admin,
        None => SecretKey::from_seed(folder.secret_or_new("admin.key")?.expose()).public(),
    };
    folder.secret_or_new("wallet.seed")?;
    let genesis = folder.create(keys, admin, None, Vec::new())?;
    own_keys(folder);
    Ok(genesis)
}

/// Records that this user is the service's operator, whom its pins convince. A service runs without
/// that record too: `verify` then asks for `sumac pin`.
pub fn own_keys(folder: &Folder) {
    let record = || -> Result<()> {
        // Development keys convince nobody.
        if !folder.genesis()?.keys.circuits.iter().all(|key| key.is_development()) {
            let pins: sumac_protocol::keys::Pins = sumac_host::json::read_json(&folder.pins())?;
            sumac_verdict::pinned::choose(pins.service, &pins.keys)?;
        }
        Ok(())
    };
    _ = record().inspect_err(|error| tracing::debug!("the pins are not recorded: {error:#}"));
}

/// Development keys, in the user's cache.
pub fn development_secrets() -> Secrets {
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Secrets::Development(cache.or_else(home).unwrap_or_else(env::temp_dir).join("sumac/keys"))
}
