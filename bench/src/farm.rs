//! A farm whose workers sleep in place of a card, and then forge the proof with the keys' secrets.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use sumac_protocol::{encoding::scalars, keys::Protocol, service::Mode};
use sumac_prover_daemon::{
    Broker, FarmOptions, Options,
    folder::Folder,
    ops::monitor::Usage,
    provers::farm::{Link, WORKER_TOKEN, WorkerOptions},
};
use sumac_testkit::forgery::Forger;

use crate::{
    Workload,
    measure::joined,
    nats::Nats,
    service::{Keys, Service, scratch, sealed_on_demand},
};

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

/// A broker, and the ledger's keys that its workers forge under.
pub struct Farm {
    nats: Nats,
    forger: Forger,
    keys: Keys,
}

/// Workers that a daemon knows of.
pub struct Crew<'a> {
    forger: &'a Forger,
    workers: Vec<Worker>,
}

impl Farm {
    /// Starts a farm whose batches hold `slots` requests.
    pub fn start(protocol: Protocol, slots: usize) -> Result<Self> {
        let app = Workload::Transfer.app();
        let forger = match protocol {
            Protocol::SetHash => Forger::new(app, Mode::Private, [slots, 4096, 64]),
            Protocol::EpochSum => Forger::in_two_rounds(app, [slots, 4096, 4096]),
        };
        let keys = Keys { app, set: forger.keys.clone(), folder: scratch()? };
        Ok(Self { nats: Nats::start()?, forger, keys })
    }

    /// Starts a ledger of `accounts` accounts, whose daemon leaves every proof to this farm. It seals
    /// only when told to.
    pub fn serve(&self, accounts: u64, mut options: Options) -> Result<Service> {
        options.farm = Some(FarmOptions::new(Broker::new(&self.nats.url)));
        Service::start(&self.keys, accounts, sealed_on_demand(options))
    }

    pub fn join(&self, service: &Service, workers: usize) -> Result<Crew<'_>> {
        let bearer = Folder::new(service.folder.path()).secret_path(WORKER_TOKEN);
        let join = |index| {
            let (name, broker) = (format!("simulated-{index}"), Broker::new(&self.nats.url));
            let options = WorkerOptions::new(&name, &service.daemon.url(), bearer.clone(), broker);
            let link = Link::open(&options)?;
            link.beat(Usage::default())?;
            Ok(Worker { link, card: Mutex::default() })
        };
        let workers = (0..workers).map(join).collect::<Result<_>>()?;
        service.watch(|_| service.daemon.status().fleet.broker_connected == Some(true))?;
        Ok(Crew { forger: &self.forger, workers })
    }
}

impl Crew<'_> {
    /// Takes jobs, each for the time `proof`, while `task` runs. The task can ask whether a worker has
    /// failed.
    pub fn during<T>(
        &self,
        proof: Duration,
        task: impl FnOnce(&dyn Fn() -> bool) -> Result<T>,
    ) -> Result<T> {
        let (forger, done) = (self.forger, AtomicBool::new(false));
        thread::scope(|scope| {
            let lanes = self.workers.iter().flat_map(|worker| [worker; LANES]);
            let mut threads: Vec<_> =
                lanes.map(|worker| scope.spawn(|| worker.work(forger, proof, &done))).collect();
            threads.push(scope.spawn(|| self.keep_alive(&done)));
            let output = task(&|| threads.iter().any(|thread| thread.is_finished()));
            done.store(true, Ordering::Relaxed);
            threads.into_iter().try_for_each(joined).and(output)
        })
    }

    /// Every job that a worker has taken.
    pub fn into_turns(self) -> impl Iterator<Item = Turn> {
        self.workers.into_iter().flat_map(|worker| worker.card.into_inner().unwrap_or_default())
    }

    fn keep_alive(&self, done: &AtomicBool) -> Result<()> {
        let workers = self.workers.len() as u32;
        for worker in self.workers.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
            worker.link.beat(Usage::default())?;
            thread::sleep((worker.link.pulse() / workers).min(Duration::from_millis(100)));
        }
        Ok(())
    }
}

impl Worker {
    fn work(&self, forger: &Forger, proof: Duration, done: &AtomicBool) -> Result<()> {
        let pins = forger.keys.pins();
        while !done.load(Ordering::Relaxed) {
            let Some(lease) = self.link.next()? else { continue };
            if let Some(commitment) = forger.commitment().filter(|_| lease.inputs().is_empty()) {
                // A commitment is a small part of a proof's work, so the proof gets all the time.
                lease.commit(commitment)?;
                continue;
            }
            let taken = Instant::now();
            let mut card = self.card.lock().map_err(|_| anyhow!("the other lane panicked"))?;
            card.push(Turn { taken, began: Instant::now() });
            thread::sleep(proof);
            drop(card);
            let pin = pins.iter().find(|pin| pin.fingerprint == lease.key());
            let role = pin.context("an unknown key")?.role;
            let forged = forger.prove(role, &scalars(lease.inputs()));
            lease.complete(forged)?;
        }
        Ok(())
    }
}
