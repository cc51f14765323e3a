//! Providing proving keys, and founding a service around them.

use std::{
    fs,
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

/// The flags that have no use beside `--keys`. The app, the mode and the protocol are compared instead.
const SETTLED_BY_KEYS: [&str; 5] =
    ["dev_keys", "sizes", "request_sizes", "audit_size", "combine_size"];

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

/// Rewords the help of a [`KeySource`]'s flags for a command that gives keys to an existing service.
pub fn for_existing_service(flag: clap::Arg) -> clap::Arg {
    let id = flag.get_id().to_string();
    if Circuits::PERMANENT.contains(&&*id) {
        flag.help(format!("Fail unless the service has this {id}, which never changes"))
    } else if id == "sizes" {
        flag.help("The circuits' sizes [default: the service's]")
    } else {
        flag
    }
}

/// The keys that a [`KeySource`] asks for, which are not yet made or copied.
pub struct KeyPlan {
    pub app: &'static dyn AnyApp,
    origin: Origin,
}

enum Origin {
    Folder(PathBuf),
    Setup(Sizes, Secrets),
}

impl KeyPlan {
    /// Puts the keys in `folder`, with a bar for each.
    pub fn provide(&self, folder: &Path) -> Result<KeySet> {
        self.provide_with(folder, &circuit_bars())
    }

    pub fn provide_with(&self, folder: &Path, progress: &SetupProgress<'_>) -> Result<KeySet> {
        Ok(match &self.origin {
            Origin::Folder(from) => sumac_keys::adopt(self.app, from, folder, progress)?,
            Origin::Setup(sizes, secrets) => {
                sumac_keys::generate(self.app, sizes, secrets, folder, progress)?
            }
        })
    }
}

impl KeySource {
    /// Works out which keys the settings ask for, or fails if they conflict. It writes nothing.
    pub fn plan(&self, registry: &Registry) -> Result<KeyPlan> {
        let Some(from) = &self.keys else {
            let (app, sizes) = self.circuits.resolve(registry)?;
            let secrets = if self.dev_keys { Secrets::development() } else { Secrets::Random };
            return Ok(KeyPlan { app, origin: Origin::Setup(sizes, secrets) });
        };
        self.circuits.require_compatible()?;
        let keys = sumac_keys::read_set(from)?;
        if let Some(Mismatch { setting, found, wanted }) = Mismatch::of(&self.circuits, &keys) {
            bail!("{} has keys for {found}, but the {setting} has to be {wanted}", from.display());
        }
        Ok(KeyPlan { app: find_app(registry, &keys.app)?, origin: Origin::Folder(from.clone()) })
    }

    /// This source, for the service in `folder` that now has `keys`. It has their app, mode and
    /// protocol, and their sizes wherever the flags name none.
    pub fn replacing(&self, keys: &KeySet, folder: &Folder) -> Result<Self> {
        ensure!(
            !self.dev_keys || keys.circuits.iter().any(|key| key.is_development()),
            "the service has real keys, and after development keys its trace could never be trusted again"
        );
        let (mut source, present) = (self.clone(), Sizes::of(keys));
        require_unchanged(&self.circuits, keys, folder)?;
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

/// An app, a mode or a protocol that the settings name, and that a set of keys is not for.
struct Mismatch {
    setting: &'static str,
    /// The kind of service that the keys are for, such as "a published service".
    found: String,
    wanted: String,
}

impl Mismatch {
    fn of(circuits: &Circuits, keys: &KeySet) -> Option<Self> {
        let (app, mode, protocol) = (&keys.app, keys.mode, keys.protocol());
        let (setting, found, wanted) =
            if let Some(wanted) = circuits.app.as_ref().filter(|&wanted| wanted != app) {
                ("app", format!("a service of the app {app}"), wanted.clone())
            } else if let Some(wanted) = circuits.mode.filter(|&wanted| wanted != mode) {
                ("mode", format!("a {mode} service"), wanted.to_string())
            } else {
                let wanted = circuits.protocol.filter(|&wanted| wanted != protocol)?;
                ("protocol", format!("a service of protocol {protocol}"), wanted.to_string())
            };
        Some(Self { setting, found, wanted })
    }
}

/// Fails if `circuits` names another app, mode or protocol than the `keys` of the service in `folder`.
pub fn require_unchanged(circuits: &Circuits, keys: &KeySet, folder: &Folder) -> Result<()> {
    let Some(Mismatch { setting, found, wanted }) = Mismatch::of(circuits, keys) else {
        return Ok(());
    };
    bail!(
        "{} holds {found}, and its {setting} never changes, but the settings name another {setting}: {wanted}",
        folder.path().display()
    )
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
        if !convinces_nobody(&folder.genesis()?.keys) {
            let pins: sumac_protocol::keys::Pins = sumac_host::json::read_json(&folder.pins())?;
            sumac_verdict::pinned::choose(pins.service, &pins.keys)?;
        }
        Ok(())
    };
    _ = record().inspect_err(|error| tracing::debug!("the pins are not recorded: {error:#}"));
}

/// Records that this user has moved a service to `keys`, and so trusts them. Like [`own_keys`], it
/// only logs a failure.
pub fn own_upgrade(genesis: &Genesis, keys: &KeySet) {
    if !convinces_nobody(keys) {
        _ = sumac_verdict::pinned::choose(genesis.service, &keys.pins())
            .inspect_err(|error| tracing::debug!("the pins are not recorded: {error}"));
    }
}

fn convinces_nobody(keys: &KeySet) -> bool {
    keys.circuits.iter().all(|key| key.is_development())
}
