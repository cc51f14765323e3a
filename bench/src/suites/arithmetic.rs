//! `arithmetic`: two methods that proofs do not use, each beside the one that it would replace.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sumac_gpu_kernels::{Card, Trial, devices};

use crate::{
    Bench,
    report::{Findings, Table, number},
};

/// The first method of each list is the one that proofs use.
const MULTIPLICATIONS: [(&str, Trial); 3] = [
    ("Fp multiplications, integer limbs", Trial::IntegerLimbs),
    ("Fp multiplications, FP64 limbs", Trial::FloatLimbs),
    ("Fp multiplications, half of the warps each way", Trial::BothLimbs),
];
const ADDITIONS: [(&str, Trial); 2] = [
    ("G1 additions, XYZZ", Trial::XyzzAdditions),
    ("G1 additions, batch-affine", Trial::BatchAffineAdditions),
];

#[derive(Serialize)]
struct Figures {
    methods: Vec<Method>,
}

#[derive(Serialize)]
struct Method {
    name: &'static str,
    per_second: f64,
    /// The rate over that of the method that proofs use for the same operation.
    speedup: f64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    ensure!(bench.has_card(), "arithmetic times a GPU, so it needs the CUDA back end");
    let (card, scale) = (Card::open(devices()?[0].ordinal)?, bench.pick([2, 128, 256]));
    let mut methods = Vec::new();
    for rivals in [&MULTIPLICATIONS[..], &ADDITIONS] {
        let mut in_use = None;
        for &(name, trial) in rivals {
            progress!("{name}");
            let per_second =
                trial.run(&card, scale)?.with_context(|| format!("{name}: a result is wrong"))?;
            let speedup = per_second / *in_use.get_or_insert(per_second);
            methods.push(Method { name, per_second, speedup });
        }
    }
    let figures = Figures { methods };
    let table = Table::new(&figures.methods, "", |method| method.name)
        .column("billions a second", |method| number(method.per_second / 1e9))
        .column("speed-up", |method| number(method.speedup));
    Findings::new(&figures, &[&table])
}
