//! Proving on other hosts.
//!
//! ```text
//! daemon ── a job's number ──► NATS JetStream ──► worker
//! daemon ◄── lease; heartbeats; 192 bytes of proof ── worker        (HTTP, with the workers' token)
//! ```
//!
//! The broker only spreads numbers, and may lose or repeat them: the daemon announces every job
//! that nobody holds again and again. The daemon's board may be lost too, since a restart makes
//! every unproved job again from the store.
//!
//! A worker sees its own jobs' data and no other, and is not trusted to be right. The daemon works
//! out each statement itself, and takes nothing back but a proof that holds for it.

mod board;
mod broker;
mod link;
mod messages;
mod queue;
mod routes;
mod task;
mod worker;

use std::{sync::Arc, thread::JoinHandle};

use axum::Router;
use sumac_host::{files::naming, secret::Secret};
use sumac_protocol::encoding::Element;

use crate::{
    FarmOptions, Server, StartError, folder::Folder, provers::keyring::Keyring, tokens::Bearer,
};

pub(crate) use crate::epochs::set_hash::statement::{Portable, Stated};
pub(crate) use board::{Board, Job};
pub use broker::check_broker;
pub use link::{Lease, Link, WorkerError, WorkerOptions};
pub(crate) use task::Task;
pub use worker::work;

/// The name of the workers' token among a service's secrets.
pub const WORKER_TOKEN: &str = "worker.token";

/// Starts the daemon's side. Its first service's folder has the token, and its id names the queue.
pub(crate) fn start(
    options: &FarmOptions,
    (folder, service): (&Folder, Element),
    keyring: Keyring,
    server: &Server,
    threads: &mut Vec<JoinHandle<()>>,
) -> Result<(Arc<Board>, Router), StartError> {
    let token_file = options.token_file.clone().unwrap_or_else(|| folder.secret_path(WORKER_TOKEN));
    if !token_file.exists() {
        Secret::random().write(&token_file).map_err(naming(&token_file))?;
    }
    let token = Bearer::open(token_file)?;

    let prepare = |key: &crate::provers::keyring::Key| {
        key.circuit
            .key
            .prepare()
            .map_err(|error| StartError::Setting(format!("a key is unfit: {error}")))
    };
    let verifiers = keyring.keys.iter().map(prepare).collect::<Result<_, _>>()?;
    let client = server.runtime.block_on(broker::connect(&options.broker))?;
    let board = Board::start(verifiers, options.lease, &server.front.stop, threads)?;

    let offer = messages::Offer::new(service, options.lease, keyring.sets.clone());
    server.runtime.spawn(queue::stand_in(client.client(), offer.queue.clone(), board.clone()));
    server.runtime.spawn(queue::announce(client, offer.queue.clone(), board.clone()));
    Ok((board.clone(), routes::router(board, offer, keyring, token)))
}
