//! One module for each suite.

mod arithmetic;
mod audit;
mod e2e;
mod ethereum;
mod execute;
mod farm;
mod kernels;
mod keys;
mod overload;
mod protocols;
mod prover;
mod replica;
mod soak;
mod verify;
mod witness;

use anyhow::Result;

use crate::{Bench, Suite, report::Findings};

pub(crate) fn run(bench: &Bench) -> Result<Findings> {
    match bench.options.suite {
        Suite::Kernels => kernels::run(bench),
        Suite::Arithmetic => arithmetic::run(bench),
        Suite::Prover => prover::run(bench),
        Suite::Keys => keys::run(bench),
        Suite::Witness => witness::run(bench),
        Suite::Execute => execute::run(bench),
        Suite::Audit => audit::run(bench),
        Suite::Verify => verify::run(bench),
        Suite::Replica => replica::run(bench),
        Suite::E2e => e2e::run(bench),
        Suite::Protocols => protocols::run(bench),
        Suite::Ethereum => ethereum::run(bench),
        Suite::Farm => farm::run(bench),
        Suite::Soak => soak::run(bench),
        Suite::Overload => overload::run(bench),
    }
}
