//! Running each method on a query's own bases, to learn which is fastest and that all are right.

use std::fmt;
use std::time::Duration;

use super::key::{ResidentQuery, Scratch};
use crate::msm::{PartialSums, sample};
use crate::timeline::Timeline;
use crate::{Card, Curve, Error, Method, Stage, StageTimes};

/// The first run of a kernel also loads it, so the best of two is taken.
const TIMED_RUNS: usize = 2;

/// A method that failed calibration. The card then uses it for no query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The method that failed.
    pub method: Method,
    /// What the method did wrong, as the rest of a sentence that begins with its name.
    pub cause: String,
}

/// The methods that failed calibration on a card, and those that are left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fallback {
    /// The methods that failed, of which there is at least one.
    pub failures: Vec<Failure>,
    /// The methods that are left, of which there is at least one.
    pub remaining: Vec<Method>,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remaining: Vec<_> = self.remaining.iter().map(Method::to_string).collect();
        let failure = |Failure { method, cause }: &Failure| format!("{method} {cause}");
        let failures: Vec<_> = self.failures.iter().map(failure).collect();
        write!(f, "the MSM is {}, because {}", remaining.join(" or "), failures.join(", and "))
    }
}

/// Why a query could not be tuned.
pub(super) enum Setback {
    /// Some of the methods are unfit, and others are left.
    Methods(Vec<Failure>),
    /// No choice of method would help this process.
    Card(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Card(error)
    }
}

impl Setback {
    /// For an error in work that `methods` depend on. They are of one kind, and not all there are.
    pub fn of(methods: &[Method], error: Error) -> Self {
        match error {
            Error::Failed { .. } => Self::blaming(methods, &format!("failed: {error}")),
            Error::Lost { code, message } => {
                let remedy = if methods == [Method::Sppark] || methods == [Method::LEAN] {
                    "SUMAC_CUDA_MSM=sumac"
                } else {
                    "SUMAC_CUDA_MSM=sppark"
                };
                let message = format!(
                    "the MSM {} faulted in calibration (try {remedy}): {message}",
                    methods[0]
                );
                Self::Card(Error::Lost { code, message })
            }
            _ => Self::Card(error),
        }
    }

    fn blaming(methods: &[Method], cause: &str) -> Self {
        let failure = |&method| Failure { method, cause: cause.into() };
        Self::Methods(methods.iter().map(failure).collect())
    }
}

/// The best run of each method on one query.
pub(super) struct Timings(Vec<(Method, StageTimes)>);

impl Timings {
    pub fn totals(&self) -> Vec<(Method, Duration)> {
        self.0.iter().map(|(method, times)| (*method, times.total())).collect()
    }

    /// Our fastest sort with our fastest adder, unless sppark's MSM was faster than the two together.
    pub fn fastest(&self) -> Method {
        let (mut sorts, mut adders, mut finalists) = (Vec::new(), Vec::new(), Vec::new());
        for &(method, times) in &self.0 {
            let (sorting, total) = (times.of(Stage::Sort), times.total());
            if let Method::Sumac(sort, adder) = method {
                sorts.push((sorting, sort));
                adders.push((total - sorting, adder));
            } else {
                finalists.push((total, method));
            }
        }
        let ours = sorts.into_iter().min().zip(adders.into_iter().min());
        finalists
            .extend(ours.map(|(sort, adder)| (sort.0 + adder.0, Method::Sumac(sort.1, adder.1))));
        finalists.into_iter().min().expect("at least one method was timed").1
    }
}

/// The methods that calibration chooses among, and the memory that it works in.
pub(super) struct Calibrator<'a> {
    /// Those still in the running: at least one.
    pub methods: Vec<Method>,
    scratch: &'a Scratch,
    partial_sums: PartialSums,
    timeline: Timeline,
}

impl<'a> Calibrator<'a> {
    pub fn new(card: &Card, scratch: &'a Scratch, methods: Vec<Method>) -> Result<Self, Error> {
        let (partial_sums, timeline) = (PartialSums::new(card)?, Timeline::new(card)?);
        Ok(Self { methods, scratch, partial_sums, timeline })
    }

    /// Times the methods, if they agree.
    ///
    /// If they do not, the host computes the sum too. Only a method that matches it can give proofs
    /// that verify. A trial proof could not tell as much: there is no witness yet for a key of this
    /// size, and a small key takes other paths through the kernels.
    pub fn run<G: Curve>(&mut self, query: &ResidentQuery<G>) -> Result<Timings, Setback> {
        let (len, Scratch { scalars, arena }) = (query.msm.len(), self.scratch);
        // A quotient's coefficients are of full width whatever the witness is.
        let mut sample: Vec<_> = (len..len + query.quotient_len).map(sample::wide).collect();
        sample.extend(sample::witness_like(len - query.quotient_len));
        scalars.write(&sample)?;

        let (mut timings, mut sums) = (Vec::new(), Vec::new());
        for &method in &self.methods {
            let mut runs = Vec::new();
            for _ in 0..TIMED_RUNS {
                let (scalars, arena) = (scalars.span(0..len), arena.whole());
                let (sum, times) = query
                    .msm
                    .run_in(method, scalars, arena, &mut self.partial_sums, &mut self.timeline)
                    .map_err(|error| Setback::of(&[method], error))?;
                runs.push(times);
                sums.push((method, sum));
            }
            timings
                .extend(runs.into_iter().min_by_key(StageTimes::total).map(|best| (method, best)));
        }
        if sums.iter().all(|(_, sum)| *sum == sums[0].1) {
            return Ok(Timings(timings));
        }

        let right = query.msm.run_on_host(&sample)?;
        let mut wrong: Vec<_> = sums.iter().filter(|run| run.1 != right).map(|run| run.0).collect();
        wrong.dedup();
        if wrong == self.methods {
            return Err(Error::WrongSums.into());
        }
        Err(Setback::blaming(&wrong, &format!("gave a wrong sum of {len} points")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Adder, Sort};

    fn fastest(runs: &[(Method, u64, u64)]) -> Method {
        let times = |&(method, sorting, adding): &(Method, u64, u64)| {
            let mut times = StageTimes::default();
            times.count(Stage::Sort, Duration::from_millis(sorting));
            times.count(Stage::A, Duration::from_millis(adding));
            (method, times)
        };
        Timings(runs.iter().map(times).collect()).fastest()
    }

    #[test]
    fn the_sort_and_the_adder_are_each_chosen_by_their_own_times() {
        use Method::{Sppark, Sumac};
        for ([plain, lean], sppark, expected) in [
            ([(9, 30), (3, 25)], 60, Method::LEAN),
            ([(3, 25), (9, 30)], 60, Method::PLAIN),
            ([(9, 25), (3, 30)], 29, Sumac(Sort::Partitioned, Adder::Schoolbook)),
            ([(3, 30), (9, 25)], 29, Sumac(Sort::Direct, Adder::Karatsuba)),
            ([(3, 30), (9, 25)], 27, Sppark),
        ] {
            let ours = [(Method::PLAIN, plain.0, plain.1), (Method::LEAN, lean.0, lean.1)];
            assert_eq!(fastest(&[ours[0], ours[1], (Sppark, 0, sppark)]), expected);
        }
    }
}
