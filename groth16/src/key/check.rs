//! The checks that reading a key leaves out, for a key that someone else made.

use blstrs::{G1Affine, G2Affine, pairing};
use group::CurveAffine;
use sumac_protocol::proof::has_related_secrets;

use super::{Early, ProvingKey};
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
    /// In a key for two rounds, `δ` or `η` is the other one, `γ` or 1, up to sign.
    #[error("the key's delta or eta is the other, gamma or 1, so anyone can forge proofs")]
    RelatedSecrets,
    /// The variable at this index of `z` has an early base and a late one. A prover could change its
    /// value after committing to it.
    #[error("variable {0} has both an early and a late base, so no commitment binds it")]
    BothBases(u32),
}

impl ProvingKey {
    /// Checks that every point is in its subgroup, that `β` and `δ` agree between the groups, and
    /// that `γ ≠ ±δ`. Run it once on a key from someone else, and afterwards trust the file.
    ///
    /// For two rounds it also checks that `η` agrees between the groups, that `γ`, `δ` and `η` are not
    /// plainly related, and that no variable has both an early and a late base.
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
        require(agree(&vk.beta_g1, &vk.beta_g2), InvalidKey::Inconsistent("beta"))?;
        require(agree(&vk.delta_g1, &vk.delta_g2), InvalidKey::Inconsistent("delta"))?;
        require(![vk.delta_g2, -vk.delta_g2].contains(&vk.gamma_g2), InvalidKey::GammaIsDelta)?;
        require(all_in_subgroup(&self.a.bases), InvalidKey::Subgroup("A query"))?;
        require(all_in_subgroup(&self.b.bases), InvalidKey::Subgroup("B query"))?;
        require(all_in_subgroup(&self.hl.bases), InvalidKey::Subgroup("H or L query"))?;
        self.early.as_ref().map_or(Ok(()), |early| self.check_early(early))
    }

    fn check_early(&self, Early { eta_g1, eta_g2, query }: &Early) -> Result<(), InvalidKey> {
        let in_subgroups = all_in_subgroup(&[*eta_g1]) && all_in_subgroup(&[*eta_g2]);
        require(in_subgroups, InvalidKey::Subgroup("verifying key"))?;
        require(agree(eta_g1, eta_g2), InvalidKey::Inconsistent("eta"))?;

        let vk = &self.verifying_key;
        let is_related = has_related_secrets(vk.gamma_g2, vk.delta_g2, Some(*eta_g2));
        require(!is_related, InvalidKey::RelatedSecrets)?;

        let is_late = |variable: &&u32| self.hl.variables.binary_search(variable).is_ok();
        if let Some(&variable) = query.variables.iter().find(is_late) {
            return Err(InvalidKey::BothBases(variable));
        }
        require(all_in_subgroup(&query.bases), InvalidKey::Subgroup("early query"))
    }
}

/// Whether two points are the same multiple of their groups' generators.
fn agree(g1: &G1Affine, g2: &G2Affine) -> bool {
    pairing(g1, &G2Affine::generator()) == pairing(&G1Affine::generator(), g2)
}
