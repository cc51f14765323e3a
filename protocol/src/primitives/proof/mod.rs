//! Groth16 verification on BLS12-381, in one round or two.
//!
//! A proof `(A, B, C)` holds for the inputs `x` when
//! `e(A, B) = e(α, β) · e(IC₀ + Σ xᵢ·ICᵢ, γ) · e(C, δ)`.
//!
//! A proof in two rounds begins with a commitment `D` to some of its private variables. Its key has
//! one more point, `η`, and the right side of its equation has the further factor `e(D, η)`.
//!
//! See docs/protocol.md#proofs-and-keys and docs/protocol-2.md#groth16-in-two-rounds.

mod attestation;

use blstrs::{Bls12, G1Affine, G1Projective, G2Affine, G2Prepared, MillerLoopResult};
use ff::Field;
use group::{CurveAffine, Group};
use pairing::{MillerLoopResult as _, MultiMillerLoop};
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{
    F,
    encoding::{Bytes, Transcript},
    field::from_be_bytes,
};
pub use attestation::{Attestation, Commitment, Proof, Share};

/// The most proofs that are checked in one equation. The limit bounds the verifier's memory.
const MAX_BATCH: usize = 256;

impl Proof {
    /// Compresses the points `A`, `B` and `C` into a proof.
    pub fn new(a: &G1Affine, b: &G2Affine, c: &G1Affine) -> Self {
        let bytes = [&a.to_compressed()[..], &b.to_compressed(), &c.to_compressed()].concat();
        Self(Bytes(bytes.try_into().expect("48 + 96 + 48 bytes")))
    }

    /// Decodes `A`, `B` and `C`. Returns `None` if any is outside its subgroup or is the identity.
    pub fn points(&self) -> Option<(G1Affine, G2Affine, G1Affine)> {
        let (a, rest) = self.0.0.split_first_chunk()?;
        let (b, c) = rest.split_first_chunk()?;
        Some((g1(a)?, g2(b)?, g1(c.first_chunk()?)?))
    }
}

impl Attestation {
    /// What a proof in one round claims about `inputs`, or `None` if this is a proof in two rounds.
    pub fn plain_claim(&self, inputs: Vec<F>) -> Option<Claim> {
        self.share.is_none().then_some(Claim { proof: self.groth16, commitment: None, inputs })
    }
}

impl Commitment {
    /// Compresses the point `D`.
    pub fn new(point: &G1Affine) -> Self {
        Self(Bytes(point.to_compressed()))
    }

    /// Decodes `D`. Returns `None` if it is outside the subgroup or is the identity.
    pub fn point(&self) -> Option<G1Affine> {
        g1(&self.0.0)
    }
}

fn g1(bytes: &[u8; 48]) -> Option<G1Affine> {
    G1Affine::from_compressed(bytes).into_option().filter(|p| !bool::from(p.is_identity()))
}

fn g2(bytes: &[u8; 96]) -> Option<G2Affine> {
    G2Affine::from_compressed(bytes).into_option().filter(|p| !bool::from(p.is_identity()))
}

/// A verifying key, as compressed points.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[allow(missing_docs)]
pub struct VerifyingKey {
    pub alpha: Bytes<48>,
    pub beta: Bytes<96>,
    pub gamma: Bytes<96>,
    pub delta: Bytes<96>,
    /// Only a key for proofs in two rounds has this point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eta: Option<Bytes<96>>,
    /// One point for the constant 1, then one for each public input.
    pub ic: Vec<Bytes<48>>,
}

// A binary format finds a field by its position, so it has no room for a field that may be missing.
// There `η` is the tail of `δ`'s bytes, whose length is stored.
impl Serialize for VerifyingKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return Self::serialize(self, serializer);
        }
        let mut divisors = self.delta.0.to_vec();
        divisors.extend(self.eta.iter().flat_map(|eta| eta.0));
        (self.alpha, self.beta, self.gamma, divisors, &self.ic).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for VerifyingKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Self::deserialize(deserializer);
        }
        let (alpha, beta, gamma, divisors, ic): (_, _, _, Vec<u8>, _) =
            Deserialize::deserialize(deserializer)?;
        let (delta, eta) = match divisors.as_chunks() {
            ([delta], []) => (Bytes(*delta), None),
            ([delta, eta], []) => (Bytes(*delta), Some(Bytes(*eta))),
            _ => return Err(D::Error::custom("a malformed verifying key")),
        };
        Ok(Self { alpha, beta, gamma, delta, eta, ic })
    }
}

/// Why a verifying key is unfit for use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum KeyError {
    #[error("it holds a point that is the identity or is outside its group")]
    Point,
    #[error("it has γ = δ or δ = 1, so anyone can forge proofs for it")]
    NoContribution,
    #[error(
        "its δ or η equals another of γ, δ, η and 1 up to sign, so anyone can forge proofs for it"
    )]
    RelatedSecrets,
}

impl VerifyingKey {
    /// Appends the key's points to `transcript`.
    pub fn hash_into(&self, transcript: Transcript) -> Transcript {
        let points = [&self.alpha.0[..], &self.beta.0, &self.gamma.0, &self.delta.0];
        let transcript = points.into_iter().fold(transcript, Transcript::bytes);
        let transcript = transcript.list(&self.ic, |transcript, point| transcript.bytes(point.0));
        self.eta.iter().fold(transcript, |transcript, eta| transcript.bytes(eta.0))
    }

    /// Decodes the key's points. Fails on an invalid point, or if its secrets are plainly related.
    pub fn prepare(&self) -> Result<PreparedKey, KeyError> {
        let in_g2 = |point: &Bytes<96>| g2(&point.0).ok_or(KeyError::Point);
        let (gamma, delta) = (in_g2(&self.gamma)?, in_g2(&self.delta)?);
        let eta = self.eta.as_ref().map(in_g2).transpose()?;
        let ic = self.ic.iter().map(|point| g1(&point.0).map(G1Projective::from));
        let key = PreparedKey {
            alpha: g1(&self.alpha.0).ok_or(KeyError::Point)?,
            beta: in_g2(&self.beta)?.into(),
            gamma: gamma.into(),
            delta: delta.into(),
            eta: eta.map(G2Prepared::from),
            ic: ic.collect::<Option<_>>().ok_or(KeyError::Point)?,
        };
        if delta == gamma || delta == G2Affine::generator() {
            return Err(KeyError::NoContribution);
        }
        if has_related_secrets(gamma, delta, eta) {
            return Err(KeyError::RelatedSecrets);
        }
        Ok(key)
    }
}

/// Whether a key's `δ` or `η` is, up to sign, the other one, `γ` or the generator. A prover could then
/// move a value between the inputs, `D` and `C`.
pub fn has_related_secrets(gamma: G2Affine, delta: G2Affine, eta: Option<G2Affine>) -> bool {
    let is_among = |point, others: &[G2Affine]| others.contains(&point) || others.contains(&-point);
    let one = G2Affine::generator();
    is_among(delta, &[one, gamma]) || eta.is_some_and(|eta| is_among(eta, &[one, gamma, delta]))
}

/// A proof, with the public inputs that it is claimed for.
#[allow(missing_docs)]
pub struct Claim {
    pub proof: Proof,
    /// The `D` of a proof in two rounds.
    pub commitment: Option<Commitment>,
    pub inputs: Vec<F>,
}

/// A verifying key whose points have been decoded and checked.
#[derive(Clone)]
pub struct PreparedKey {
    alpha: G1Affine,
    beta: G2Prepared,
    gamma: G2Prepared,
    delta: G2Prepared,
    eta: Option<G2Prepared>,
    ic: Vec<G1Projective>,
}

impl PreparedKey {
    /// Returns the index of the first claim whose proof is invalid, or `None` if all are valid.
    #[must_use]
    pub fn first_false(&self, claims: &[Claim]) -> Option<usize> {
        let (index, batch) =
            claims.chunks(MAX_BATCH).enumerate().find(|(_, b)| !self.all_hold(b))?;
        let alone = |claim: &Claim| !self.all_hold(std::slice::from_ref(claim));
        Some(index * MAX_BATCH + batch.par_iter().position_first(alone).unwrap_or(0))
    }

    /// Checks all claims at once, by raising each equation to a fresh random 128-bit power `ρ` and
    /// multiplying the results. An invalid proof passes with probability 2^−128.
    ///
    /// `Π e(ρ·A, B) = e(Σρ·α, β) · e(Σ ρ·(IC₀ + Σ xᵢ·ICᵢ), γ) · e(Σ ρ·C, δ) · e(Σ ρ·D, η)`
    fn all_hold(&self, claims: &[Claim]) -> bool {
        let fits = |claim: &Claim| {
            claim.inputs.len() + 1 == self.ic.len()
                && claim.commitment.is_some() == self.eta.is_some()
        };
        if !claims.iter().all(fits) {
            return false;
        }
        let weights: Vec<F> =
            claims.iter().map(|_| from_be_bytes(&Bytes::<16>::random().0)).collect();
        let terms = claims.par_iter().zip(&weights).map(|(claim, weight)| {
            let (a, b, c) = claim.proof.points()?;
            let left = Bls12::multi_miller_loop(&[(&(a * weight).into(), &b.into())]);
            Some((left, G1Projective::from(c)))
        });
        let Some((left, cs)) = terms.collect::<Option<(Vec<MillerLoopResult>, Vec<_>)>>() else {
            return false;
        };

        let mut inputs = vec![F::ZERO; self.ic.len()];
        for (claim, weight) in claims.iter().zip(&weights) {
            for (sum, input) in inputs.iter_mut().zip([F::ONE].iter().chain(&claim.inputs)) {
                *sum += weight * input;
            }
        }
        let mut right = Bls12::multi_miller_loop(&[
            (&(-self.alpha * inputs[0]).into(), &self.beta),
            (&(-G1Projective::multi_exp(&self.ic, &inputs)).into(), &self.gamma),
            (&(-G1Projective::multi_exp(&cs, &weights)).into(), &self.delta),
        ]);
        if let Some(eta) = &self.eta {
            let decode = |claim: &Claim| claim.commitment?.point().map(G1Projective::from);
            let Some(ds) = claims.par_iter().map(decode).collect::<Option<Vec<_>>>() else {
                return false;
            };
            let sum = G1Projective::multi_exp(&ds, &weights);
            right += Bls12::multi_miller_loop(&[(&(-sum).into(), eta)]);
        }
        left.into_iter()
            .fold(right, |product, term| product + term)
            .final_exponentiation()
            .is_identity()
            .into()
    }
}
