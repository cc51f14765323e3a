//! The pipeline under protocol 2, which commits first, seals, and proves afterwards.
//!
//! A batch is committed as soon as it is cut. At the seal the tree advances, and the audit's proofs are
//! committed. The epoch's statement is then fixed, and gives the challenges under which every proof is
//! made. Nothing of the epoch is signed or served until all of it verifies.
//!
//! | Module | Holds |
//! |---|---|
//! | [`attempt`] | An attempt at an epoch, and its commitments and proofs in the store |
//! | [`tree`] | The stored tree, and the audit's work for each sealed epoch |
//! | [`work`], [`statement`], [`sum`] | A proof's data, what it has to state, and what a device or a worker is given |
//! | [`job`] | One proof's jobs, and the storing of their results |
//! | [`rounds`] | One attempt's way through both rounds |
//! | [`closer`] | The threads that take each epoch from its seal to the log |
//! | [`tidier`] | The thread that merges the store's small files |
//!
//! See docs/protocol-2.md#an-epochs-way-through.

mod attempt;
mod closer;
#[cfg(test)]
mod hiding_tests;
mod job;
mod rounds;
pub(crate) mod statement;
mod sum;
mod tidier;
pub(crate) mod tree;
mod work;

use std::{io, sync::Arc, time::Duration};

use super::{
    Pool, cut,
    sealer::{self, Demand, Schedule},
    stage,
};
use crate::{ServiceOptions, service::limit::EpochLimit};
use attempt::Attempts;
use closer::Closers;

/// Starts the stages that lead from the journal to closed epochs.
pub(super) fn start(
    pool: &Pool,
    options: &ServiceOptions,
    max_backlog: u64,
    limit: EpochLimit,
) -> io::Result<()> {
    let (service, attempts) = (&pool.service, Arc::new(Attempts::default()));
    let closers = Arc::new(Closers::new(pool.clone(), attempts.clone()));

    // No receipt gains from an early cut, because nothing is proved before the seal. So a batch has no
    // deadline, and only an epoch's last one is short.
    let batches = pool.clone();
    stage::start("batcher", service, move |service| {
        cut::run(service, Duration::MAX, |cut| job::commit_early(&batches, &attempts, cut))
    })?;

    let demand = Demand { min_interval: options.seal_interval, max_backlog };
    let schedule = Schedule { demand: Some(demand), ..Schedule::of(options, limit) };
    stage::start("sealer", service, move |service| sealer::run(service, schedule))?;

    for turn in 0..closer::THREADS {
        let closers = closers.clone();
        stage::start("closer", service, move |_| closers.run(turn))?;
    }
    stage::start("tidier", service, tidier::run)
}
