//! `witness`: solving full circuits of real requests and records, beside bellman's synthesis.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bellman::{Circuit as _, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use ff::Field;
use serde::Serialize;
use sumac_apps::{
    kv::{Kv, Kv1},
    ledger::Ledger,
};
use sumac_circuits::{
    circuit::{Circuit, witness},
    request::RequestCircuit,
    sizes::Blank,
    slot::Record,
};
use sumac_framework::app::App;
use sumac_protocol::{F, encoding::elements, keys::Role, service::Mode};
use sumac_testkit::{Rehearsal, Synthesis};

use crate::{
    Bench, Distribution, Workload,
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
    let log_size = bench.log_size([15, 18, 20]);
    let circuits = BTreeMap::from([
        ("kv", measure(&full_batch::<Kv>(Workload::KvPut, log_size)?, log_size)?),
        ("kv1", measure(&full_batch::<Kv1>(Workload::Kv1Put, log_size)?, log_size)?),
        ("ledger", measure(&full_batch::<Ledger>(Workload::Transfer, log_size)?, log_size)?),
        ("kv-audit", chunk(log_size)?),
    ]);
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

/// A circuit of size `2^log_size`, with a request of `workload` in every slot.
pub(super) fn full_batch<A: App>(
    workload: Workload,
    log_size: u8,
) -> Result<RequestCircuit<'static>> {
    let slots = capacity(workload, Role::Request, log_size)?;
    let mut population = Population::new(workload.app(), 10_000);
    let mut rehearsal = rehearsal::<A>(&population);
    for draw in population.draw(workload, Distribution::Uniform, slots as u64) {
        rehearsal
            .submit(&serde_json::from_value(draw.operation()?)?, population.key(draw.signer))?;
    }
    Ok(rehearsal.batch(1, slots))
}

fn chunk(log_size: u8) -> Result<Timing> {
    let records = capacity(Workload::KvGet, Role::Audit, log_size)?;
    let population = Population::new(Workload::KvGet.app(), records as u64);
    measure(&rehearsal::<Kv>(&population).audit(records)[0], log_size)
}

fn capacity(workload: Workload, role: Role, log_size: u8) -> Result<usize> {
    let name = workload.app().name();
    progress!("The {role} circuit of {name}");
    let blank = Blank::filling(workload.app(), Mode::Private, role, log_size);
    Ok(blank.with_context(|| format!("{name} needs a size over {log_size}"))?.capacity)
}

fn rehearsal<A: App>(population: &Population) -> Rehearsal<A> {
    let mut rehearsal = Rehearsal::default();
    rehearsal.records.extend((0..population.records()).map(|index| {
        let (key, value) = population.record(index);
        (key, Record { time: 0, value: elements(&value) })
    }));
    rehearsal
}

fn measure(circuit: &(impl Circuit + Sync), log_size: u8) -> Result<Timing> {
    // The buffer is allocated and freed each time, as in the daemon.
    let solve = || witness(circuit, 1 << log_size).map(|(assignment, _)| assignment.inputs);
    let (inputs, alone) = fastest(|| Ok(solve()?))?;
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
