//! `witness`: solving full circuits of real requests and records, beside bellman's synthesis.
//!
//! Under protocol 2, Sumac's time includes both passes of the generator, and bellman makes one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bellman::{Circuit as _, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use ff::Field;
use serde::Serialize;
use sumac_apps::{
    kv::{Kv, Kv1},
    ledger::Ledger,
};
use sumac_circuits::circuit::{BothRounds, Circuit};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    keys::{Protocol, Role},
};
use sumac_testkit::Synthesis;

use crate::{
    Bench, Workload,
    batch::{self, FullBatch, capacity, rehearsal},
    measure::fastest,
    report::{Findings, Table, number},
    workload::Population,
};

#[derive(Serialize)]
struct Figures {
    log_size: u8,
    /// The lowest rate among the circuits.
    constraints_per_second_per_core: f64,
    /// The lowest speed-up among the circuits.
    speedup_over_bellman: f64,
    circuits: BTreeMap<&'static str, Timing>,
}

#[derive(Serialize)]
struct Timing {
    constraints: usize,
    /// On one core.
    constraints_per_second: f64,
    /// With a witness in the making on every core.
    constraints_per_second_on_all_cores: f64,
    bellman_constraints_per_second: f64,
    speedup_over_bellman: f64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let (protocol, log_size) = (bench.conditions.protocol, bench.log_size([15, 18, 20]));
    let mut circuits = BTreeMap::from([
        ("kv", requests::<Kv>(Workload::KvPut, protocol, log_size)?),
        ("kv1", requests::<Kv1>(Workload::Kv1Put, protocol, log_size)?),
        ("ledger", requests::<Ledger>(Workload::Transfer, protocol, log_size)?),
    ]);
    if protocol == Protocol::SetHash {
        circuits.insert("kv-audit", chunk(log_size)?);
    }
    let lowest = |of: fn(&Timing) -> f64| circuits.values().map(of).fold(f64::MAX, f64::min);
    let figures = Figures {
        log_size,
        constraints_per_second_per_core: lowest(|timing| timing.constraints_per_second),
        speedup_over_bellman: lowest(|timing| timing.speedup_over_bellman),
        circuits,
    };
    let heading = format!("constraints/s at 2^{log_size}");
    let table = Table::new(&figures.circuits, &heading, |(name, _)| **name)
        .column("one core", |(_, timing)| number(timing.constraints_per_second))
        .column("all cores", |(_, timing)| number(timing.constraints_per_second_on_all_cores))
        .column("bellman", |(_, timing)| number(timing.bellman_constraints_per_second))
        .column("speed-up", |(_, timing)| number(timing.speedup_over_bellman));
    Findings::new(&figures, &[&table])
}

fn requests<A: App>(workload: Workload, protocol: Protocol, log_size: u8) -> Result<Timing> {
    let batch = FullBatch::new::<A>(workload, protocol, log_size)?;
    let solve = || Ok(batch.solve()?.inputs().to_vec());
    match &batch {
        FullBatch::OneRound(circuit) => measure(circuit, solve),
        FullBatch::TwoRounds(circuit, _, challenges) => {
            measure(&BothRounds { circuit, challenges: *challenges }, solve)
        }
    }
}

fn chunk(log_size: u8) -> Result<Timing> {
    let records = capacity(Workload::KvGet, Protocol::SetHash, Role::Audit, log_size)?;
    let population = Population::new(Workload::KvGet.app(), records as u64);
    let circuit = &rehearsal::<Kv>(&population).audit(records)[0];
    measure(circuit, || Ok(batch::solve(circuit, log_size)?.inputs().to_vec()))
}

/// Times `solve`, which makes the witness of `circuit` and returns its public inputs.
fn measure(circuit: &impl Circuit, solve: impl Fn() -> Result<Vec<F>> + Sync) -> Result<Timing> {
    let (inputs, alone) = fastest(&solve)?;
    let (cores, together) = fastest(|| Ok(rayon::broadcast(|_| solve()).len()))?;
    let (evaluator, bellman) = fastest(|| {
        let mut evaluator = Evaluator { inputs: vec![F::ONE], ..Evaluator::default() };
        Synthesis(circuit).synthesize(&mut evaluator)?;
        Ok(evaluator)
    })?;
    let holds = evaluator.rows.iter().all(|[a, b, c]| a * b == *c);
    ensure!(holds && evaluator.inputs[1..] == inputs, "bellman's reading disagrees with ours");

    let constraints = evaluator.rows.len();
    Ok(Timing {
        constraints,
        constraints_per_second: constraints as f64 / alone,
        constraints_per_second_on_all_cores: (cores * constraints) as f64 / together,
        bellman_constraints_per_second: constraints as f64 / bellman,
        speedup_over_bellman: bellman / alone,
    })
}

/// What bellman's prover does before its first NTT, in a type that it keeps private: it stores the
/// variables, and builds and evaluates each constraint's three linear combinations.
#[derive(Default)]
struct Evaluator {
    inputs: Vec<F>,
    auxiliary: Vec<F>,
    rows: Vec<[F; 3]>,
}

impl Evaluator {
    fn evaluate(&self, sum: &LinearCombination<F>) -> F {
        let term = |&(variable, coefficient): &(Variable, F)| {
            let value = match variable.get_unchecked() {
                Index::Input(index) => self.inputs[index],
                Index::Aux(index) => self.auxiliary[index],
            };
            if coefficient == F::ONE { value } else { value * coefficient }
        };
        sum.as_ref().iter().map(term).sum()
    }
}

type Allocated = Result<Variable, SynthesisError>;

impl ConstraintSystem<F> for Evaluator {
    type Root = Self;

    fn alloc<V, A, N>(&mut self, _: A, value: V) -> Allocated
    where
        V: FnOnce() -> Result<F, SynthesisError>,
    {
        self.auxiliary.push(value()?);
        Ok(Variable::new_unchecked(Index::Aux(self.auxiliary.len() - 1)))
    }

    fn alloc_input<V, A, N>(&mut self, _: A, value: V) -> Allocated
    where
        V: FnOnce() -> Result<F, SynthesisError>,
    {
        self.inputs.push(value()?);
        Ok(Variable::new_unchecked(Index::Input(self.inputs.len() - 1)))
    }

    fn enforce<A, N, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
        LB: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
        LC: FnOnce(LinearCombination<F>) -> LinearCombination<F>,
    {
        let zero = LinearCombination::zero;
        self.rows.push([a(zero()), b(zero()), c(zero())].map(|sum| self.evaluate(&sum)));
    }

    fn push_namespace<N, A>(&mut self, _: A) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
