//! The relay, which carries notes between the banks of a payment network.
//!
//! It keeps no record of notes. A note stays in its source's list of open ones until it is refunded
//! or settled, and a bank takes each step once however often it is asked. So a relay can be killed
//! at any moment, and several can run at once. Its only files are its bookmarks in the banks' traces.
//!
//! Each bank's trace, and each ordered pair of banks, has a thread, so that none waits for another.

mod bank;
mod route;

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use sumac_verdict::printable;

pub use bank::{Access, Bank};
use route::{Route, pauses};

/// A name for the log, and something to do again and again. It returns how many notes were stuck.
type Job<'r> = (String, Box<dyn FnMut() -> Result<usize> + Send + 'r>);

/// Carries notes between every pair of its banks.
pub struct Relay {
    banks: Vec<Bank>,
    interval: Duration,
}

impl Relay {
    /// Creates a relay that looks for new notes at `banks` once in every `interval`.
    pub fn new(banks: Vec<Bank>, interval: Duration) -> Result<Self> {
        ensure!(banks.len() >= 2, "a relay needs two banks or more");
        ensure!(banks.iter().any(Bank::signs), "a relay needs a key for at least one bank");
        for (index, bank) in banks.iter().enumerate() {
            let twice = banks[..index].iter().any(|other| other.id == bank.id);
            ensure!(!twice, "{} has the same service id as another bank", bank.name());
        }
        Ok(Self { banks, interval })
    }

    /// Carries every note as far as it can go now. Returns whether nothing failed.
    pub fn once(&self) -> bool {
        let all = |jobs| in_parallel(jobs, |job| attempt(job) == Some(0));
        all(self.followers()) & all(self.routes())
    }

    /// Carries notes until the process ends. A job that fails is tried again after a growing pause.
    pub fn run(&self) {
        in_parallel(self.followers().into_iter().chain(self.routes()).collect(), |job| {
            loop {
                for pause in pauses(self.interval) {
                    if attempt(job).is_some() {
                        break;
                    }
                    thread::sleep(pause);
                }
                thread::sleep(self.interval);
            }
        });
    }

    fn followers<'r>(&'r self) -> Vec<Job<'r>> {
        let job = |bank: &'r Bank| -> Job<'r> {
            (format!("the trace of {}", bank.name()), Box::new(|| bank.follow().map(|()| 0)))
        };
        self.banks.iter().map(job).collect()
    }

    fn routes(&self) -> Vec<Job<'_>> {
        let mut jobs = Vec::<Job<'_>>::new();
        for source in &self.banks {
            for destination in self.banks.iter().filter(|other| other.id != source.id) {
                if source.signs() || destination.signs() {
                    let mut route = Route::new(source, destination, self.interval);
                    let name = format!("from {} to {}", source.name(), destination.name());
                    jobs.push((name, Box::new(move || route.advance())));
                }
            }
        }
        jobs
    }
}

fn attempt((name, job): &mut Job<'_>) -> Option<usize> {
    let _span = tracing::error_span!("relay", job = name.as_str()).entered();
    job().inspect_err(|error| tracing::warn!("{}", printable(error))).ok()
}

/// Gives each job a thread, and returns whether `work` was true of them all.
fn in_parallel<'r>(jobs: Vec<Job<'r>>, work: impl Fn(&mut Job<'r>) -> bool + Sync) -> bool {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> =
            jobs.into_iter().map(|mut job| scope.spawn(move || work(&mut job))).collect();
        threads.into_iter().all(|thread| thread.join().unwrap_or(false))
    })
}
