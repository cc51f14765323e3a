//! CUDA kernels for Groth16 on BLS12-381, and their safe wrappers.
//!
//! | Layer | Types | Kernels |
//! |---|---|---|
//! | A whole proof, from a witness to its three sums | [`Prover`], [`HostKey`] | `cuda/sparse.cu` |
//! | Its two algorithms | [`Msm`], [`Ntt`] | `cuda/msm/`, `cuda/field/`, `cuda/ntt.cu` |
//! | A card and its memory | [`devices`], [`Card`], [`Buffer`] | `cuda/runtime.cu` |
//! | Microbenchmarks of other methods | [`Trial`] | `cuda/trials/` |
//!
//! The kernels are compiled in when the build finds nvcc. The API is the same without them, and
//! then [`devices`] and [`Card::open`] fail with [`Unavailable::NotCompiled`].
//!
//! ```no_run
//! use blstrs::{G1Affine, Scalar};
//! use group::CurveAffine;
//! use sumac_gpu_kernels::{Buffer, Card, G1, Method, Msm, devices};
//!
//! let card = Card::open(devices()?[0].ordinal)?;
//! let mut msm = Msm::<G1>::new(&card, &[G1Affine::generator(); 2])?;
//! msm.build_table(1 << 20)?;
//! let scalars = Buffer::from_slice(&card, &[Scalar::from(2), Scalar::from(3)])?;
//! let sum = msm.run(Method::PLAIN, &scalars, &mut msm.workspace()?)?;
//! assert_eq!(sum, G1Affine::generator() * Scalar::from(5));
//! # Ok::<(), sumac_gpu_kernels::Error>(())
//! ```

mod card;
mod device;
mod error;
mod ffi;
mod memory;
mod msm;
mod ntt;
mod prover;
mod settings;
mod sparse;
mod timeline;
mod trials;

pub use card::Card;
pub use device::{Device, devices};
pub use error::{Error, Unavailable};
pub use memory::{Buffer, Plain};
pub use msm::{Adder, Curve, G1, G2, Method, Msm, MsmKind, Plan, Sort, Workspace, witness_like};
pub use ntt::Ntt;
pub use prover::{Failure, Fallback, HostKey, LANES, Prover, Query, Sums, Tuning};
pub use settings::Settings;
pub use timeline::{Stage, StageTimes};
pub use trials::Trial;

/// The architectures with machine code in this build, in increasing order: 90 is sm_90. The last
/// also has PTX, for newer cards. The list is empty in a build without the CUDA kernels.
pub const ARCHITECTURES: &[u32] = include!(concat!(env!("OUT_DIR"), "/architectures.rs"));
