//! `init`: providing proving keys, and founding a service around them.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use sumac_apps::token::Token;
use sumac_auditor::{
    progress::circuit_bars,
    setup::{Circuits, Preset, find_app},
};
use sumac_framework::app::{App, Registry};
use sumac_host::say;
use sumac_keys::{Secrets, SetupProgress, Sizes};
use sumac_protocol::{
    keys::{KeySet, Role},
    service::Mode,
    signature::{PublicKey, SecretKey},
    trace::Genesis,
};
use sumac_prover_daemon::folder::Folder;

use super::{certificate, connection::Directory, settings::ServiceSettings};

/// Where a service's proving keys come from.
#[derive(Clone, clap::Args)]
pub struct KeySource {
    #[command(flatten)]
    circuits: Circuits,
    /// Take the keys, and so the app, the mode and the sizes, from a folder that `setup` or `ceremony` made
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dev_keys", "Circuits"])]
    keys: Option<PathBuf>,
    /// Use development keys, which are cached, and for which anyone can forge proofs
    #[arg(long)]
    dev_keys: bool,
}

impl KeySource {
    /// What a daemon's settings ask for, with `sizes` unless they say otherwise.
    pub fn for_first_start(settings: &ServiceSettings, sizes: Preset) -> Result<Self> {
        let (keys, dev_keys) = (settings.keys.clone(), settings.dev_keys == Some(true));
        ensure!(keys.is_none() || !dev_keys, "a service takes either keys or dev_keys, not both");
        let (app, sizes) = (settings.app.clone(), Some(settings.sizes.unwrap_or(sizes)));
        Ok(Self {
            circuits: Circuits { app, mode: settings.mode, sizes, ..Circuits::default() },
            keys,
            dev_keys,
        })
    }

    /// The same, for this app and no other.
    pub fn for_app(mut self, app: &str) -> Result<Self> {
        let named = self.circuits.app.get_or_insert_with(|| app.to_owned());
        ensure!(named == app, "this command is for the app {app}");
        Ok(self)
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
            let KeySet { app, mode, .. } = sumac_keys::read_set(from)?;
            ensure!(
                self.circuits.mode.is_none_or(|named| named == mode),
                "{} has keys for a {mode} service",
                from.display()
            );
            let app = find_app(registry, &app)?;
            let named = self.circuits.app.as_deref().unwrap_or(app.name());
            ensure!(
                named == app.name(),
                "{} has keys for {}, not {named}",
                from.display(),
                app.name()
            );
            return Ok(sumac_keys::adopt(app, from, folder, progress)?);
        }
        let (app, sizes) = self.circuits.resolve(registry)?;
        let secrets = if self.dev_keys { development_secrets() } else { Secrets::Random };
        Ok(sumac_keys::generate(app, &sizes, &secrets, folder, progress)?)
    }

    /// The same, with the app, the mode and the sizes of `keys` wherever it names none.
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

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    source: KeySource,
    /// The admin's public key [default: a new key, kept in the folder]
    #[arg(long, value_name = "KEY")]
    admin: Option<PublicKey>,
    /// A name or an IP address for its certificate, besides this host's name and loopback
    #[arg(long, env = "SUMAC_TLS_NAME", value_name = "HOST", value_delimiter = ',', value_parser = certificate::host)]
    tls_name: Vec<String>,
}

pub fn init(arguments: &Init, registry: &Registry) -> Result<()> {
    let folder = arguments.directory.folder();
    refuse_token(arguments.source.circuits.app.as_deref().unwrap_or_default())?;
    let _exclusive = folder.claim()?;
    let keys = arguments.source.provide(registry, &folder.keys())?;
    let tls = folder.make_certificate(&arguments.tls_name)?;
    let genesis = create(&folder, keys, arguments.admin)?;
    say!(
        "Created the {} service {} in {}",
        genesis.charter.app,
        genesis.service,
        folder.path().display()
    );
    say!("{}", arguments.source.caveat());
    if genesis.charter.mode == Mode::Published {
        say!("Its state is published: whoever can read its trace can read every record.");
    }
    say!(
        "Its tokens are in {}, and its pins in {}.",
        folder.secret_path("").display(),
        folder.pins().display()
    );
    say!("Under `sumac serve --https`, clients on other hosts need {}.", tls.certificate.display());
    Ok(())
}

/// Founds a service, with a seed and, unless one is named, an admin key for the command line.
pub fn create(folder: &Folder, keys: KeySet, admin: Option<PublicKey>) -> Result<Genesis> {
    refuse_token(&keys.app)?;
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

fn refuse_token(app: &str) -> Result<()> {
    ensure!(app != Token::NAME, "a token service needs a chain: use `sumac bridge init`");
    Ok(())
}

/// Logs each key's start and end, and every few seconds how far it has come.
pub fn logged_progress() -> impl Fn(Role, u8, u64, u64) + Sync {
    let logged = Mutex::new(BTreeMap::<(Role, u8), (u64, Instant)>::new());
    move |role, size, done, total| {
        let mut logged = logged.lock().expect("nothing panics while it is held");
        let percent = 100 * done / total.max(1);
        let due = |&(said, at): &(u64, Instant)| {
            said != percent && (percent == 100 || at.elapsed() >= Duration::from_secs(3))
        };
        if logged.get(&(role, size)).is_none_or(due) {
            tracing::info!("the {role} key of size 2^{size}: {percent}%");
            logged.insert((role, size), (percent, Instant::now()));
        }
    }
}

/// Development keys, in the user's cache.
pub fn development_secrets() -> Secrets {
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Secrets::Development(cache.or_else(home).unwrap_or_else(env::temp_dir).join("sumac/keys"))
}
