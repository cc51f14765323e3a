//! Microbenchmarks that tell whether a card would prove faster by a method that proofs do not use.
//!
//! Each method runs beside the one that it would replace, and its results are checked against blst.

use std::iter;

use blstrs::{G1Affine, G1Projective, Scalar};
use group::Group;

use crate::msm::{PartialSums, sample};
use crate::timeline::Timeline;
use crate::{Buffer, Card, Error, G1, Method, Msm, Stage, ffi};

/// The threads that either kernel of `cuda/trials/trials.cu` keeps on a multiprocessor.
const RESIDENT_THREADS: usize = 512;
const RESIDENT_WARPS: u32 = RESIDENT_THREADS as u32 / 32;
/// Inputs repeat this many distinct points.
const DISTINCT: usize = 251;

/// A way to multiply in Fp or to add in G1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    /// Multiplications on 32-bit integer limbs, as the Karatsuba adder makes them.
    IntegerLimbs,
    /// Multiplications on 48-bit limbs in FP64.
    FloatLimbs,
    /// Multiplications with half of the warps using each kind of limb.
    BothLimbs,
    /// The additions that Sumac's MSM accumulates, with the Karatsuba adder.
    XyzzAdditions,
    /// Affine additions of points from random places, many to one inversion.
    BatchAffineAdditions,
}

impl Trial {
    /// Measures how many operations `card` does in a second, or returns `None` if a result was wrong.
    ///
    /// The work grows with `scale`. At 256, which is the most, a fast card takes tens of
    /// milliseconds, and the points of an addition do not fit in its cache.
    pub fn run(self, card: &Card, scale: u32) -> Result<Option<f64>, Error> {
        let scale = scale.clamp(1, 256);
        match self {
            Self::IntegerLimbs => multiply(card, scale, 0),
            Self::FloatLimbs => multiply(card, scale, RESIDENT_WARPS),
            Self::BothLimbs => multiply(card, scale, RESIDENT_WARPS / 2),
            Self::XyzzAdditions => add_in_msm(card, scale),
            Self::BatchAffineAdditions => add_in_batches(card, scale),
        }
    }
}

/// `len` points, of which any [`DISTINCT`] in a row have different x.
fn points(len: usize) -> Vec<G1Affine> {
    let step = G1Projective::generator();
    let walk = iter::successors(Some(step), |point| Some(point.double() + step));
    let distinct: Vec<_> = walk.take(DISTINCT).map(G1Affine::from).collect();
    distinct.into_iter().cycle().take(len).collect()
}

/// The seconds that the card takes for what `queue` queues. The first of two runs loads the kernel.
fn time(
    card: &Card,
    mut queue: impl FnMut(&mut Timeline) -> Result<(), Error>,
) -> Result<f64, Error> {
    let mut timeline = Timeline::new(card)?;
    for _ in 0..2 {
        queue(&mut timeline)?;
        timeline.mark(Stage::A)?;
    }
    Ok(timeline.wait()?.total().as_secs_f64())
}

fn multiply(card: &Card, scale: u32, float_warps: u32) -> Result<Option<f64>, Error> {
    let multiprocessors = card.device().multiprocessors;
    let count = multiprocessors as usize * RESIDENT_THREADS * scale.min(32) as usize;
    let (pairs, rounds) = (points(count), scale);
    let (values, taken) = (Buffer::new(card, count)?, Buffer::new(card, 1)?);
    let seconds = time(card, |timeline| {
        values.write(&pairs)?;
        taken.write(&[0])?;
        timeline.start()?;
        // SAFETY: `values` is `count` pairs of field elements, a multiple of 32, and `taken` is zero.
        unsafe {
            ffi::sumac_trial_multiply(
                card.stream().handle(),
                multiprocessors,
                values.address(),
                count as u32,
                rounds,
                float_warps,
                taken.address(),
            )
        }
        .check()
    })?;

    let multiplied =
        |pair: &G1Affine| (0..rounds).fold((pair.x(), pair.y()), |(x, y), _| (x * y, y * (x * y)));
    let expected: Vec<_> = pairs[..DISTINCT].iter().map(multiplied).collect();
    let found = values.to_vec()?.into_iter().map(|pair| (pair.x(), pair.y()));
    let right = found.zip(expected.iter().cycle()).all(|(found, expected)| found == *expected);
    Ok(right.then_some(2.0 * f64::from(rounds) * count as f64 / seconds))
}

fn add_in_msm(card: &Card, scale: u32) -> Result<Option<f64>, Error> {
    let len = 64 * (scale * scale) as usize;
    let (bases, scalars) = (points(len), (0..len).map(sample::wide).collect::<Vec<_>>());
    let mut msm = Msm::<G1>::new(card, &bases)?;
    let (on_card, scratch) =
        (Buffer::from_slice(card, &scalars)?, Buffer::new(card, msm.scratch_len()?)?);
    msm.build_table(card.free_bytes()? / 2)?;
    let (mut sums, mut timeline) = (PartialSums::new(card)?, Timeline::new(card)?);
    let mut run =
        || msm.run_in(Method::LEAN, on_card.whole(), scratch.whole(), &mut sums, &mut timeline);
    let (sum, times) = run().and_then(|_| run())?;

    let weight = |first| scalars.iter().skip(first).step_by(DISTINCT).sum::<Scalar>();
    let terms = bases.iter().take(DISTINCT).enumerate().map(|(first, base)| base * weight(first));
    let additions = len as f64 * f64::from(msm.plan().windows);
    Ok((sum == terms.sum()).then_some(additions / times.of(Stage::A).as_secs_f64()))
}

fn add_in_batches(card: &Card, batch: u32) -> Result<Option<f64>, Error> {
    let threads = card.device().multiprocessors as usize * RESIDENT_THREADS;
    let (count, periods) = (threads * batch as usize, (batch * batch) as usize);
    let points = points(periods * DISTINCT);
    let pair = |index: usize| {
        let random = |part| sample::scramble((4 * index + part) as u64) as usize;
        let first = random(0) % DISTINCT;
        let second = (first + 1 + random(1) % (DISTINCT - 1)) % DISTINCT;
        [(2, first), (3, second)].map(|(part, at)| (random(part) % periods * DISTINCT + at) as u32)
    };
    let pairs: Vec<_> = (0..count).map(pair).collect();
    let on_card = (Buffer::from_slice(card, &points)?, Buffer::from_slice(card, &pairs)?);
    let (stream, sums) = (card.stream().handle(), Buffer::new(card, count)?);
    let seconds = time(card, |timeline| {
        timeline.start()?;
        let (points, pairs, sums) = (on_card.0.address(), on_card.1.address(), sums.address());
        // SAFETY: there are `threads · batch` pairs and sums, `threads` is a multiple of 128, and
        // every pair is of indices into the points.
        unsafe { ffi::sumac_trial_batch_affine(stream, points, pairs, threads as u32, batch, sums) }
            .check()
    })?;

    // A thread's sums share one inversion, so a sample of them shows any fault in it.
    let right = pairs.iter().zip(sums.to_vec()?).step_by(DISTINCT).all(|(&[p, q], sum)| {
        G1Projective::from(points[p as usize]) + points[q as usize] == G1Projective::from(sum)
    });
    Ok(right.then_some(count as f64 / seconds))
}
