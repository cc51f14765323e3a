//! `prover`: one dense circuit's setup and proof, by Sumac, bellman and arkworks; and then the
//! ledger's proofs.

mod ledger;

use std::sync::Arc;

use anyhow::Result;
use blstrs::Bls12;
use serde::Serialize;
use sumac_groth16::{
    Device, Prover, ProvingKey, R1cs, Trapdoor, Witness, setup, synthetic::DenseCircuit,
};

use crate::{
    Bench, Size, arkworks,
    measure::{fastest, timed},
    report::{Findings, Table, number},
};

/// The size at which a card is at its best, and the others would take many minutes.
const PRODUCTION_LOG_SIZE: u8 = 22;

#[derive(Serialize)]
struct Figures {
    /// The rate of the chosen back end on the dense circuit, at the largest size that ran.
    constraints_per_second: f64,
    /// The speed-up of the chosen back end, on the same circuit.
    speedup_over_bellman: Option<f64>,
    speedup_over_arkworks: Option<f64>,
    cpu_speedup_over_bellman: Option<f64>,
    setup_speedup_over_bellman: Option<f64>,
    provers: Vec<Timing>,
    ledger: ledger::Figures,
}

#[derive(Clone, Serialize)]
struct Timing {
    prover: String,
    log_size: u8,
    constraints: usize,
    setup_seconds: f64,
    proof_seconds: f64,
}

impl Timing {
    fn rate(&self) -> f64 {
        self.constraints as f64 / self.proof_seconds
    }
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let device = &bench.platform.devices[0];
    let subject = Subject::new(bench.log_size([7, 16, 18]))?;
    let cpu = subject.sumac(&Device::cpu())?;
    let card = (device.backend() != "cpu").then(|| subject.sumac(device)).transpose()?;
    let compare = !bench.options.alone;
    let bellman = compare.then(|| subject.bellman()).transpose()?;
    let arkworks = compare.then(|| subject.arkworks()).transpose()?;
    let production =
        bench.has_card() && bench.conditions.size == Size::Full && !bench.conditions.resized;
    let large = production.then(|| Subject::new(PRODUCTION_LOG_SIZE)?.sumac(device)).transpose()?;
    let ledger_size = if production { PRODUCTION_LOG_SIZE } else { subject.log_size };
    let ledger = ledger::measure(bench, ledger_size)?;

    let chosen = card.as_ref().unwrap_or(&cpu);
    let speedup =
        |ours: &Timing, theirs: &Option<Timing>| Some(ours.rate() / theirs.as_ref()?.rate());
    let figures = Figures {
        constraints_per_second: large.as_ref().unwrap_or(chosen).rate(),
        speedup_over_bellman: speedup(chosen, &bellman),
        speedup_over_arkworks: speedup(chosen, &arkworks),
        cpu_speedup_over_bellman: speedup(&cpu, &bellman),
        setup_speedup_over_bellman: bellman.as_ref().map(|b| b.setup_seconds / cpu.setup_seconds),
        provers: [large, card, Some(cpu), bellman, arkworks].into_iter().flatten().collect(),
        ledger,
    };

    let table = Table::new(&figures.provers, "", |timing| timing.prover.clone())
        .column("size", |timing| format!("2^{}", timing.log_size))
        .column("setup, s", |timing| number(timing.setup_seconds))
        .column("proof, s", |timing| number(timing.proof_seconds))
        .column("constraints/s", |timing| number(timing.rate()));
    let speedups = figures.speedup_over_bellman.zip(figures.setup_speedup_over_bellman);
    let comparison = speedups.map_or_else(String::new, |(proof, setup)| {
        let (proof, setup) = (number(proof), number(setup));
        format!("Against bellman a proof is {proof} times as fast, and a setup {setup}.")
    });
    let stages = figures.ledger.stages.table("the ledger").unwrap_or_default();
    Findings::new(&figures, &[&table, &comparison, &figures.ledger.summary(), &stages])
}

/// The circuit, with Sumac's key for it.
struct Subject {
    log_size: u8,
    circuit: DenseCircuit,
    witness: Witness,
    key: Arc<ProvingKey>,
    setup_seconds: f64,
}

impl Subject {
    fn new(log_size: u8) -> Result<Self> {
        progress!("Sumac's setup at 2^{log_size}");
        let circuit = DenseCircuit::filling(log_size.into());
        let (key, setup_seconds) =
            timed(|| Ok(setup(R1cs::compile(circuit)?, &Trapdoor::random(), &|_, _| ())?))?;
        Ok(Self { log_size, circuit, witness: circuit.witness(), key: key.into(), setup_seconds })
    }

    /// The time is from a witness in the host's memory to a proof that has been verified.
    fn sumac(&self, device: &Device) -> Result<Timing> {
        progress!("Sumac's proof on {device}");
        let prover = Prover::new(device, std::slice::from_ref(&self.key))?;
        let (_, proof) = fastest(|| Ok(prover.prove(0, &self.witness)?))?;
        Ok(self.timing(&format!("sumac, {}", device.backend()), (self.setup_seconds, proof)))
    }

    /// bellman cannot prove without synthesising, which on this circuit is under 1% of its time.
    fn bellman(&self) -> Result<Timing> {
        progress!("bellman's setup and proof");
        let (circuit, mut rng) = (self.circuit, rand::rng());
        let (key, setup) =
            timed(|| Ok(groth16::generate_random_parameters::<Bls12, _, _>(circuit, &mut rng)?))?;
        let (proof, prove) =
            fastest(|| Ok(groth16::create_random_proof(circuit, &key, &mut rng)?))?;
        let verifier = groth16::prepare_verifying_key(&key.vk);
        groth16::verify_proof(&verifier, &proof, self.witness.inputs())?;
        Ok(self.timing("bellman", (setup, prove)))
    }

    fn arkworks(&self) -> Result<Timing> {
        progress!("arkworks' setup and proof");
        Ok(self.timing("arkworks", arkworks::measure(self.key.r1cs(), &self.witness)?))
    }

    fn timing(&self, prover: &str, (setup_seconds, proof_seconds): (f64, f64)) -> Timing {
        let (log_size, constraints) = (self.log_size, self.key.r1cs().constraints());
        Timing { prover: prover.to_owned(), log_size, constraints, setup_seconds, proof_seconds }
    }
}
