//! The thread that ties a token service to its chain. [`sumac_ethereum::settler`] has the logic.

use std::{
    fmt::Display,
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use sumac_circuits::apps::token::{Operation, Queue};
use sumac_ethereum::{
    Anchor, Bridge, ChainError, Clock, Node, Result, Wallet,
    settler::{Host, Settler, Standing},
};
use sumac_protocol::trace::Epoch;

use crate::{
    StartError, Tenant,
    executor::Executor,
    monitor::{Settlement, SettlerStatus},
    pipeline,
    service::{Service, now},
};

/// The secret with which a settler pays for its transactions.
pub const SETTLER_KEY: &str = "settler.key";

/// The longest pause after a failure, and how often the same one is logged.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// How a service reaches its chain.
#[derive(Clone)]
#[non_exhaustive]
pub struct SettlerOptions {
    /// The node, which is trusted for what is deposited and what is final.
    pub node: Node,
    /// The most that a unit of gas may cost, in wei.
    pub max_fee: u128,
    /// The pause between two looks at the chain.
    pub pause: Duration,
}

impl SettlerOptions {
    /// Through the node at `url`.
    pub fn new(url: &str) -> Self {
        Self { node: Node::new(url), max_fee: 100_000_000_000, pause: Duration::from_secs(4) }
    }
}

/// Starts the settler, if the service has a bridge. It ends when the service is stopped or halted.
pub(crate) fn start(
    Tenant { folder, options, .. }: &Tenant,
    executor: Arc<Executor>,
) -> Result<Option<JoinHandle<()>>, StartError> {
    let service = executor.service.clone();
    let Ok(anchor) = Anchor::of(&service.genesis.charter) else { return Ok(None) };
    let Some(options) = options.settler.clone() else {
        tracing::warn!("without ethereum_rpc, no deposit runs and no epoch is settled");
        service.mark(|marks| marks.settler = Some(SettlerStatus { failing: true, chain: None }));
        return Ok(None);
    };
    // A replica that was promoted has none yet.
    let wallet = Wallet::new(folder.secret_or_new(SETTLER_KEY)?.expose())
        .map_err(|error| StartError::Setting(format!("{SETTLER_KEY}: {error}")))?;
    if wallet.address() != anchor.operator {
        tracing::warn!(
            "{SETTLER_KEY} is not the bridge's operator, and settles only after a timeout"
        );
    }
    Ok(Some(pipeline::spawn("settler", &service, move |_| run(&executor, &wallet, &options))?))
}

fn run(executor: &Executor, wallet: &Wallet, options: &SettlerOptions) {
    let (service, mut settler) = (&executor.service, None);
    let node = options.node.clone().with_clock(Arc::new(UntilStopped(service.clone())));
    let (mut pause, mut said) = (options.pause, None::<(String, Instant)>);
    loop {
        let outcome = match &mut settler {
            Some(settler) => Settler::round(settler, executor),
            None => Bridge::of(&node, service.genesis.clone()).and_then(|bridge| {
                tracing::info!(contract = %bridge.anchor.contract, from = %wallet.address(), "settling");
                settler.insert(Settler::new(bridge, wallet.clone(), options.max_fee)).round(executor)
            }),
        };
        let standing = settler.as_ref().and_then(Settler::standing);
        let chain = standing.and_then(|standing| settlement(executor, standing));
        let status = SettlerStatus { failing: outcome.is_err(), chain };
        service.mark(|marks| marks.settler = Some(status));

        pause = match outcome {
            Ok(()) => options.pause,
            // Whatever it signed from here on could never be settled.
            Err(error @ ChainError::Diverged(_)) => return service.halt(error.to_string()),
            Err(error) => {
                let error = error.to_string();
                if said.as_ref().is_none_or(|(last, at)| *last != error || at.elapsed() > MAX_PAUSE)
                {
                    tracing::warn!(error, "the settler will try again");
                    said = Some((error, Instant::now()));
                }
                MAX_PAUSE.min(16 * options.pause).min(2 * pause)
            }
        };
        if !service.wait(pause, |_| false) {
            return;
        }
    }
}

/// Sets the chain's `standing` against the service's own counts, unless those cannot be read.
fn settlement(executor: &Executor, standing: Standing) -> Option<Settlement> {
    let service = &executor.service;
    let timeout_seconds = Anchor::of(&service.genesis.charter).ok()?.timeout_seconds;
    let executed = Queue::of(&service.state()).ok()?.executed;
    Some(Settlement {
        block_timestamp: standing.timestamp,
        unsettled_epochs: executor.closed().saturating_sub(standing.epochs),
        waiting_entries: standing.queued.saturating_sub(executed),
        timeout_used: standing.waited_seconds as f64 / timeout_seconds.max(1) as f64,
        balance_ether: standing.balance_wei as f64 / 1e18,
    })
}

/// A clock whose pauses end with the service, so that a rate limit does not hold up a stop.
struct UntilStopped(Arc<Service>);

impl Clock for UntilStopped {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, pause: Duration) -> bool {
        self.0.wait(pause, |_| false)
    }
}

impl Host for Executor {
    fn entries(&self) -> Result<u64> {
        // An entry whose write has failed is still queued, and is not to be run a second time.
        self.service.store.sync_all().map_err(local)?;
        Ok(Queue::of(&self.service.state()).map_err(local)?.executed)
    }

    fn run(&self, entries: &[Operation]) -> Result<()> {
        let parse = |entry| {
            let json = serde_json::to_string(entry).expect("an operation is JSON");
            self.service.app.parse(&json).map_err(local)
        };
        self.run_unsigned(&entries.iter().map(parse).collect::<Result<Vec<_>>>()?).map_err(local)
    }

    fn seal(&self) -> Result<()> {
        if self.service.store.position().epoch == self.closed() + 1 {
            self.service.store.seal(now()).map_err(local)?;
        }
        Ok(())
    }

    fn closed(&self) -> u64 {
        self.service.marks(|marks| marks.epochs_closed)
    }

    fn epoch(&self, number: u64) -> Result<Option<Epoch>> {
        self.service.epoch_entry(number, true).map_err(local)
    }
}

fn local(error: impl Display) -> ChainError {
    ChainError::Host(error.to_string())
}
