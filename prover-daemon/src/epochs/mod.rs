//! From the journal to closed epochs. Each stage is a thread, and every queue between them is bounded.
//!
//! Which stages run, and in which order, depends on the memory check, so that is in [`set_hash`] for
//! protocol 1 and in [`epoch_sum`] for protocol 2. Both build on [`cut`], [`sealer`], [`prove`],
//! [`store`] and [`close`].

mod close;
mod cosigners;
mod cut;
pub(crate) mod epoch_sum;
pub(crate) mod faults;
mod prove;
mod pruner;
mod replay;
mod scrubber;
mod sealer;
pub(crate) mod set_hash;
mod stage;
mod store;

use std::io;

use sumac_protocol::keys::Protocol;

use crate::{ServiceOptions, service::limit::EpochLimit};

pub(crate) use prove::Pool;

/// Starts every stage. They end when the service is stopped or halted. The executor takes no request
/// while `max_backlog` wait for a proof.
pub(crate) fn start(
    pool: &Pool,
    options: &ServiceOptions,
    max_backlog: u64,
    limit: EpochLimit,
) -> io::Result<()> {
    let service = &pool.service;
    match service.keys.protocol() {
        Protocol::SetHash => set_hash::start(pool, options, limit)?,
        Protocol::EpochSum => epoch_sum::start(pool, options, max_backlog, limit)?,
    }
    stage::start("scrubber", service, scrubber::run)?;
    if let Some(retention) = options.retention {
        stage::start("pruner", service, move |service| pruner::run(service, retention))?;
    }
    if !options.cosigners.is_empty() {
        let list = options.cosigners.clone();
        service.spawn("cosigners", move |service| cosigners::run(service, &list))?;
    }
    Ok(())
}
