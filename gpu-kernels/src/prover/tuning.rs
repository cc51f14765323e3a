//! Sharing the card's free memory among tables, and picking the fastest method for each query.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::calibration::{Calibrator, Fallback, Setback};
use super::key::{ResidentKey, ResidentQuery, Scratch};
use crate::{Card, Curve, Error, Method, MsmKind, Plan, Settings};

/// Tables leave this fraction of the card free, for CUDA to load kernels and their stacks into.
const HEADROOM_DIVISOR: u64 = 32;

/// What was chosen for one MSM of one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// The key's index.
    pub key: usize,
    /// The query's name: `a`, `b`, `early` or `hl`.
    pub query: &'static str,
    /// The method that proofs use.
    pub method: Method,
    /// The plan of Sumac's MSM. It has no table if sppark's MSM was chosen.
    pub plan: Plan,
    /// The card memory that the query's table takes.
    pub table_bytes: u64,
    /// How long the table took to build.
    pub table_time: Duration,
    /// What calibration measured for each method. It is empty if there was only one to choose.
    pub times: Vec<(Method, Duration)>,
}

impl Tuning {
    fn log(&self, card: &Card) {
        let time = |(method, time): &(Method, Duration)| format!("{method} {time:.2?}");
        let calibration: Vec<_> = self.times.iter().map(time).collect();
        tracing::info!(
            card = card.device().ordinal,
            key = self.key,
            query = self.query,
            points = self.plan.points,
            msm = %self.method,
            window_bits = self.plan.window_bits,
            table_rows = self.plan.rows,
            table_mib = self.table_bytes >> 20,
            table_time = ?self.table_time,
            calibration = calibration.join("; "),
            "chose an MSM"
        );
    }
}

/// A query of either group.
trait Tunable {
    fn row_bytes(&self) -> u64;

    fn drop_table(&mut self) -> Result<(), Error>;

    /// Builds a table of at most `bytes` and chooses the MSM.
    fn tune(
        &mut self,
        name: Name,
        bytes: u64,
        calibrator: &mut Calibrator,
    ) -> Result<Tuning, Setback>;
}

/// A key's index, and which of its queries.
type Name = (usize, &'static str);

/// Tunes every query, and reports on each in the order of the keys.
///
/// A method that fails on one query is trusted with none, so all are tuned again without it.
pub(super) fn tune(
    card: &Card,
    keys: &mut [ResidentKey],
    scratch: &Scratch,
    settings: &Settings,
) -> Result<(Vec<Tuning>, Option<Fallback>), Error> {
    let mut queries: Vec<(Name, &mut dyn Tunable)> = Vec::new();
    for (index, ResidentKey { a, b, hl, early, .. }) in keys.iter_mut().enumerate() {
        queries.extend([((index, "a"), a as _), ((index, "b"), b as _), ((index, "hl"), hl as _)]);
        queries.extend(early.as_mut().map(|early| ((index, "early"), early as _)));
    }
    queries.sort_by_key(|(_, query)| Reverse(query.row_bytes()));

    let methods = match settings.msm {
        None => Method::CALIBRATED.into(),
        Some(MsmKind::Sumac) => vec![Method::PLAIN],
        Some(MsmKind::Sppark) => vec![Method::Sppark],
    };
    let mut calibrator = Calibrator::new(card, scratch, methods)?;
    let mut failures = Vec::new();
    // This ends, because each setback removes a method.
    let report = loop {
        match share_memory(card, &mut queries, settings.table_bytes, &mut calibrator) {
            Ok(report) => break report,
            Err(Setback::Card(error)) => return Err(error),
            Err(Setback::Methods(more)) => failures.extend(more),
        }
        calibrator.methods.retain(|method| failures.iter().all(|failed| failed.method != *method));
        queries.iter_mut().try_for_each(|(_, query)| query.drop_table())?;
    };
    let fallback =
        (!failures.is_empty()).then_some(Fallback { failures, remaining: calibrator.methods });
    if let Some(fallback) = &fallback {
        tracing::warn!(card = card.device().ordinal, "{fallback}");
    }
    Ok((report, fallback))
}

/// Tunes `queries`, which have no tables and are in order of size, the largest first.
///
/// Each query's share of the memory is in proportion to its bases, so when memory is short all get
/// about as many rows: the first rows of a table save the most. What one leaves unused passes to
/// the rest.
fn share_memory(
    card: &Card,
    queries: &mut [(Name, &mut dyn Tunable)],
    most_bytes: Option<u64>,
    calibrator: &mut Calibrator,
) -> Result<Vec<Tuning>, Setback> {
    let spare = card.free_bytes()?.saturating_sub(card.device().memory_bytes / HEADROOM_DIVISOR);
    let mut budget = spare.min(most_bytes.unwrap_or(u64::MAX));
    let mut untuned_bytes: u64 = queries.iter().map(|(_, query)| query.row_bytes()).sum();

    let mut report = Vec::new();
    for (name, query) in queries {
        let rows = budget.checked_div(untuned_bytes).unwrap_or(0);
        let tuning = query.tune(*name, rows * query.row_bytes(), calibrator)?;
        tuning.log(card);
        budget -= tuning.table_bytes;
        untuned_bytes -= query.row_bytes();
        report.push(tuning);
    }
    report.sort_by_key(|tuning| (tuning.key, tuning.query));
    Ok(report)
}

impl<G: Curve> Tunable for ResidentQuery<G> {
    fn row_bytes(&self) -> u64 {
        self.msm.row_bytes()
    }

    fn drop_table(&mut self) -> Result<(), Error> {
        self.msm.build_table(0)
    }

    fn tune(
        &mut self,
        name: Name,
        bytes: u64,
        calibrator: &mut Calibrator,
    ) -> Result<Tuning, Setback> {
        let (started, methods) = (Instant::now(), &calibrator.methods[..]);
        let ours: Vec<_> = methods.iter().copied().filter(|&one| one != Method::Sppark).collect();
        if !ours.is_empty() {
            self.msm.build_table(bytes).map_err(|error| {
                if ours == methods { error.into() } else { Setback::of(&ours, error) }
            })?;
        }
        let (table_time, mut times) = (started.elapsed(), Vec::new());
        self.method = methods[0];
        if methods.len() > 1 {
            let timings = calibrator.run(self)?;
            (self.method, times) = (timings.fastest(), timings.totals());
        }
        if self.method == Method::Sppark {
            self.drop_table()?;
        }
        let ((key, query), plan, table_bytes) = (name, self.msm.plan(), self.msm.table_bytes());
        Ok(Tuning { key, query, method: self.method, plan, table_bytes, table_time, times })
    }
}
