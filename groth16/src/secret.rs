//! Secret scalars: a trapdoor, a ceremony's contribution, or the blinding of a proof.
//!
//! A secret is wiped when it is dropped, so on an error or a panic too. Vectors of scalars that are
//! derived from secrets are `Zeroizing`, and never grow, because growing would leave a copy behind.
//!
//! Wiping cannot reach the copies that moves and arithmetic leave in registers and on threads'
//! stacks, or pages that were swapped out. Setup also frees partial sums of points unwiped, and those
//! reveal some digits of its scalars. So make keys that matter in a process that exits afterwards.

use ff::Field;
use group::{Curve, CurveAffine};
use rand::{rand_core::UnwrapErr, rngs::SysRng};
use zeroize::Zeroizing;

use crate::F;

/// A scalar that cannot be printed, cloned or serialised. It is boxed so that a move copies nothing.
pub(crate) struct Secret(Box<Zeroizing<F>>);

impl Secret {
    pub fn new(scalar: F) -> Self {
        Self(Box::new(Zeroizing::new(scalar)))
    }

    /// Draws a non-zero secret straight from the operating system, so that no seed stays in memory.
    pub fn random() -> Self {
        loop {
            let secret = Self::new(F::random(&mut UnwrapErr(SysRng)));
            if !secret.0.is_zero_vartime() {
                return secret;
            }
        }
    }

    pub fn expose(&self) -> &F {
        &self.0
    }

    /// Inverts the secret, which must not be zero.
    pub fn inverse(&self) -> Self {
        Self::new(self.0.invert().expect("the secret is not zero"))
    }

    /// Multiplies `point` by the secret, with blst's constant-time multiplication.
    pub fn times<G: CurveAffine<Scalar = F>>(&self, point: G) -> G {
        (point * self.expose()).to_affine()
    }
}
