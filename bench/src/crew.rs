//! A farm's workers that sleep in place of a card, and then forge the proof with the keys' secrets.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use sumac_protocol::encoding::scalars;
use sumac_prover_daemon::{
    Broker,
    folder::Folder,
    ops::monitor::Usage,
    provers::farm::{Link, WORKER_TOKEN, WorkerOptions},
};

use crate::{nats::Nats, service::Service, simulator::Forger};

/// A worker holds two jobs, as one with a card does, so that one travels while the other is proved.
const LANES: usize = 2;

/// When a job was taken, and when its proof began.
pub struct Turn {
    pub taken: Instant,
    pub began: Instant,
}

struct Worker {
    link: Arc<Link>,
    card: Mutex<Vec<Turn>>,
}

/// Workers that a daemon knows of.
pub struct Crew(Vec<Worker>);

impl Crew {
    pub fn join(service: &Service, nats: &Nats, workers: usize) -> Result<Self> {
        let token = Folder::new(service.folder.path()).secret_path(WORKER_TOKEN);
        let join = |index| {
            let (name, broker) = (format!("simulated-{index}"), Broker::new(&nats.url));
            let link = Link::open(&WorkerOptions::new(
                &name,
                &service.daemon.url(),
                token.clone(),
                broker,
            ))?;
            link.beat(Usage::default())?;
            Ok(Worker { link, card: Mutex::default() })
        };
        let crew = Self((0..workers).map(join).collect::<Result<_>>()?);
        service.watch(|_| service.daemon.status().fleet.broker_connected == Some(true))?;
        Ok(crew)
    }

    /// Takes jobs, each for the time `proof`, while `task` runs. The task can ask whether a worker has
    /// failed.
    pub fn during<T>(
        &self,
        forger: &Forger,
        proof: Duration,
        task: impl FnOnce(&dyn Fn() -> bool) -> Result<T>,
    ) -> Result<T> {
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            let lanes = self.0.iter().flat_map(|worker| [worker; LANES]);
            let mut threads: Vec<_> =
                lanes.map(|worker| scope.spawn(|| worker.work(forger, proof, &done))).collect();
            threads.push(scope.spawn(|| self.keep_alive(&done)));
            let output = task(&|| threads.iter().any(|thread| thread.is_finished()));
            done.store(true, Ordering::Relaxed);
            for thread in threads {
                thread.join().map_err(|_| anyhow!("a worker panicked"))??;
            }
            output
        })
    }

    /// Every job that a worker has taken.
    pub fn into_turns(self) -> impl Iterator<Item = Turn> {
        self.0.into_iter().flat_map(|worker| worker.card.into_inner().unwrap_or_default())
    }

    fn keep_alive(&self, done: &AtomicBool) -> Result<()> {
        let workers = self.0.len() as u32;
        for worker in self.0.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
            worker.link.beat(Usage::default())?;
            thread::sleep((worker.link.pulse() / workers).min(Duration::from_millis(100)));
        }
        Ok(())
    }
}

impl Worker {
    fn work(&self, forger: &Forger, proof: Duration, done: &AtomicBool) -> Result<()> {
        let pins = forger.set.pins();
        while !done.load(Ordering::Relaxed) {
            let Some(lease) = self.link.next()? else { continue };
            let taken = Instant::now();
            let mut card = self.card.lock().map_err(|_| anyhow!("the other lane panicked"))?;
            card.push(Turn { taken, began: Instant::now() });
            thread::sleep(proof);
            drop(card);
            let key = pins
                .iter()
                .position(|pin| pin.fingerprint == lease.key())
                .context("an unknown key")?;
            let forged = forger.prove(key, &scalars(lease.inputs()));
            lease.complete(forged)?;
        }
        Ok(())
    }
}
