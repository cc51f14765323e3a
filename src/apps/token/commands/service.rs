//! Founding a token service, deploying its contract, and rebuilding it from that contract.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use sumac_apps::token::Token;
use sumac_auditor::setup::Circuits;
use sumac_ethereum::{
    Address, Anchor, Bridge, BridgePosition, ChainError, Node, Wallet, deployment,
};
use sumac_framework::app::{App, Registry};
use sumac_host::{say, secret::Secret};
use sumac_protocol::{
    keys::KeySet,
    signature::SecretKey,
    trace::{Genesis, upgrade::Takeover},
};
use sumac_prover_daemon::{
    folder::Folder,
    ops::replica::{self, Standing},
};

use super::contract::{Contract, address};
use crate::{
    apps::token::settler::SETTLER_KEY,
    commands::{Directory, KeySource, founding, read_secret},
};

const DAY: u64 = 86_400;

/// The wallet with which the service in `folder` pays for settling. It is made if it is missing.
pub fn settler(folder: &Folder) -> Result<Wallet> {
    Ok(Wallet::new(folder.secret_or_new(SETTLER_KEY)?.expose())?)
}

/// Leaves out of the help the choices that a token does not have: its app, its mode and its protocol.
fn for_token(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        id if Circuits::PERMANENT.contains(&id) => flag.hide(true),
        "audit_size" => flag.help("The audit circuit's size instead"),
        "combine_size" => flag.help("The combine circuit's size instead"),
        _ => flag,
    }
}

#[derive(clap::Args)]
#[command(mut_args = for_token)]
pub struct Init {
    /// The chain's id
    #[arg(long, value_name = "N")]
    chain_id: u64,
    /// The ERC-20 token's address on that chain
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    erc20: Address,
    /// Anyone may settle once the operator has not settled, or an entry of the queue has waited, for this long. It must be at least a day, except with development keys
    #[arg(long, value_name = "N", default_value_t = 7 * DAY, value_parser = value_parser!(u64).range(1..=365 * DAY))]
    timeout_seconds: u64,
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    source: KeySource,
}

impl Init {
    pub fn run(&self, registry: &Registry) -> Result<()> {
        let (folder, mut source) = (self.directory.folder(), self.source.clone());
        let app = source.circuits.app.get_or_insert_with(|| Token::NAME.to_owned());
        ensure!(
            app == Token::NAME,
            "this command is for the app {}, and the settings name {app}",
            Token::NAME
        );
        let plan = source.plan(registry)?;
        folder.require_free()?;
        // Said before keys are made, which takes long. Those that are named may be for development.
        if !source.is_named() && self.timeout_seconds < deployment::MIN_TIMEOUT_SECONDS {
            return Err(ChainError::Timeout(self.timeout_seconds).into());
        }
        let genesis = founding::in_claimed(&folder, || {
            let keys = plan.provide(&folder.keys())?;
            found(&folder, keys, self.chain_id, self.erc20, self.timeout_seconds)
        })?;
        let Anchor { contract, operator, .. } = Anchor::of(&genesis.charter)?;
        say!("Created the token service {} in {}", genesis.service, folder.path().display());
        say!("{}", source.caveat());
        say!("Its contract will be at {contract}");
        say!("Give {operator} ether for gas, send nothing from it, and run `sumac bridge deploy`.");
        Ok(())
    }
}

/// Founds a service whose bridge the first transaction of a new key will create.
pub fn found(
    folder: &Folder,
    keys: KeySet,
    chain: u64,
    token: Address,
    timeout_seconds: u64,
) -> Result<Genesis> {
    deployment::require_fit(&keys)?;
    deployment::require_time(&keys, timeout_seconds)?;
    let anchor = Anchor::new(chain, token, settler(folder)?.address(), timeout_seconds);
    // The rules let the admin do nothing, so its key is not kept.
    let admin = SecretKey::from_seed(Secret::random().expose()).public();
    Ok(folder.create(keys, admin, None, anchor.parameters())?)
}

#[derive(clap::Args)]
pub struct Deploy {
    /// The URL of an Ethereum node's JSON-RPC interface
    #[arg(long, env = "SUMAC_ETHEREUM_RPC", hide_env_values = true, value_name = "URL")]
    #[arg(required_unless_present = "print")]
    ethereum_rpc: Option<String>,
    /// Send nothing, and print the transaction's data: the contract's code, and the service's keys
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    directory: Directory,
}

impl Deploy {
    pub fn run(&self) -> Result<()> {
        let folder = self.directory.folder();
        let genesis = folder.genesis()?;
        let contract = Anchor::of(&genesis.charter)?.contract;
        match self.ethereum_rpc.as_deref().filter(|_| !self.print) {
            None => say!("{}", deployment::data(&genesis)?),
            Some(url) => match deployment::deploy(&Node::new(url), &settler(&folder)?, &genesis)? {
                Some(receipt) => say!("Deployed {contract}, for {} gas", receipt.gas_used),
                None => say!("{contract} is deployed already"),
            },
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct TakeOver {
    /// The service's proving keys, as `setup` or `ceremony` made them
    #[arg(long, value_name = "DIR")]
    keys: PathBuf,
    /// The Ethereum key that pays for settling [default: a new one]
    #[arg(long, value_name = "FILE")]
    settler_key: Option<PathBuf>,
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    contract: Contract,
}

impl TakeOver {
    pub fn run(&self, registry: &Registry) -> Result<()> {
        let (folder, bridge) = (self.directory.folder(), self.contract.open()?);
        let key = self.settler_key.as_deref().map(read_secret).transpose()?;
        let (position, takeover) = take_over(&folder, registry, &bridge, &self.keys, key)?;
        let (path, BridgePosition { epochs, requests, .. }) = (folder.path().display(), position);
        say!("Rebuilt the service in {path}, after epoch {epochs} and request {requests}.");
        let payer = settler(&folder)?.address();
        say!("Give {payer} ether for gas, and run `sumac serve --dir {path} --ethereum-rpc URL`.");
        say!(
            "It settles as soon as the contract lets it. Its clients need --accept-takeover {takeover}"
        );
        Ok(())
    }
}

/// Makes `folder` the service that goes on from what `bridge` has settled.
pub fn take_over(
    folder: &Folder,
    registry: &Registry,
    bridge: &Bridge,
    proving_keys: &Path,
    settler_key: Option<Secret>,
) -> Result<(BridgePosition, Takeover)> {
    let _exclusive = folder.claim()?;
    let is_contracts = sumac_keys::read_set(proving_keys)? == bridge.genesis.keys;
    ensure!(is_contracts, "{} holds other keys than the contract's", proving_keys.display());
    let mut changes = Vec::new();
    let position @ BridgePosition { epochs, requests, state, .. } = bridge.changes(|chunk| {
        changes.push(chunk);
        Ok(())
    })?;
    // The key comes first, for the folder is whole once the takeover is.
    settler(folder)?;
    if let Some(key) = settler_key {
        Wallet::new(key.expose())?;
        key.replace(&folder.secret_path(SETTLER_KEY))?;
    }
    let standing = Standing { epochs, requests, state };
    let upgrade =
        replica::take_over(folder, registry, &bridge.genesis, proving_keys, standing, changes)?;
    Ok((position, upgrade.takeover().context("the takeover names no operator")?))
}
