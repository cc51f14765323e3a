//! The load generator.
//!
//! Requests are signed beforehand and wait in files, so that they cost the measured process neither
//! time nor memory. All of a signer's requests go over one connection, one call at a time and in the
//! order of their nonces, so none can fall out of its window. What is answered with 429, or with
//! anything else that a retry can cure, is sent again after a second, as `Retry-After` asks.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Lines, Seek, Write},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;
use sumac_host::http::agent;
use sumac_wire::{Health, Problem};
use ureq::Agent;

use crate::{
    Distribution, Workload,
    measure::{self, joined},
    service::Service,
    workload::Draw,
};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// How requests are sent.
#[derive(Clone, Copy)]
pub struct Clients {
    pub connections: usize,
    /// The requests in a call. One goes to `/requests`, and more to `/requests/bulk`.
    pub per_call: usize,
}

impl Clients {
    /// Bulk calls, on enough connections to keep every core at work.
    pub fn bulk(cores: usize) -> Self {
        Self { connections: (2 * cores).max(8), per_call: 100 }
    }
}

/// Signed requests, one to a line, in a file for each connection.
pub struct Load {
    files: Vec<File>,
    per_call: usize,
}

/// A request that has its receipt.
pub struct Sent {
    pub seq: u64,
    /// When it was first sent.
    pub sent: Instant,
    pub answered: Instant,
}

/// What came of a load.
pub struct Run {
    started: Instant,
    pub requests: Vec<Sent>,
    /// The sequence numbers that they took, with the steps that they forced.
    pub steps: u64,
    /// The calls that were told to try again.
    pub retries: u64,
    /// The CPU seconds of the whole process, and the part of them that went to sending the load.
    pub process_cpu: f64,
    pub generator_cpu: f64,
    /// Each rise of the number up to which all requests are proven, and when it was seen.
    proven: Vec<(u64, Instant)>,
}

impl Run {
    /// The seconds from the first request to the last receipt.
    pub fn seconds_to_receipts(&self) -> f64 {
        let last = self.requests.iter().map(|request| request.answered).max();
        (last.unwrap_or(self.started) - self.started).as_secs_f64()
    }

    /// The seconds from the first request to the last proof.
    pub fn seconds_to_proofs(&self) -> f64 {
        (self.proven.last().map_or(self.started, |&(_, at)| at) - self.started).as_secs_f64()
    }

    /// How long a request took to be proven, with all those before it.
    pub fn latency_to_proof(&self, request: &Sent) -> Option<Duration> {
        let index = self.proven.partition_point(|&(proven, _)| proven < request.seq);
        self.proven.get(index).map(|&(_, at)| at - request.sent)
    }
}

impl Load {
    /// Signs the next `requests` requests of a workload.
    pub fn sign(
        service: &mut Service,
        (workload, keys): (Workload, Distribution),
        requests: u64,
        Clients { connections, per_call }: Clients,
    ) -> Result<Self> {
        let draws = service.population.draw(workload, keys, requests);
        let (population, id) = (&service.population, service.id);
        let spool = |connection: usize| {
            let mut file = BufWriter::new(tempfile::tempfile()?);
            let own = |draw: &&Draw| draw.signer as usize % connections == connection;
            for draw in draws.iter().filter(own) {
                writeln!(file, "{}", population.sign(draw, id)?)?;
            }
            let mut file = file.into_inner()?;
            // Or else the daemon's first fsync might have to write it out.
            file.sync_all()?;
            file.rewind()?;
            Ok(file)
        };
        let files = (0..connections).into_par_iter().map(spool).collect::<Result<_>>()?;
        Ok(Self { files, per_call })
    }

    /// Sends it all at `rate` requests a second, and none of it twice. Returns how many were admitted.
    pub fn offer(self, service: &Service, rate: f64) -> Result<u64> {
        let (started, sent) = (Instant::now(), &AtomicU64::new(0));
        let offer = |file| {
            let (mut connection, mut count) = (Connection::new(service, file, self.per_call), 0);
            while let Some(call) = connection.next_call()? {
                let due = sent.fetch_add(call.len() as u64, Ordering::Relaxed) as f64 / rate;
                thread::sleep(Duration::from_secs_f64(due).saturating_sub(started.elapsed()));
                count += admitted(connection.call(&call)?)?.len() as u64;
            }
            Ok(count)
        };
        thread::scope(|scope| {
            let connections = self.files.iter().map(|file| scope.spawn(move || offer(file)));
            Vec::from_iter(connections).into_iter().map(joined).sum()
        })
    }

    /// Sends it all, and waits for the receipts and, unless proving is paused or waits for a seal
    /// that the caller has to ask for, for the proofs.
    pub fn send(self, service: &Service) -> Result<Run> {
        let mut before = 0;
        service.watch(|health| {
            before = health.executed;
            true
        })?;
        let (failed, started) = (&AtomicBool::new(false), Instant::now());
        let fail = |_: &anyhow::Error| failed.store(true, Ordering::Relaxed);
        let (process, watcher) = (measure::process_cpu(), measure::thread_cpu());
        let (requests, steps, retries, process_cpu, generator_cpu, proven) = Default::default();
        let mut run = Run { started, requests, steps, retries, process_cpu, generator_cpu, proven };
        thread::scope(|scope| {
            let connect = |file| {
                let connection = Connection::new(service, file, self.per_call);
                scope.spawn(move || {
                    Ok((connection.send(failed).inspect_err(fail)?, measure::thread_cpu()))
                })
            };
            let connections: Vec<_> = self.files.iter().map(connect).collect();
            let mut all_sent = false;
            let done = |health: &Health| {
                if run.proven.last().is_none_or(|&(proven, _)| proven < health.proven) {
                    run.proven.push((health.proven, Instant::now()));
                }
                let is_proving = !health.paused && service.proves_unasked();
                let reached = if is_proving { health.proven } else { health.executed };
                run.steps = health.executed - before;
                // Only a health that was read after the last receipt came counts every step.
                let caught_up = all_sent && reached >= health.executed;
                all_sent = connections.iter().all(|connection| connection.is_finished());
                caught_up || failed.load(Ordering::Relaxed)
            };
            service.watch(done).inspect_err(fail)?;
            for connection in connections {
                let ((requests, retries), spent) = joined(connection)?;
                run.requests.extend(requests);
                run.retries += retries;
                run.generator_cpu += spent;
            }
            run.generator_cpu += measure::thread_cpu() - watcher;
            run.process_cpu = measure::process_cpu() - process;
            Ok(run)
        })
    }
}

/// As much of a receipt's report as is looked at.
#[derive(Deserialize)]
struct Answer {
    receipt: Receipt,
    outcome: Outcome,
}

#[derive(Deserialize)]
struct Receipt {
    seq: u64,
}

#[derive(Deserialize)]
struct Outcome {
    result: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok(Answer),
    Error(Problem),
}

#[derive(Deserialize)]
struct Verdicts {
    results: Vec<Verdict>,
}

struct Connection<'a> {
    service: &'a Service,
    agent: Agent,
    requests: Lines<BufReader<&'a File>>,
    per_call: usize,
}

impl<'a> Connection<'a> {
    fn new(service: &'a Service, file: &'a File, per_call: usize) -> Self {
        Self { service, agent: agent(), requests: BufReader::new(file).lines(), per_call }
    }

    /// The requests of the next call, unless all have been read.
    fn next_call(&mut self) -> Result<Option<Vec<String>>> {
        let call = self.requests.by_ref().take(self.per_call).collect::<Result<Vec<_>, _>>()?;
        Ok((!call.is_empty()).then_some(call))
    }

    /// Sends each request until it has its receipt, unless the run has `failed` elsewhere. Returns
    /// the number of retries too.
    fn send(mut self, failed: &AtomicBool) -> Result<(Vec<Sent>, u64)> {
        let (mut receipts, mut retries) = (Vec::new(), 0);
        while let Some(mut waiting) = self.next_call()? {
            let sent = Instant::now();
            while !waiting.is_empty() {
                if failed.load(Ordering::Relaxed) {
                    return Ok((receipts, retries));
                }
                let admitted = admitted(self.call(&waiting)?)?;
                let answered = Instant::now();
                waiting.drain(..admitted.len().min(waiting.len()));
                receipts.extend(admitted.into_iter().map(|seq| Sent { seq, sent, answered }));
                if !waiting.is_empty() {
                    retries += 1;
                    thread::sleep(RETRY_AFTER);
                }
            }
        }
        Ok((receipts, retries))
    }

    fn call(&self, requests: &[String]) -> Result<Vec<Verdict>> {
        let bulk = self.per_call > 1;
        let response = if bulk {
            let body = format!(r#"{{"requests":[{}]}}"#, requests.join(","));
            self.service.post(&self.agent, "/requests/bulk", &body)?
        } else {
            self.service.post(&self.agent, "/requests", &requests[0])?
        };
        let (accepted, body) =
            (response.status().is_success(), response.into_body().read_to_vec()?);
        Ok(match (accepted, bulk) {
            (true, true) => serde_json::from_slice::<Verdicts>(&body)?.results,
            (true, false) => vec![Verdict::Ok(serde_json::from_slice(&body)?)],
            (false, _) => vec![Verdict::Error(serde_json::from_slice(&body)?)],
        })
    }
}

/// The sequence numbers of a call's requests, up to the first that has to be sent again. A request
/// that was refused did not do its work, and so ends the run.
fn admitted(verdicts: Vec<Verdict>) -> Result<Vec<u64>> {
    let mut seqs = Vec::new();
    for verdict in verdicts {
        match verdict {
            Verdict::Ok(Answer { receipt: Receipt { seq }, outcome: Outcome { result } }) => {
                ensure!(result == "ok", "request {seq} was refused: {result}");
                seqs.push(seq);
            }
            Verdict::Error(Problem { retryable, title, detail, .. }) => {
                ensure!(retryable, "a request was not admitted: {title}: {detail}");
                break;
            }
        }
    }
    Ok(seqs)
}

#[cfg(test)]
mod tests {
    use sumac_keys::{Secrets, Sizes};
    use sumac_prover_daemon::Options;

    use super::*;
    use crate::service::Keys;

    #[test]
    fn what_a_full_backlog_turns_away_is_sent_again_and_runs_once() {
        let (workload, mut options) = (Workload::Transfer, Options::default());
        let keys =
            Keys::generate(&Secrets::Random, workload.app(), &Sizes::smallest(workload.app()));
        let keys = keys.unwrap();
        (options.service.max_backlog, options.service.batch_deadline) = (Some(2), Duration::ZERO);
        let mut service = Service::start(&keys, 20, options).unwrap();

        let clients = Clients { connections: 1, per_call: 5 };
        let load = Load::sign(&mut service, (workload, Distribution::Zipf), 5, clients).unwrap();
        let run = load.send(&service).unwrap();
        assert!(run.retries > 0);
        assert!(run.requests.iter().map(|request| request.seq).eq(1..=5));
        assert!(run.requests.iter().all(|request| run.latency_to_proof(request).is_some()));
    }
}
