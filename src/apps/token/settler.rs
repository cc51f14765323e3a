//! The thread that ties a token service to its chain. [`sumac_ethereum::settler`] has the logic.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Serialize;
use serde_json::json;
use sumac_apps::token::{Operation, Queue, Token};
use sumac_ethereum::{
    Anchor, Bridge, ChainError, Clock, Node, Result, Wallet,
    settler::{Host, Settler, Standing},
};
use sumac_protocol::trace::Epoch;
use sumac_prover_daemon::{
    StartError,
    companion::{Companion, Handle, Report, Work},
    folder::Folder,
};

use crate::commands::{Transport, extension::CompanionSettings};

/// The secret with which a settler pays for its transactions.
pub const SETTLER_KEY: &str = "settler.key";

/// The longest pause after a failure, and how often the same one is logged.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// How a service reaches its chain.
#[derive(Clone)]
pub struct SettlerOptions {
    /// The node, which is trusted for what is deposited and what is final.
    pub node: Node,
    /// The most that a unit of gas may cost, in wei.
    pub max_fee: u128,
    /// The pause between two looks at the chain.
    pub pause: Duration,
}

impl SettlerOptions {
    /// Returns the default options for the Ethereum node at `url`.
    pub fn new(url: &str) -> Self {
        Self { node: Node::new(url), max_fee: 100_000_000_000, pause: Duration::from_secs(4) }
    }
}

/// The settler's flags, among the settings of each service.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct SettlerSettings {
    /// The Ethereum node from which a token service reads deposits, and to which it sends its epochs
    #[arg(long, env = "SUMAC_ETHEREUM_RPC", hide_env_values = true, value_name = "URL")]
    ethereum_rpc: Option<String>,
    /// The most that a token service pays for a unit of gas [default: 100]
    #[arg(long, env = "SUMAC_MAX_FEE_GWEI", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_fee_gwei: Option<u64>,
}

impl CompanionSettings for SettlerSettings {
    fn companion(&self, transport: &Transport) -> anyhow::Result<Arc<dyn Companion>> {
        let Some(url) = &self.ethereum_rpc else { return Ok(Arc::new(NoNode)) };
        let mut settler = SettlerOptions::new(url);
        if let Some(gwei) = self.max_fee_gwei {
            settler.max_fee = u128::from(gwei) * 1_000_000_000;
        }
        settler.node = settler.node.with_plain_http(transport.allows_plain_http());
        settler.node.require_confidential()?;
        Ok(Arc::new(settler))
    }
}

/// The companion of a service that has been given no node. It warns if the service has a bridge.
struct NoNode;

impl Companion for NoNode {
    fn prepare(&self, _: &Folder, service: Handle) -> Result<Option<Work>, StartError> {
        if Anchor::of(&service.genesis().charter).is_ok() {
            tracing::warn!("without ethereum_rpc, no deposit runs and no epoch is settled");
            service.report(report(true, None));
        }
        Ok(None)
    }
}

impl Companion for SettlerOptions {
    fn prepare(&self, folder: &Folder, service: Handle) -> Result<Option<Work>, StartError> {
        let Ok(anchor) = Anchor::of(&service.genesis().charter) else { return Ok(None) };
        // A replica that was promoted has none yet.
        let wallet = Wallet::new(folder.secret_or_new(SETTLER_KEY)?.expose())
            .map_err(|error| StartError::Setting(format!("{SETTLER_KEY}: {error}")))?;
        if wallet.address() != anchor.operator {
            tracing::warn!(
                "{SETTLER_KEY} is not the bridge's operator, and settles only after a timeout"
            );
        }
        let options = self.clone();
        Ok(Some(Box::new(move || run(&service, &wallet, &options))))
    }
}

/// Settles until the service is stopped or halted.
fn run(service: &Handle, wallet: &Wallet, options: &SettlerOptions) {
    let (host, mut settler) = (Arc::new(Local(service.clone())), None);
    let node = options.node.clone().with_clock(host.clone());
    let longest = MAX_PAUSE.min(16 * options.pause);
    let back_off = ExponentialBuilder::new().with_min_delay(2 * options.pause);
    let back_off = back_off.with_max_delay(longest).without_max_times();
    let (mut pauses, mut said) = (back_off.build(), None::<(String, Instant)>);
    loop {
        let outcome = match &mut settler {
            Some(settler) => Settler::round(settler, &*host),
            None => Bridge::of(&node, service.genesis().clone()).and_then(|bridge| {
                tracing::info!(contract = %bridge.anchor.contract, from = %wallet.address(), "settling");
                settler.insert(Settler::new(bridge, wallet.clone(), options.max_fee)).round(&*host)
            }),
        };
        let standing = settler.as_ref().and_then(Settler::standing);
        let chain = standing.and_then(|standing| settlement(service, standing));
        service.report(report(outcome.is_err(), chain));

        let pause = match outcome {
            Ok(()) => {
                pauses = back_off.build();
                options.pause
            }
            // Whatever it signed from here on could never be settled.
            Err(error @ ChainError::Diverged(_)) => return service.halt(error.to_string()),
            Err(error) => {
                let error = error.to_string();
                if said.as_ref().is_none_or(|(last, at)| *last != error || at.elapsed() > MAX_PAUSE)
                {
                    tracing::warn!(error, "the settler will try again");
                    said = Some((error, Instant::now()));
                }
                pauses.next().unwrap_or(longest)
            }
        };
        if !service.wait(pause) {
            return;
        }
    }
}

/// How far a token service and its bridge are apart, in the newest block that the settler has read.
#[derive(Clone, Copy, Serialize)]
struct Settlement {
    block_timestamp: u64,
    unsettled_epochs: u64,
    waiting_entries: u64,
    timeout_used: f64,
    balance_ether: f64,
}

/// The settler's status and metrics. A failure's cause may name the node, so only the log has it.
#[rustfmt::skip]
fn report(failing: bool, chain: Option<Settlement>) -> Report {
    let mut gauges = vec![("settler_failing", "1 if the settler's last round failed, or it has no node", failing.into())];
    gauges.extend(chain.into_iter().flat_map(|chain| [
        ("settler_block_timestamp_seconds", "The time of the newest block that the settler has read", chain.block_timestamp as f64),
        ("settler_unsettled_epochs", "Epochs that are closed and not settled", chain.unsettled_epochs as f64),
        ("settler_waiting_entries", "Deposits and exits that are queued and have not run", chain.waiting_entries as f64),
        ("settler_timeout_used_ratio", "The share of the bridge's timeout that has passed", chain.timeout_used),
        ("settler_balance_ether", "What the settler's key has to pay for gas", chain.balance_ether),
    ]));
    let status = [("settler".to_owned(), json!({ "failing": failing, "chain": chain }))];
    Report { status: status.into_iter().collect(), gauges }
}

/// Sets the chain's `standing` against the service's own counts, unless those cannot be read.
fn settlement(service: &Handle, standing: Standing) -> Option<Settlement> {
    let timeout_seconds = Anchor::of(&service.genesis().charter).ok()?.timeout_seconds;
    let executed = Queue::of(&service.state()).ok()?.executed;
    Some(Settlement {
        block_timestamp: standing.timestamp,
        unsettled_epochs: service.epochs_closed().saturating_sub(standing.epochs),
        waiting_entries: standing.queued.saturating_sub(executed),
        timeout_used: standing.waited_seconds as f64 / timeout_seconds.max(1) as f64,
        balance_ether: standing.balance_wei as f64 / 1e18,
    })
}

/// The service as the settler's logic sees it.
struct Local(Handle);

/// Pauses end when the service does, so that a rate limit does not hold up a stop.
impl Clock for Local {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, pause: Duration) -> bool {
        self.0.wait(pause)
    }
}

impl Host for Local {
    fn entries(&self) -> Result<u64> {
        // An entry whose write has failed is still queued, and is not to be run a second time.
        self.0.sync().map_err(local)?;
        Ok(Queue::of(&self.0.state()).map_err(local)?.executed)
    }

    fn run(&self, entries: &[Operation]) -> Result<()> {
        self.0.run::<Token>(entries.to_vec()).map_err(local)
    }

    fn seal(&self) -> Result<()> {
        self.0.seal().map_err(local)
    }

    fn closed(&self) -> u64 {
        self.0.epochs_closed()
    }

    fn epoch(&self, number: u64) -> Result<Option<Epoch>> {
        self.0.epoch(number).map_err(local)
    }
}

fn local(error: impl Display) -> ChainError {
    ChainError::Host(error.to_string())
}
