//! Proving on other hosts.
//!
//! ```text
//! daemon ── a job's number ──► NATS JetStream ──► worker
//! daemon ◄── lease; heartbeats; a proof or a commitment ── worker   (HTTP, with the workers' token)
//! ```
//!
//! The broker only spreads numbers, and may lose or repeat them: the daemon announces every job
//! that nobody holds again and again. The daemon's board may be lost too, since a restart makes
//! every unproved job again from the store.
//!
//! A worker sees its own jobs' data and no other, and is not trusted to be right. The daemon works
//! out each statement itself, and takes nothing back but a proof that holds for it. A commitment is the
//! exception, since only recomputing checks one: see docs/farm.md#wrong-commitments.

mod board;
mod broker;
mod error;
mod home;
mod link;
mod messages;
mod queue;
mod routes;

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use axum::Router;
use sumac_host::{files::naming, secret::Secret};
use sumac_protocol::encoding::Element;

use super::keyring::Keyring;
use crate::{FarmOptions, Server, StartError, folder::Folder, tokens::Bearer};

pub use crate::folder::WORKER_TOKEN;
pub(crate) use board::{Board, Committer, TwoRounds, Wanted};
pub use broker::check_broker;
pub use error::WorkerError;
pub use link::{Lease, Link, WorkerOptions};
pub(crate) use messages::Task;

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
    let bearer = Bearer::open(token_file)?;

    let verifiers: Result<_, _> =
        keyring.keys.iter().map(|key| key.circuit.key.prepare()).collect();
    let verifiers =
        verifiers.map_err(|error| StartError::Setting(format!("a key is unfit: {error}")))?;
    let client = server.runtime.block_on(broker::connect(&options.broker))?;
    let board = Board::start(verifiers, options.lease, &server.listener.stop, threads)?;
    let keyring = Arc::new(keyring);
    let (own_board, own_keys) = (board.clone(), keyring.clone());
    let committer = thread::Builder::new().name("committer".to_owned());
    threads.push(committer.spawn(move || home::run(&own_board, &own_keys))?);

    let offer = messages::Offer::new(service, options.lease, keyring.sets.clone());
    server.runtime.spawn(queue::stand_in(client.client(), offer.queue.clone(), board.clone()));
    server.runtime.spawn(queue::announce(client, offer.queue.clone(), board.clone()));
    Ok((board.clone(), routes::router(board, offer, keyring, bearer)))
}
