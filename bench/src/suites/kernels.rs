//! `kernels`: the two MSMs and the NTT, on the CPU and on the first card. All results have to agree.

use std::iter;

use anyhow::{Result, ensure};
use ff::Field;
use group::Group;
use rand::{SeedableRng, rngs::StdRng};
use rayon::prelude::*;
use serde::Serialize;
use sumac_gpu_kernels::{
    Buffer, Card, Curve, G1, G2, Method, Msm, Ntt, Settings, devices, witness_like,
};
use sumac_groth16::{F, cpu};

use crate::{
    Bench,
    measure::fastest,
    report::{Findings, Table, number, optional},
};

#[derive(Serialize)]
struct Figures {
    log_size: u8,
    kernels: Vec<Kernel>,
}

#[derive(Default, Serialize)]
struct Kernel {
    name: String,
    cpu_seconds: f64,
    /// Our MSM by the faster of its two methods, or sppark's NTT.
    card_seconds: Option<f64>,
    /// Our MSM with the direct sort and the schoolbook adder.
    plain_seconds: Option<f64>,
    /// Our MSM with the partitioned sort and the Karatsuba adder.
    lean_seconds: Option<f64>,
    /// Stock sppark's MSM, over the same resident bases.
    sppark_seconds: Option<f64>,
    speedup_over_sppark: Option<f64>,
    table_bytes: Option<u64>,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let log_size = bench.log_size([6, 17, if bench.has_card() { 22 } else { 18 }]);
    let card = if bench.has_card() { Some(Card::open(devices()?[0].ordinal)?) } else { None };
    let mut rng = StdRng::seed_from_u64(1);
    let dense: Vec<_> = (0..1 << log_size).map(|_| F::random(&mut rng)).collect();
    let mixes = [("dense", &dense[..]), ("witness-like", &witness_like(dense.len()))];

    let mut kernels = msm::<G1>("G1", cpu::msm_g1, &mixes, card.as_ref())?;
    kernels.extend(msm::<G2>("G2", cpu::msm_g2, &mixes, card.as_ref())?);
    kernels.push(ntt(&dense, card.as_ref())?);

    let figures = Figures { log_size, kernels };
    let milliseconds = |seconds: Option<f64>| optional(seconds.map(|seconds| 1e3 * seconds));
    let points = format!("ms for 2^{log_size} points");
    let table = Table::new(&figures.kernels, &points, |kernel| kernel.name.clone())
        .column("CPU", |kernel| number(1e3 * kernel.cpu_seconds))
        .column("card", |kernel| milliseconds(kernel.card_seconds))
        .column("plain", |kernel| milliseconds(kernel.plain_seconds))
        .column("lean", |kernel| milliseconds(kernel.lean_seconds))
        .column("stock sppark", |kernel| milliseconds(kernel.sppark_seconds))
        .column("speed-up", |kernel| optional(kernel.speedup_over_sppark));
    Findings::new(&figures, &[&table])
}

fn msm<G: Curve>(
    group: &str,
    on_cpu: fn(&[G::Affine], &[F]) -> G::Projective,
    mixes: &[(&str, &[F])],
    card: Option<&Card>,
) -> Result<Vec<Kernel>>
where
    G::Affine: From<G::Projective> + Send,
{
    progress!("The MSM in {group}");
    let bases = bases::<G>(mixes[0].1.len());
    let resident = card.map(|card| {
        let mut msm = Msm::<G>::new(card, &bases)?;
        let workspace = msm.workspace()?;
        msm.build_table(Settings::from_env()?.table_bytes.unwrap_or(card.free_bytes()? / 2))?;
        anyhow::Ok((card, msm, workspace))
    });
    let mut resident = resident.transpose()?;

    let measure = |&(mix, scalars): &(&str, &[F])| {
        let (expected, cpu_seconds) = fastest(|| Ok(on_cpu(&bases, scalars)))?;
        let name = format!("{group} MSM, {mix}");
        let mut kernel = Kernel { name, cpu_seconds, ..Kernel::default() };
        if let Some((card, msm, workspace)) = &mut resident {
            let scalars = Buffer::from_slice(card, scalars)?;
            let mut time = |method| {
                let (sum, seconds) = fastest(|| Ok(msm.run(method, &scalars, workspace)?))?;
                ensure!(sum == expected, "the MSM {method} in {group} disagrees with the CPU's");
                Ok(seconds)
            };
            let (plain, lean) = (time(Method::PLAIN)?, time(Method::LEAN)?);
            let (ours, stock) = (plain.min(lean), time(Method::Sppark)?);
            (kernel.plain_seconds, kernel.lean_seconds) = (Some(plain), Some(lean));
            (kernel.card_seconds, kernel.sppark_seconds) = (Some(ours), Some(stock));
            kernel.speedup_over_sppark = Some(stock / ours);
            kernel.table_bytes = Some(msm.table_bytes());
        }
        Ok(kernel)
    };
    mixes.iter().map(measure).collect()
}

/// Unrelated points, at the cost of two group operations each.
fn bases<G: Curve>(count: usize) -> Vec<G::Affine>
where
    G::Affine: From<G::Projective> + Send,
{
    const WALK: usize = 1024;
    let step = G::Projective::generator();
    let walk = |first: usize| {
        let start = step * F::random(&mut StdRng::seed_from_u64(first as u64));
        let points = iter::successors(Some(start), move |point| Some(point.double() + step));
        points.take(WALK.min(count - first)).map(G::Affine::from)
    };
    (0..count).into_par_iter().step_by(WALK).flat_map_iter(walk).collect()
}

fn ntt(coefficients: &[F], card: Option<&Card>) -> Result<Kernel> {
    progress!("The NTT");
    let domain = cpu::Domain::new(coefficients.len().ilog2());
    let mut expected = coefficients.to_vec();
    domain.evaluate(&mut expected);
    let mut values = expected.clone();
    let ((), cpu_seconds) = fastest(|| {
        domain.evaluate(&mut values);
        Ok(())
    })?;
    let mut kernel = Kernel { name: "NTT".to_owned(), cpu_seconds, ..Kernel::default() };

    if let Some(card) = card {
        let (ntt, mut values) = (Ntt::new(card)?, Buffer::from_slice(card, coefficients)?);
        ntt.evaluate(&mut values)?;
        ensure!(values.to_vec()? == expected, "the card's NTT disagrees with the CPU's");
        let transform = || Ok(ntt.evaluate(&mut values).and_then(|()| card.wait())?);
        kernel.card_seconds = Some(fastest(transform)?.1);
    }
    Ok(kernel)
}
