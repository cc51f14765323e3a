//! A multi-party setup, which is sound if any one party destroys its secrets: phase 2 of Bowe, Gabizon
//! and Miers, "Scalable Multi-party Computation for zk-SNARK Parameters in the Random Beacon Model"
//! (BGM17). See docs/ceremony.md#who-does-what.
//!
//! A public phase 1 fixes `τ`, `α` and `β`. [`begin`] derives each circuit's key from it, with
//! `γ = δ = 1`. [`Ceremony::contribute`] multiplies each circuit's `δ` by a fresh secret, and divides
//! its H and L queries by that secret. A [`Verifier`] checks every step, and is the only source of keys.
//!
//! A circuit in two rounds also has an `η`, which divides the bases of its early variables. Each
//! contribution multiplies `η` by a secret of its own. See docs/protocol-2.md#groth16-in-two-rounds.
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
mod ratio;
mod rehearsal;
mod steps;
mod text;
mod transcript;

pub use contribution::{Contribution, Hash};
pub use error::{CeremonyError, FileError, Flaw, Invalid, MAX_CIRCUITS, MAX_CONTRIBUTIONS};
pub use file::Ceremony;
pub use fold::Folded;
pub use phase1::{Phase1, Phase1Folder};
pub use published::is_published;
pub use rehearsal::write_rehearsal;
pub use steps::{Progress, Verifier, begin};
pub use text::{InvalidText, Text};
pub use transcript::{CircuitEntry, Rounds, Transcript};
