//! From the journal to closed epochs. Each stage is a thread, and every queue between them is bounded.
//!
//! Which stages run, and in which order, depends on the memory check, so that is in [`set_hash`]. It
//! builds on [`cut`], [`sealer`], [`prove`] and [`store`], which know nothing of it.

mod cosigners;
mod cut;
pub(crate) mod faults;
mod prove;
mod pruner;
mod scrubber;
mod sealer;
pub(crate) mod set_hash;
mod stage;
mod store;

use std::io;

use crate::ServiceOptions;

pub(crate) use prove::Pool;

/// Starts every stage. They end when the service is stopped or halted.
pub(crate) fn start(pool: &Pool, options: &ServiceOptions) -> io::Result<()> {
    let service = &pool.service;
    set_hash::start(pool, options)?;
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
