//! A multi-party setup, which is sound if any one party destroys its secrets: phase 2 of Bowe, Gabizon
//! and Miers, "Scalable Multi-party Computation for zk-SNARK Parameters in the Random Beacon Model"
//! (BGM17). See docs/ceremony.md#who-does-what.
//!
//! A public phase 1 fixes `τ`, `α` and `β`. [`begin`] derives each circuit's key from it, with
//! `γ = δ = 1`. [`Ceremony::contribute`] multiplies each circuit's `δ` by a fresh secret, and divides
//! its H and L queries by that secret. A [`Verifier`] checks every step, and is the only source of keys.
//!
//! Every step holds one circuit in memory at a time.
//!
//! ```
//! use sumac_groth16::ceremony::{Ceremony, Phase1Folder, Verifier, begin, write_rehearsal};
//! use sumac_groth16::{R1cs, Trapdoor, synthetic::DenseCircuit};
//!
//! let folder = tempfile::tempdir()?;
//! let (path, quiet) = (folder.path().join("ceremony"), &|_, _, _| ());
//! let compile = || R1cs::compile(DenseCircuit::filling(4));
//! write_rehearsal(folder.path(), 4, &Trapdoor::random())?;
//! let phase1 = || Phase1Folder::new(folder.path());
//!
//! begin(&path, "an example".parse()?, phase1(), [compile()].into_iter(), quiet)?;
//! Ceremony::open(&path)?.contribute("the auditor".parse()?, &path, quiet)?;
//! let key = Verifier::new(Ceremony::open(&path)?, phase1(), 1)?.next_key(compile()?, quiet)?;
//! assert_eq!(key.check(), Ok(()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contribution;
mod error;
mod file;
mod fold;
mod phase1;
mod published;
mod queries;
mod rehearsal;
mod steps;
mod text;
mod transcript;

use blstrs::{Bls12, G1Affine, G2Affine, Gt};
use ff::Field;
use group::Group;
use pairing::{MillerLoopResult, MultiMillerLoop};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::F;

pub use contribution::Contribution;
pub use error::{CeremonyError, FileError, Flaw, Invalid};
pub use file::Ceremony;
pub use fold::Folded;
pub use phase1::{Phase1, Phase1Folder};
pub use published::is_published;
pub use rehearsal::write_rehearsal;
pub use steps::{Verifier, begin};
pub use text::{InvalidText, Text};
pub use transcript::{Circuit, Hash, MAX_CIRCUITS, MAX_CONTRIBUTIONS, Transcript};

/// A progress callback. Its arguments are the current circuit's index from 0, the work done on that
/// circuit, and the circuit's total work. It is called from one thread at a time.
pub type Progress<'a> = dyn Fn(usize, u64, u64) + Sync + 'a;

/// Counts the work on one circuit for a [`Progress`].
struct Meter<'a> {
    progress: &'a Progress<'a>,
    circuit: usize,
    done: Mutex<u64>,
    total: u64,
}

impl<'a> Meter<'a> {
    fn start(progress: &'a Progress<'a>, circuit: usize, total: usize) -> Self {
        progress(circuit, 0, total as u64);
        Self { progress, circuit, done: Mutex::new(0), total: total as u64 }
    }

    fn advance(&self, work: usize) {
        let mut done = self.done.lock();
        *done += work as u64;
        (self.progress)(self.circuit, *done, self.total);
    }
}

/// Whether one scalar takes `p` to `p′` in G1 and `q` to `q′` in G2: `e(p′, q) = e(p, q′)`.
fn same_ratio([p, p_scaled]: [G1Affine; 2], [q, q_scaled]: [G2Affine; 2]) -> bool {
    let quotient = Bls12::multi_miller_loop(&[(&p_scaled, &q.into()), (&-p, &q_scaled.into())]);
    quotient.final_exponentiation() == Gt::identity()
}

/// Weights for a random linear combination, drawn after the points that they weigh have been read.
/// If any one of many linear equations fails in a group of prime order `r`, their weighted sum
/// holds with probability `1/r`.
fn random_weights(count: usize) -> Vec<F> {
    (0..count).into_par_iter().map_init(rand::rng, |rng, _| F::random(rng)).collect()
}

fn require<E>(holds: bool, error: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(error) }
}
