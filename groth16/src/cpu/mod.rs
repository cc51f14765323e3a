//! The arithmetic of the CPU back end and of setup, on every core of rayon's pool.
//!
//! Nearly all of the time goes into one operation: adding many pairs of affine points with one
//! shared inversion (`affine`). `buckets` turns any stream of additions into such batches, and
//! `msm`, `fixed_base`, `columns` and `subgroup` are four ways of feeding it.
//!
//! Nothing here runs in constant time: timing and memory accesses depend on the scalars.

mod affine;
mod buckets;
mod columns;
mod digits;
mod fixed_base;
mod msm;
mod ntt;
mod subgroup;

pub(crate) use affine::add_distinct;
pub(crate) use columns::column_sums;
pub(crate) use fixed_base::Generator;
pub(crate) use msm::msm;
pub use msm::{msm_g1, msm_g2};
pub use ntt::Domain;
pub(crate) use ntt::{powers, reverse_bits, root_of_unity};
pub(crate) use subgroup::all_in_subgroup;
