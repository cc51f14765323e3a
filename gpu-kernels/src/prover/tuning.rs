//! Sharing the card's free memory among tables, and picking the faster MSM for each query.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::key::{ResidentKey, ResidentQuery, Scratch};
use crate::msm::{PartialSums, sample};
use crate::{Card, Curve, Error, MsmKind, Plan, Settings};

/// Tables leave this fraction of the card free, for CUDA to load kernels and their stacks into.
const HEADROOM_DIVISOR: u64 = 32;
/// The first run of a kernel also loads it, so the best of two is taken.
const TIMED_RUNS: usize = 2;

/// What was chosen for one MSM of one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// The key's index.
    pub key: usize,
    /// `a`, `b` or `hl`.
    pub query: &'static str,
    /// The MSM that proofs use.
    pub kind: MsmKind,
    /// The shape of ours. It has no table if sppark's was chosen.
    pub plan: Plan,
    /// The card memory that its table takes.
    pub table_bytes: u64,
    /// What calibration measured for ours and for sppark's, unless the choice was forced.
    pub times: Option<[Duration; 2]>,
}

/// What tuning a query takes, besides the query.
struct Bench<'a> {
    forced: Option<MsmKind>,
    scratch: &'a Scratch,
    partial_sums: PartialSums,
}

/// A query of either group.
trait Tunable {
    fn row_bytes(&self) -> u64;

    /// Builds a table of at most `table_bytes` and chooses the MSM.
    fn tune(&mut self, name: Name, table_bytes: u64, bench: &mut Bench) -> Result<Tuning, Error>;
}

/// A key's index, and which of its queries.
type Name = (usize, &'static str);

/// Tunes every query, and reports on each in the order of the keys.
///
/// Each query's share of the memory is in proportion to its bases, so when memory is short all get
/// about as many rows: the first rows of a table save the most. The largest go first, and what one
/// leaves unused passes to the rest.
pub(super) fn tune(
    card: &Card,
    keys: &mut [ResidentKey],
    scratch: &Scratch,
    settings: &Settings,
) -> Result<Vec<Tuning>, Error> {
    let mut queries: Vec<(Name, &mut dyn Tunable)> = Vec::new();
    for (index, ResidentKey { a, b, hl, .. }) in keys.iter_mut().enumerate() {
        queries.extend([((index, "a"), a as _), ((index, "b"), b as _), ((index, "hl"), hl as _)]);
    }
    queries.sort_by_key(|(_, query)| Reverse(query.row_bytes()));

    let mut bench = Bench { forced: settings.msm, scratch, partial_sums: PartialSums::new(card)? };
    let spare = card.free_bytes()?.saturating_sub(card.device().memory_bytes / HEADROOM_DIVISOR);
    let mut budget = spare.min(settings.table_bytes.unwrap_or(u64::MAX));
    let mut untuned_bytes: u64 = queries.iter().map(|(_, query)| query.row_bytes()).sum();

    let mut report = Vec::new();
    for (name, query) in queries {
        let rows = budget.checked_div(untuned_bytes).unwrap_or(0);
        let tuning = query.tune(name, rows * query.row_bytes(), &mut bench)?;
        tracing::debug!(card = card.device().ordinal, ?tuning, "chose an MSM");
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

    fn tune(&mut self, name: Name, table_bytes: u64, bench: &mut Bench) -> Result<Tuning, Error> {
        if bench.forced != Some(MsmKind::Sppark) {
            self.msm.build_table(table_bytes)?;
        }
        let mut times = None;
        self.kind = match bench.forced {
            Some(kind) => kind,
            None => {
                let [ours, stock] = *times.insert(calibrate(self, bench)?);
                if ours <= stock { MsmKind::Sumac } else { MsmKind::Sppark }
            }
        };
        if self.kind == MsmKind::Sppark {
            self.msm.build_table(0)?;
        }
        let (plan, table_bytes) = (self.msm.plan(), self.msm.table_bytes());
        Ok(Tuning { key: name.0, query: name.1, kind: self.kind, plan, table_bytes, times })
    }
}

/// Times ours and sppark's on the query's own bases, and checks that they agree.
fn calibrate<G: Curve>(
    query: &ResidentQuery<G>,
    bench: &mut Bench,
) -> Result<[Duration; 2], Error> {
    let (len, Scratch { scalars, arena }) = (query.msm.len(), bench.scratch);
    // A quotient's coefficients are of full width whatever the witness is.
    let mut sample: Vec<_> = (len..len + query.quotient_len).map(sample::wide).collect();
    sample.extend(sample::witness_like(len - query.quotient_len));
    scalars.write(&sample)?;

    let (mut times, mut first_sum) = ([Duration::MAX; 2], None);
    for _ in 0..TIMED_RUNS {
        for (kind, best) in [MsmKind::Sumac, MsmKind::Sppark].into_iter().zip(&mut times) {
            let started = Instant::now();
            let sum = query.msm.run_in(
                kind,
                scalars.span(..len),
                arena.span(..),
                &mut bench.partial_sums,
            )?;
            *best = started.elapsed().min(*best);
            if *first_sum.get_or_insert(sum) != sum {
                return Err(Error::Disagreement);
            }
        }
    }
    Ok(times)
}
