//! A full batch of real requests, and the work that leads from it to a proof under either protocol.

use anyhow::{Context, Result};
use sumac_circuits::{
    circuit::{BothRounds, Circuit, first_round, witness},
    request::{RequestCircuit, SummedBatch},
    sizes::{Blank, Scheme},
    slot::Record,
};
use sumac_framework::app::App;
use sumac_groth16::{Prover, Witness};
use sumac_protocol::{
    F,
    encoding::{Hash, elements},
    keys::{Protocol, Role},
    memory::epoch_sum::{
        hiding::{Attempt, Hiding, Link},
        terms::Challenges,
    },
    service::Mode,
};
use sumac_testkit::Rehearsal;

use crate::{Distribution, Workload, workload::Population};

/// A request circuit with a request in every slot.
#[expect(clippy::large_enum_variant, reason = "a suite holds two at most")]
pub enum FullBatch {
    /// The batch under protocol 1.
    OneRound(RequestCircuit<'static>),
    /// The batch under protocol 2, with its secrets and the challenges of its epoch.
    TwoRounds(SummedBatch<'static>, Hiding, Challenges),
}

/// All that a device needs to prove a batch.
pub struct Solved {
    /// Under protocol 2, the early values and their blinding `κ`.
    early: Option<(Vec<F>, F)>,
    witness: Witness,
}

impl FullBatch {
    /// Fills a circuit of size `2^log_size` with requests of `workload`, which is for the app `A`.
    pub fn new<A: App>(workload: Workload, protocol: Protocol, log_size: u8) -> Result<Self> {
        let slots = capacity(workload, protocol, Role::Request, log_size)?;
        let mut population = Population::new(workload.app(), 10_000);
        let mut rehearsal = rehearsal::<A>(&population);
        for draw in population.draw(workload, Distribution::Uniform, slots as u64) {
            let operation = serde_json::from_value(draw.operation()?)?;
            rehearsal.submit(&operation, population.key(draw.signer))?;
        }
        let batch = RequestCircuit { size: log_size, ..rehearsal.batch(1, slots) };
        if protocol == Protocol::SetHash {
            return Ok(Self::OneRound(batch));
        }
        let links = Link::around_batch(1, slots as u64);
        let hiding = Hiding::derive(&batch.blinder, Attempt::fresh(batch.epoch), links);
        let challenges = Challenges::draw(batch.identity.id, Hash::random());
        Ok(Self::TwoRounds(SummedBatch { batch, masks: hiding.masks }, hiding, challenges))
    }

    /// The number of its requests.
    pub fn requests(&self) -> usize {
        self.circuit().capacity
    }

    /// Runs the witness generator: twice under protocol 2, as the daemon does.
    pub fn solve(&self) -> Result<Solved> {
        let size = self.circuit().size;
        match self {
            Self::OneRound(batch) => Ok(Solved { early: None, witness: solve(batch, size)? }),
            Self::TwoRounds(circuit, hiding, challenges) => {
                let (early, _) = first_round(circuit)?;
                let kappa = hiding.kappa(Hash::random(), &early);
                let witness = solve(&BothRounds { circuit, challenges: *challenges }, size)?;
                Ok(Solved { early: Some((early, kappa)), witness })
            }
        }
    }

    fn circuit(&self) -> &RequestCircuit<'static> {
        match self {
            Self::OneRound(batch) | Self::TwoRounds(SummedBatch { batch, .. }, ..) => batch,
        }
    }
}

impl Solved {
    /// The proof's public inputs.
    pub fn inputs(&self) -> &[F] {
        self.witness.inputs()
    }

    /// Makes and verifies a proof under the prover's key at index `key`. Under protocol 2 it commits
    /// to the early values first.
    pub fn prove(&self, prover: &Prover, key: usize) -> Result<()> {
        match &self.early {
            None => prover.prove(key, &self.witness)?,
            Some((early, kappa)) => {
                let commitment = prover.commit(key, early, *kappa)?;
                prover.prove_committed(key, &self.witness, *kappa, commitment)?
            }
        };
        Ok(())
    }
}

/// Solves a circuit of at most `2^log_size` rows. The buffer is allocated each time, as in the daemon.
pub fn solve(circuit: &impl Circuit, log_size: u8) -> Result<Witness> {
    let (assignment, _) = witness(circuit, 1 << log_size)?;
    Ok(Witness::new(assignment.inputs, assignment.auxiliary))
}

/// The capacity of the circuit of size `2^log_size` that has `role` in a private service.
pub fn capacity(workload: Workload, protocol: Protocol, role: Role, log_size: u8) -> Result<usize> {
    let name = workload.app().name();
    progress!("The {role} circuit of {name}, under protocol {protocol}");
    let scheme = Scheme::new(protocol, Mode::Private, log_size);
    let blank = Blank::filling(workload.app(), scheme, role, log_size);
    Ok(blank.with_context(|| format!("{name} needs a size over {log_size}"))?.capacity)
}

/// A service in memory that holds the population's records.
pub fn rehearsal<A: App>(population: &Population) -> Rehearsal<A> {
    let mut rehearsal = Rehearsal::default();
    rehearsal.records.extend((0..population.records()).map(|index| {
        let (key, value) = population.record(index);
        (key, Record { time: 0, value: elements(&value) })
    }));
    rehearsal
}
