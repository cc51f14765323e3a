//! The checks that reading a key leaves out, for a key that someone else made.

use blstrs::{G1Affine, G2Affine, pairing};
use group::CurveAffine;

use super::ProvingKey;
use crate::{cpu::all_in_subgroup, require};

/// Why a well-formed key must not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidKey {
    /// A point of the named part is on its curve but outside the prime-order subgroup.
    #[error("a point of the {0} is outside the prime-order subgroup")]
    Subgroup(&'static str),
    /// The named secret is one value in G1 and another in G2.
    #[error("the key's {0} differs between G1 and G2")]
    Inconsistent(&'static str),
    /// `γ = ±δ`, as before any phase-2 contribution.
    #[error("the key has gamma equal to delta, up to sign, so anyone can forge proofs")]
    GammaIsDelta,
}

impl ProvingKey {
    /// Checks that every point is in its subgroup, that `β` and `δ` agree between the groups, and
    /// that `γ ≠ ±δ`. Run it once on a key from someone else, and afterwards trust the file.
    ///
    /// It cannot show that the maker has forgotten the trapdoor, nor that the queries belong to the
    /// constraints. If they do not, proving fails, since every proof is verified.
    pub fn check(&self) -> Result<(), InvalidKey> {
        let vk = &self.verifying_key;
        require(
            all_in_subgroup(&[vk.alpha_g1, vk.beta_g1, vk.delta_g1])
                && all_in_subgroup(&[vk.beta_g2, vk.gamma_g2, vk.delta_g2])
                && all_in_subgroup(&vk.ic),
            InvalidKey::Subgroup("verifying key"),
        )?;
        let agree =
            |g1, g2| pairing(g1, &G2Affine::generator()) == pairing(&G1Affine::generator(), g2);
        require(agree(&vk.beta_g1, &vk.beta_g2), InvalidKey::Inconsistent("beta"))?;
        require(agree(&vk.delta_g1, &vk.delta_g2), InvalidKey::Inconsistent("delta"))?;
        require(![vk.delta_g2, -vk.delta_g2].contains(&vk.gamma_g2), InvalidKey::GammaIsDelta)?;
        require(all_in_subgroup(&self.a.bases), InvalidKey::Subgroup("A query"))?;
        require(all_in_subgroup(&self.b.bases), InvalidKey::Subgroup("B query"))?;
        require(all_in_subgroup(&self.hl.bases), InvalidKey::Subgroup("H or L query"))
    }
}
