//! `upgrade`.

use anyhow::{Result, ensure};
use sumac_ethereum::Anchor;
use sumac_framework::app::Registry;
use sumac_host::say;

use super::{connection::Directory, setup::KeySource};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    source: KeySource,
    /// Make new proving keys here, in place of --keys or --dev-keys
    #[arg(long, conflicts_with_all = ["keys", "dev_keys"])]
    new_keys: bool,
    /// Replace the key that signs receipts and checkpoints, and delete the old one
    #[arg(long)]
    rotate_operator_key: bool,
}

pub fn run(
    Arguments { directory, source, new_keys, rotate_operator_key }: &Arguments,
    registry: &Registry,
) -> Result<()> {
    let replaces_keys = *new_keys || source.is_named();
    ensure!(
        replaces_keys || *rotate_operator_key,
        "say what changes: --keys, --new-keys, --dev-keys or --rotate-operator-key"
    );
    ensure!(
        !replaces_keys || Anchor::of(&directory.folder().genesis()?.charter).is_err(),
        "the service's contract takes no other proving keys than those that it was deployed with"
    );
    let upgrade = sumac_prover_daemon::upgrade(
        &directory.folder(),
        registry,
        *rotate_operator_key,
        |_, keys, folder| {
            replaces_keys.then(|| source.replacing(keys)?.provide(registry, folder)).transpose()
        },
    )?;
    if upgrade.keys.is_some() {
        let folder = directory.folder().keys_since(upgrade.position);
        say!(
            "The service now proves with {}. Auditors, and clients that wait for `final`, stop here until they pin these keys.",
            folder.display()
        );
        say!("{}", source.caveat());
    }
    if let Some(new) = upgrade.operator {
        say!(
            "The service now signs with the key {}. Its witnesses need the new `log_key` from `sumac status`.",
            new.key.0
        );
    }
    Ok(())
}
