//! Providing proving keys, and founding a service around them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use sumac_auditor::{
    progress::circuit_bars,
    setup::{Circuits, find_app},
};
use sumac_framework::app::{AnyApp, Registry};
use sumac_keys::{Secrets, SetupProgress, Sizes};
use sumac_protocol::{
    keys::{KeySet, Protocol},
    signature::{PublicKey, SecretKey},
    trace::Genesis,
};
use sumac_prover_daemon::folder::Folder;

/// The flags that have no use beside `--keys`. `--protocol` may come from a variable, and is compared.
const SETTLED_BY_KEYS: [&str; 7] =
    ["dev_keys", "app", "mode", "sizes", "request_sizes", "audit_size", "combine_size"];

/// Where a service's proving keys come from.
#[derive(Clone, clap::Args)]
pub struct KeySource {
    #[command(flatten)]
    pub circuits: Circuits,
    /// Take the keys, and so the app, the mode, the protocol and the sizes, from a folder that `setup` or `ceremony` made
    #[arg(long, value_name = "DIR", conflicts_with_all = SETTLED_BY_KEYS)]
    pub keys: Option<PathBuf>,
    /// Use development keys, which are cached, and for which anyone can forge proofs
    #[arg(long)]
    pub dev_keys: bool,
}

impl KeySource {
    /// Returns the keys' app, or fails if the flags rule the keys out. It writes nothing.
    pub fn check(&self, registry: &Registry) -> Result<&'static dyn AnyApp> {
        let Some(from) = &self.keys else { return Ok(self.circuits.resolve(registry)?.0) };
        self.circuits.require_compatible()?;
        let (keys, shown) = (sumac_keys::read_set(from)?, from.display());
        let (mode, protocol) = (keys.mode, keys.protocol());
        let wanted = self.circuits.mode.unwrap_or(mode);
        ensure!(wanted == mode, "{shown} has keys for a {mode} service");
        let wanted = self.circuits.protocol.unwrap_or(protocol);
        ensure!(wanted == protocol, "{shown} has keys for protocol {protocol}, not {wanted}");
        let app = find_app(registry, &keys.app)?;
        let wanted = self.circuits.app.as_deref().unwrap_or(app.name());
        ensure!(wanted == app.name(), "{shown} has keys for {}, not {wanted}", app.name());
        Ok(app)
    }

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
            return Ok(sumac_keys::adopt(self.check(registry)?, from, folder, progress)?);
        }
        let (app, sizes) = self.circuits.resolve(registry)?;
        let secrets = if self.dev_keys { development_secrets() } else { Secrets::Random };
        Ok(sumac_keys::generate(app, &sizes, &secrets, folder, progress)?)
    }

    /// This source, with the app, the mode and the protocol of `keys`, and with their sizes wherever
    /// the flags name none.
    pub fn replacing(&self, keys: &KeySet) -> Result<Self> {
        ensure!(
            !self.dev_keys || keys.circuits.iter().any(|key| key.is_development()),
            "the service has real keys, and after development keys its trace could never be trusted again"
        );
        let (mut source, present) = (self.clone(), Sizes::of(keys));
        require_unchanged(&self.circuits, keys)?;
        source.circuits.app = Some(keys.app.clone());
        (source.circuits.mode, source.circuits.protocol) =
            (Some(keys.mode), Some(present.protocol));
        if source.circuits.sizes.is_none() {
            source.circuits.request_sizes.get_or_insert(present.request);
            source.circuits.audit_size.get_or_insert(present.audit);
            if present.protocol == Protocol::SetHash {
                source.circuits.combine_size.get_or_insert(present.combine);
            }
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

/// Fails if `circuits` names another app, mode or protocol than the service with these `keys` has.
pub fn require_unchanged(circuits: &Circuits, keys: &KeySet) -> Result<()> {
    let (KeySet { app, mode, .. }, protocol) = (keys, keys.protocol());
    let refuse = |is: String, setting: &str, wanted: String| {
        bail!("the service {is}, and its {setting} never changes: leave out --{setting} {wanted}")
    };
    if let Some(wanted) = circuits.app.clone().filter(|wanted| wanted != app) {
        return refuse(format!("runs the app {app}"), "app", wanted);
    }
    if let Some(wanted) = circuits.mode.filter(|wanted| wanted != mode) {
        return refuse(format!("is {mode}"), "mode", wanted.to_string());
    }
    if let Some(wanted) = circuits.protocol.filter(|&wanted| wanted != protocol) {
        return refuse(format!("runs protocol {protocol}"), "protocol", wanted.to_string());
    }
    Ok(())
}

/// Runs `found` with the sole right to found a service in `folder`. If that fails, a folder that was
/// made for it is removed again.
pub fn in_claimed<T>(folder: &Folder, found: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_new = fs::symlink_metadata(folder.path()).is_err();
    let _exclusive = folder.claim()?;
    found().inspect_err(|_| {
        if is_new && !folder.exists() {
            _ = fs::remove_dir_all(folder.path());
        }
    })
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
