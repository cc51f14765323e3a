//! `circuits`.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Serialize;
use sumac_auditor::setup::{Circuits, find_app};
use sumac_framework::app::AnyApp;
use sumac_host::say;
use sumac_protocol::{keys::Protocol, memory::epoch_sum::tree::KEY_BITS};
use sumac_testkit::{Costs, SumCosts};

use super::Program;
use crate::output;

/// The size at which protocol 2's circuits are counted, unless another is named: a GPU's largest.
const DEFAULT_SIZE: u8 = 22;

#[derive(clap::Args)]
pub struct Arguments {
    /// Count only this app's circuits
    #[arg(long)]
    app: Option<String>,
    /// Count the circuits of this protocol [default: 1]
    #[arg(long, value_name = "1|2")]
    protocol: Option<Protocol>,
    /// Under protocol 2, count in circuits of 2^N constraints. Larger ones have larger tables, and so cheaper slots [default: 22]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(12..=24))]
    size: Option<u8>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// An app's constraints under protocol 2.
#[derive(Serialize)]
struct Summed {
    #[serde(flatten)]
    costs: SumCosts,
    /// One operation's share of a slot, if a request has several operations.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<usize>,
}

impl fmt::Display for Summed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operation.map_or(Ok(()), |count| write!(f, "{count} an operation; "))?;
        self.costs.fmt(f)
    }
}

pub fn run(arguments: &Arguments, program: &Program) -> Result<()> {
    let Arguments { ref app, protocol, size, json } = *arguments;
    Circuits { app: app.clone(), protocol, ..Circuits::default() }.require_compatible()?;
    let mut apps = match app {
        Some(name) => vec![find_app(&program.registry, name)?],
        None => program.registry.apps().to_vec(),
    };
    if protocol != Some(Protocol::EpochSum) {
        ensure!(
            size.is_none(),
            "--size needs --protocol 2: protocol 1's counts are the same at every size"
        );
        return show(&apps, json, |app| Ok(Costs::of(app)));
    }
    if app.is_none() {
        apps.retain(|app| program.require_no_chain(app.name()).is_ok() && has_short_keys(*app));
    }
    show(&apps, json, |app| {
        let (name, size) = (app.name(), size.unwrap_or(DEFAULT_SIZE));
        ensure!(
            has_short_keys(app),
            "{name} has keys of more than {KEY_BITS} bits, which needs protocol 1"
        );
        let costs = SumCosts::of(app, size);
        let costs =
            costs.with_context(|| format!("no slot of {name} fits in 2^{size} constraints"))?;
        let operation = program.operations(name).map(|count| costs.slot.div_ceil(count));
        Ok(Summed { costs, operation })
    })
}

fn has_short_keys(app: &dyn AnyApp) -> bool {
    app.shape().key_bits <= KEY_BITS
}

fn show<C: Serialize + fmt::Display>(
    apps: &[&'static dyn AnyApp],
    json: bool,
    count: impl Fn(&'static dyn AnyApp) -> Result<C>,
) -> Result<()> {
    let costs =
        apps.iter().map(|&app| Ok((app.name(), count(app)?))).collect::<Result<Vec<_>>>()?;
    if json {
        output::json(&costs.into_iter().collect::<BTreeMap<_, _>>());
    } else {
        costs.iter().for_each(|(name, costs)| say!("{name}: {costs}"));
    }
    Ok(())
}
