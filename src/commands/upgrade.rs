//! `upgrade`.

use anyhow::{Result, ensure};
use sumac_host::say;

use super::{Directory, KeySource, Program, founding};

#[derive(clap::Args)]
#[command(mut_args = founding::for_existing_service)]
pub struct Arguments {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    source: KeySource,
    /// Make new proving keys on this machine, instead of using --keys or --dev-keys
    #[arg(long, conflicts_with_all = ["keys", "dev_keys"])]
    new_keys: bool,
    /// Replace the key that signs receipts and checkpoints, and delete the old one
    #[arg(long)]
    rotate_operator_key: bool,
}

pub fn run(arguments: &Arguments, program: &Program) -> Result<()> {
    let Arguments { directory, source, new_keys, rotate_operator_key: rotates } = arguments;
    let (folder, registry) = (directory.folder(), &program.registry);
    source.circuits.require_compatible()?;
    let replaces_keys = *new_keys || source.is_named();
    ensure!(
        replaces_keys || *rotates,
        "say what changes: --keys, --new-keys, --dev-keys or --rotate-operator-key"
    );
    let genesis = folder.genesis()?;
    founding::require_unchanged(&source.circuits, &genesis.keys, &folder)?;
    ensure!(
        !replaces_keys || program.contract_timeout(&genesis.charter).is_none(),
        "the service's contract takes no other proving keys than those that it was deployed with"
    );
    let upgrade = sumac_prover_daemon::upgrade(&folder, registry, *rotates, |_, keys, target| {
        let provide = || source.replacing(keys, &folder)?.plan(registry)?.provide(target);
        replaces_keys.then(provide).transpose()
    })?;
    if let Some(keys) = &upgrade.keys {
        founding::own_upgrade(&genesis, keys);
        say!(
            "The service now proves with {}. Its own pins have these keys. Auditors, and clients elsewhere that wait for `final`, stop here until they pin them.",
            folder.keys_since(upgrade.position).display()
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
