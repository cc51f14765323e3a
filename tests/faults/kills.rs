//! `kill -9` and SIGTERM.
//!
//! The seed picks what each kill aims at and how long it waits. Where it landed is then read from what
//! the dead process left behind, and a run goes on until every phase has had its share.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Stdio,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rustix::process::{Pid, Signal, kill_process};
use sumac_prover_daemon::ops::monitor::Status;
use sumac_sdk::Client;
use sumac_wire::{BatchReport, EpochReport, ReceiptReport};

use crate::{harness::*, site::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// Payments were being sent, and some had no answer yet.
    Execution,
    /// A snapshot was half made. On protocol 2, an epoch was sealed and had no proof.
    Sealing,
    /// A batch was cut, and had no proof. On protocol 2, its epoch had some of its proofs.
    Proving,
    /// An epoch's batches were all proved, and it was not yet closed or not yet released. On
    /// protocol 2, it had just been closed.
    Checkpointing,
}

const PHASES: [Phase; 4] = [Phase::Execution, Phase::Sealing, Phase::Proving, Phase::Checkpointing];

struct Campaign {
    site: Site,
    random: SmallRng,
    payer: Payer,
    checkpoints: BTreeSet<String>,
}

impl Campaign {
    fn pause(&mut self, most: Duration) {
        thread::sleep(most.mul_f64(self.random.random()));
    }

    fn snapshots(&self) -> Vec<String> {
        let entries = fs::read_dir(self.site.path("service/store/snapshots")).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// Leads the daemon into `phase`, and kills it.
    fn kill_in(&mut self, phase: Phase, served: Served) {
        let Served { process, client, url } = served;
        self.payer.retry(&client);
        self.payer.sign(&client, 1)[0].send(&client).unwrap();
        let health = || client.api.health().unwrap();
        let has_room = || (health().epochs_sealed < health().epochs_closed + 2).then_some(());
        resume_proving(&client);
        eventually(has_room);
        self.checkpoints.insert(checkpoint(&client));
        let epoch = health().epochs_sealed + 1;

        match phase {
            Phase::Execution => {
                let (answers, delay) =
                    (self.random.random_range(1..3), self.random.random_range(0..1500));
                let (answered, answer) = mpsc::channel();
                thread::scope(|scope| {
                    for payments in self.payer.sign(&client, 6).chunks_mut(3) {
                        let (client, answered) = (&client, answered.clone());
                        let mut send = move |payment: &mut Payment| {
                            answered.send(payment.send(client).is_ok())
                        };
                        scope.spawn(move || payments.iter_mut().try_for_each(&mut send));
                    }
                    assert!(answer.iter().take(answers).all(|ok| ok));
                    thread::sleep(Duration::from_micros(delay));
                    drop(process);
                });
            }
            _ if protocol() == Protocol::EpochSum => {
                self.lead_an_epoch_into(phase, &client, &url);
                drop(process);
            }
            Phase::Sealing => thread::scope(|scope| {
                let sealing = scope.spawn(|| _ = client.api.seal());
                while !sealing.is_finished() && !self.snapshots().contains(&format!("{epoch}.tmp"))
                {
                    thread::yield_now();
                }
                self.pause(Duration::from_millis(2));
                drop(process);
            }),
            Phase::Proving => {
                let seq = self.payer.sign(&client, 1)[0].send(&client).unwrap();
                eventually(|| {
                    client.api.find::<BatchReport>(&format!("/batches/{seq}"), &[]).unwrap()
                });
                self.pause(Duration::from_millis(60));
                drop(process);
            }
            Phase::Checkpointing => {
                let last = client.api.seal().unwrap().unwrap().last;
                eventually(|| (health().proven >= last).then_some(()));
                if self.random.random_ratio(1, 3) {
                    // Just as the checkpoint has been stored.
                    let path = format!("/epochs/{epoch}");
                    let report: EpochReport = client.api.get(&path, &[("timeout", "300")]).unwrap();
                    self.checkpoints.extend(report.entry.map(|entry| entry.checkpoint));
                } else {
                    self.pause(Duration::from_millis(150));
                }
                drop(process);
            }
        }
    }

    /// Protocol 2 does all its work after the seal, so this seals an epoch that has the prover to itself.
    fn lead_an_epoch_into(&mut self, phase: Phase, client: &Client, url: &str) {
        let health = || client.api.health().unwrap();
        eventually(|| (health().epochs_closed == health().epochs_sealed).then_some(()));
        let before = proofs_made(url);
        let epoch = client.api.seal().unwrap().unwrap().number;
        match phase {
            Phase::Proving => {
                // An epoch has a proof of each of the three roles.
                let proofs = before + self.random.random_range(1..=3);
                eventually(|| (proofs_made(url) >= proofs).then_some(()));
                self.pause(Duration::from_millis(10));
            }
            Phase::Checkpointing => {
                let path = format!("/epochs/{epoch}");
                let report: EpochReport = client.api.get(&path, &[("timeout", "300")]).unwrap();
                self.checkpoints.extend(report.entry.map(|entry| entry.checkpoint));
            }
            _ => self.pause(Duration::from_millis(40)),
        }
    }

    /// Starts the daemon again, with proving paused. Returns whether the kill had landed in `phase`.
    fn restart(&self, phase: Phase) -> (Served, bool) {
        let snapshots = self.snapshots();
        let served = self.site.serve("service", "");
        let (health, api) = (served.health(), &served.client.api);
        assert_eq!(health.halted, None);
        assert!(self.payer.receipts().all(|receipt| receipt.seq <= health.executed));
        let landed = match phase {
            Phase::Execution => self.payer.receipts().count() < self.payer.0.len(),
            _ if protocol() == Protocol::EpochSum => {
                (health.epochs_closed == health.epochs_sealed) == (phase == Phase::Checkpointing)
            }
            Phase::Sealing => snapshots.iter().any(|name| name.ends_with(".tmp")),
            Phase::Proving => {
                let path = format!("/batches/{}", health.proven + 1);
                api.find::<BatchReport>(&path, &[]).unwrap().is_some()
            }
            Phase::Checkpointing => snapshots.contains(&health.epochs_sealed.to_string()),
        };
        (served, landed)
    }
}

/// The proofs that the daemon at `url` has made since it started.
fn proofs_made(url: &str) -> u64 {
    let answer = sumac_host::http::agent().get(format!("{url}/status")).call().unwrap();
    let status: Status = serde_json::from_reader(answer.into_body().into_reader()).unwrap();
    status.fleet.workers.iter().map(|device| device.tally.proofs).sum()
}

/// Kills a daemon until `each` kills have landed in each phase.
fn kill_repeatedly(seed: u64, each: usize, archived: bool) {
    let site = Site::new();
    site.found("service");
    site.run("backup backups --dir service", 0, "holds 0 requests");
    let mut served = site.serve("service", if archived { "--archive archive" } else { "" });
    let (random, payer) = (SmallRng::seed_from_u64(seed), Payer::new(&served.client));
    let mut campaign = Campaign { site, random, payer, checkpoints: BTreeSet::new() };

    let mut left: Vec<_> = PHASES.iter().flat_map(|&phase| vec![phase; each]).collect();
    let mut missed = BTreeMap::<Phase, usize>::new();
    while !left.is_empty() {
        let (phase, landed);
        phase = left.swap_remove(campaign.random.random_range(0..left.len()));
        campaign.kill_in(phase, served);
        (served, landed) = campaign.restart(phase);
        if !landed {
            left.push(phase);
            *missed.entry(phase).or_default() += 1;
            assert!(missed[&phase] < 50 + 5 * each, "the kills keep missing {phase:?}");
        }
    }

    println!("seed {seed}: {each} kills landed in each phase, and these missed: {missed:?}");
    let Campaign { site, payer, checkpoints, .. } = campaign;
    site.conclude(served, ("service", archived.then_some("archive")), payer, &checkpoints);
}

#[test]
fn a_kill_in_any_phase_loses_no_receipt_and_runs_nothing_twice() {
    kill_repeatedly(2, 1, true);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_kills_without_an_archive_lose_no_receipt_and_run_nothing_twice() {
    kill_repeatedly(3, 25, false);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_kills_with_an_archive_lose_no_receipt_and_run_nothing_twice() {
    kill_repeatedly(4, 25, true);
}

#[test]
fn sigterm_answers_every_call_that_has_run_and_exits_cleanly() {
    let site = Site::new();
    site.found("service");
    let Served { mut process, client, .. } = site.serve("service", "");
    let mut payer = Payer::new(&client);
    let (waiting, busy) = payer.sign(&client, 49).split_first_mut().unwrap();
    let executed =
        |least| eventually(|| (client.api.health().unwrap().executed >= least).then_some(()));

    let (answered, answer) = mpsc::channel();
    thread::scope(|scope| {
        // Proving is paused, so this call is still waiting when the signal comes.
        scope.spawn(|| {
            let path = "/requests?wait=final&timeout=300";
            let report: ReceiptReport = client.api.send("POST", path, &waiting.request).unwrap();
            waiting.receipt = Some(report.receipt);
        });
        executed(OPENING + 1);
        for payments in busy.chunks_mut(12) {
            let (client, answered) = (&client, answered.clone());
            scope.spawn(move || {
                payments.iter_mut().try_for_each(|p| answered.send(p.send(client).ok()?).ok())
            });
        }
        answer.recv().unwrap();
        kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
    });
    assert_eq!(process.0.wait().unwrap().code(), Some(0));

    let served = site.serve("service", "");
    assert_eq!(served.health().executed, OPENING + payer.receipts().count() as u64);
    payer.0.iter_mut().for_each(|payment| _ = payment.send(&served.client).unwrap());
    assert_eq!(balance(&served.client, "bob"), 49);
}

/// Runs a demo whole, and then in each of `folders` with `kills` kills before it may end.
fn kill_demos(seed: u64, folders: usize, kills: usize) {
    let (site, mut random) = (Site::new(), SmallRng::seed_from_u64(seed));
    let demo =
        |dir: &str| site.command(&format!("demo --sizes smallest --backend cpu --dir {dir}"));
    let ending = |dir: &str| {
        expect(&mut demo(dir), 0, "valid");
        let requests = verify(&fs::read_to_string(site.path(dir).join("trace.jsonl")).unwrap())
            .unwrap()
            .progress
            .requests;
        (requests, fs::read_to_string(site.path(dir).join("balances.csv")).unwrap())
    };
    let start = Instant::now();
    let (expected, whole) = (ending("whole"), start.elapsed());
    for dir in (0..folders).map(|number| number.to_string()) {
        for _ in 0..kills {
            let process = Process(demo(&dir).stdout(Stdio::null()).spawn().unwrap());
            // Most of a demo's steps come early.
            thread::sleep(whole.mul_f64(random.random::<f64>().powi(2)));
            drop(process);
        }
        assert_eq!(ending(&dir), expected);
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_demo_that_is_killed_at_any_moment_ends_with_the_same_balances() {
    kill_demos(2, 4, 5);
}

also_on_protocol_2!(a_kill_in_any_phase_loses_no_receipt_and_runs_nothing_twice);
