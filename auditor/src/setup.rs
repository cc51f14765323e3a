//! `setup`: making proving keys to hand to an operator.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sumac_apps::token::Token;
use sumac_framework::app::{AnyApp, App, Registry};
use sumac_host::{lock::FolderLock, say};
use sumac_keys::{Secrets, Sizes};
use sumac_protocol::{
    keys::{KeySet, Protocol},
    service::Mode,
};

use crate::progress::circuit_bars;

/// A named choice of the circuits' sizes.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Preset {
    /// One request circuit, as small as the app allows: for tests
    Smallest,
    /// 2^14 and 2^16: for a CPU
    Small,
    /// 2^18, 2^20 and 2^22: for a GPU
    Production,
}

/// Which app, in which mode, under which protocol, and at which sizes.
#[derive(Clone, Default, clap::Args)]
pub struct Circuits {
    /// The app [default: ledger, or an outside program's first app]
    #[arg(long, env = "SUMAC_APP")]
    pub app: Option<String>,
    /// `private`, or `published`: the trace then shows every record, and anyone can replicate the service [default: private]
    #[arg(long, env = "SUMAC_MODE")]
    pub mode: Option<Mode>,
    /// 1, or 2: cheaper proofs, and an audit of only the records that were touched, for a private service [default: 1]
    #[arg(long, env = "SUMAC_PROTOCOL", value_name = "1|2")]
    pub protocol: Option<Protocol>,
    /// The circuits' sizes [default: small]
    #[arg(long)]
    pub sizes: Option<Preset>,
    /// The request circuits' sizes instead, as powers of two
    #[arg(long, value_delimiter = ',', value_name = "N,..")]
    pub request_sizes: Option<Vec<u8>>,
    /// The audit circuit's size instead, or under protocol 2 that of the node and leaf circuits
    #[arg(long, value_name = "N")]
    pub audit_size: Option<u8>,
    /// The combine circuit's size instead, under protocol 1
    #[arg(long, value_name = "N")]
    pub combine_size: Option<u8>,
}

impl Circuits {
    /// The ids of the flags whose choice a service keeps for life. They are a daemon's settings too.
    pub const PERMANENT: [&str; 3] = ["app", "mode", "protocol"];

    /// Fails if the settings ask for protocol 2 together with something that needs protocol 1.
    pub fn require_compatible(&self) -> Result<()> {
        if self.protocol == Some(Protocol::EpochSum) {
            ensure!(
                self.app.as_deref() != Some(Token::NAME),
                "protocol 2 conflicts with the token: its state is published, which needs protocol 1"
            );
            ensure!(
                self.mode != Some(Mode::Published),
                "protocol 2 conflicts with the mode published: a published service needs protocol 1"
            );
        }
        Ok(())
    }

    /// Returns the app and the circuit sizes that the flags ask for, if keys can be made for them.
    pub fn resolve(&self, registry: &Registry) -> Result<(&'static dyn AnyApp, Sizes)> {
        self.require_compatible()?;
        let first = registry.apps().first().map_or("", |app| app.name());
        let app = find_app(registry, self.app.as_deref().unwrap_or(first))?;
        let preset = match self.sizes.unwrap_or(Preset::Small) {
            Preset::Smallest => Sizes::smallest(app),
            Preset::Small => Sizes::small(app),
            Preset::Production => Sizes::production(),
        };
        let is_token = app.name() == Token::NAME;
        let mode = self.mode.unwrap_or(if is_token { Mode::Published } else { Mode::default() });
        ensure!(!is_token || mode == Mode::Published, "a token's state is always published");
        let protocol = self.protocol.unwrap_or_default();
        if protocol == Protocol::EpochSum {
            ensure!(
                self.combine_size.is_none(),
                "protocol 2 has no combine circuit: leave out --combine-size"
            );
        }
        let preset = preset.in_mode(mode).under(protocol);
        let sizes = Sizes {
            mode,
            protocol,
            request: self.request_sizes.clone().unwrap_or(preset.request),
            audit: self.audit_size.unwrap_or(preset.audit),
            combine: self.combine_size.unwrap_or(preset.combine),
        };
        sizes.checked(app)?;
        Ok((app, sizes))
    }
}

/// Finds the app with this name. The error lists the apps that the program has.
pub fn find_app(registry: &Registry, name: &str) -> Result<&'static dyn AnyApp> {
    let names: Vec<_> = registry.apps().iter().map(|app| app.name()).collect();
    let missing = || format!("there is no app {name:?}, only {}", names.join(", "));
    registry.find(name).with_context(missing)
}

/// Make proving keys, as an auditor, to hand to an operator
#[derive(clap::Args)]
pub struct Setup {
    /// The folder to write the keys to
    output: PathBuf,
    #[command(flatten)]
    circuits: Circuits,
}

/// Runs `setup`, which makes an app's keys from random secrets and prints their fingerprints.
pub fn setup(Setup { output, circuits }: &Setup, registry: &Registry) -> Result<()> {
    let (app, sizes) = circuits.resolve(registry)?;
    let _exclusive = FolderLock::take(output)?;
    ensure!(!output.join("keys.json").exists(), "{} holds keys already", output.display());
    let keys = sumac_keys::generate(app, &sizes, &Secrets::Random, output, &circuit_bars())?;
    describe_keys(&keys, output);
    Ok(())
}

/// Tells the maker of a folder of keys what is in it, and what to do with it.
pub(crate) fn describe_keys(keys: &KeySet, folder: &Path) {
    for pin in keys.pins() {
        say!("{:>8} 2^{:<2} {}", pin.role, pin.size, pin.fingerprint);
    }
    let folder = folder.display();
    say!(
        "Give the operator {folder}, for `sumac init --keys`. Keep keys.json, for `sumac pin --keys`."
    );
}
