//! One party's contribution, and its proof of knowledge. See docs/ceremony.md#what-is-checked.
//!
//! A *divisor* is a circuit's `δ`, or the `η` of a circuit in two rounds. For each divisor, here `δ`,
//! the party draws a secret `x` and a random point `s` of G1, and publishes
//!
//! ```text
//! [δ′]₁ = x·[δ]₁      [δ′]₂ = x·[δ]₂      s      x·s      x·r
//! ```
//!
//! where `r` is a hash into G2 of the transcript so far, the party's name, everything else that it
//! publishes for all divisors, and the divisor's index. Nobody knows the logarithm of `r`, so only
//! someone who knows `x` can answer `x·r` (BGM17). That keeps a party from choosing `δ′` outright,
//! which would undo the contributions before it.

use blstrs::{G1Affine, G2Affine, G2Projective};
use group::{Curve, CurveAffine};
use sha2::{Digest, Sha256};

use super::{Flaw, Text, ratio::same_ratio};
use crate::{ffi::Point, require, secret::Secret};

const STATEMENT_TAG: &[u8] = b"sumac ceremony 1 statement";
/// The domain separation tag of RFC 9380.
const CHALLENGE_TAG: &[u8] = b"SUMAC-CEREMONY-V01-CS01-with-BLS12381G2_XMD:SHA-256_SSWU_RO_";

/// A SHA-256 hash in the transcript's chain.
pub type Hash = [u8; 32];

/// One circuit's `δ` or `η`, in both groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Divisor {
    pub g1: G1Affine,
    pub g2: G2Affine,
}

impl Divisor {
    /// The initial value, which is also `γ`.
    pub fn one() -> Self {
        Self { g1: G1Affine::generator(), g2: G2Affine::generator() }
    }

    pub fn equals_up_to_sign(&self, other: &Self) -> bool {
        self.g1.shares_x_with(&other.g1)
    }
}

/// What a contribution publishes for one divisor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Update {
    pub divisor: Divisor,
    pub s: G1Affine,
    pub xs: G1Affine,
    pub xr: G2Affine,
}

impl Update {
    /// Encodes every point of the update except `x·r`.
    fn claim(&self) -> Vec<u8> {
        let [divisor, s, xs] =
            [self.divisor.g1, self.s, self.xs].map(|point| point.to_uncompressed());
        [&divisor[..], &self.divisor.g2.to_uncompressed(), &s, &xs].concat()
    }

    fn check(&self, before: &Divisor, r: G2Affine) -> Result<(), Flaw> {
        fn generate<G: Point>(points: &[G]) -> bool {
            points.iter().all(|point| !point.is_identity_vartime() && point.in_subgroup())
        }
        let Self { divisor, s, xs, xr } = *self;
        require(generate(&[divisor.g1, s, xs]) && generate(&[divisor.g2, xr]), Flaw::Subgroup)?;
        require(same_ratio([s, xs], [r, xr]), Flaw::Proof)?;
        require(same_ratio([before.g1, divisor.g1], [r, xr]), Flaw::Delta)?;
        require(same_ratio([s, xs], [before.g2, divisor.g2]), Flaw::Delta)?;
        require(!divisor.equals_up_to_sign(before), Flaw::TrivialSecret)
    }
}

/// One party's update of every divisor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contribution {
    pub(super) name: Text,
    pub(super) updates: Vec<Update>,
}

impl Contribution {
    /// The name that the contributor chose. Anyone can choose any name, so only the hash that a
    /// contributor publishes ties a contribution to that contributor.
    pub fn name(&self) -> &Text {
        &self.name
    }

    /// The contribution of `secrets` to a transcript with this hash and these `divisors`.
    pub(super) fn new(
        name: Text,
        transcript: &Hash,
        divisors: &[Divisor],
        secrets: &[Secret],
    ) -> Self {
        let claim = |(before, x): (&Divisor, &Secret)| {
            let s = Secret::random().times(G1Affine::generator());
            let divisor = Divisor { g1: x.times(before.g1), g2: x.times(before.g2) };
            Update { divisor, s, xs: x.times(s), xr: G2Affine::identity() }
        };
        let mut claims = Self { name, updates: divisors.iter().zip(secrets).map(claim).collect() };
        claims.answer(transcript, secrets);
        claims
    }

    fn answer(&mut self, transcript: &Hash, secrets: &[Secret]) {
        let challenges = self.challenges(transcript);
        for ((update, x), r) in self.updates.iter_mut().zip(secrets).zip(challenges) {
            update.xr = x.times(r);
        }
    }

    /// Checks that the contribution validly extends a transcript with this hash and these `divisors`.
    pub(super) fn check(&self, transcript: &Hash, divisors: &[Divisor]) -> Result<(), Flaw> {
        let mut updates = self.updates.iter().zip(divisors).zip(self.challenges(transcript));
        updates.try_for_each(|((update, before), r)| update.check(before, r))
    }

    /// Derives each divisor's challenge point `r`.
    fn challenges(&self, transcript: &Hash) -> Vec<G2Affine> {
        let mut statement = Sha256::new_with_prefix(STATEMENT_TAG);
        statement.update(transcript);
        statement.update(self.name.encode());
        self.updates.iter().for_each(|update| statement.update(update.claim()));
        let statement = statement.finalize();
        let challenge = |index: u32| {
            let message = [&statement[..], &index.to_le_bytes()].concat();
            G2Projective::hash_to_curve(&message, CHALLENGE_TAG, &[]).to_affine()
        };
        (0..self.updates.len() as u32).map(challenge).collect()
    }

    /// Encodes the contribution as it is stored and hashed.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = self.name.encode().to_vec();
        for update in &self.updates {
            bytes.extend(update.claim());
            bytes.extend(update.xr.to_uncompressed());
        }
        bytes
    }
}

/// Tests of contributions that the public API cannot make, because it chooses the secrets itself.
#[cfg(test)]
mod tests {
    use ff::Field;

    use super::super::{CircuitEntry, Invalid, Transcript};
    use super::*;
    use crate::F;

    /// Two circuits. Each contribution is honest for the first, and has the given secret for the second.
    fn transcript_with(secrets: &[F]) -> Transcript {
        let mut transcript = Transcript::new("test".parse().unwrap(), vec![CircuitEntry::EMPTY; 2]);
        for &x in secrets {
            transcript.append("party".parse().unwrap(), &[F::from(3), x].map(Secret::new));
        }
        transcript
    }

    #[test]
    fn a_secret_of_zero_one_or_minus_one_is_refused() {
        let verdict = |x| transcript_with(&[F::from(5), x]).check_finished();
        assert_eq!(verdict(F::from(2)), Ok(()));
        assert_eq!(verdict(F::ZERO), Err(Invalid::Contribution(1, Flaw::Subgroup)));
        for x in [F::ONE, -F::ONE] {
            assert_eq!(verdict(x), Err(Invalid::Contribution(1, Flaw::TrivialSecret)));
        }
    }

    #[test]
    fn secrets_that_cancel_are_refused_as_gamma_equal_to_delta() {
        let inverse = F::from(5).invert().unwrap();
        for x in [inverse, -inverse] {
            let verdict = transcript_with(&[F::from(5), x]).check_finished();
            assert_eq!(verdict, Err(Invalid::GammaIsDelta(1)));
        }
    }

    /// Two circuits in two rounds, with each contribution's secrets for `[δ₁, η₁, δ₂, η₂]`.
    fn verdict_in_two_rounds(contributions: &[[F; 4]]) -> Result<(), Invalid> {
        let circuit = CircuitEntry { early: 1, ..CircuitEntry::EMPTY };
        let mut transcript = Transcript::new("test".parse().unwrap(), vec![circuit; 2]);
        for secrets in contributions {
            transcript.append("party".parse().unwrap(), &secrets.map(Secret::new));
        }
        transcript.check_finished()
    }

    #[test]
    fn one_secret_for_two_roles_or_two_circuits_is_refused() {
        let distinct = [2, 3, 5, 7].map(F::from);
        assert_eq!(verdict_in_two_rounds(&[distinct]), Ok(()));
        for (first, second) in [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)] {
            for sign in [F::ONE, -F::ONE] {
                let mut shared = distinct;
                shared[second] = sign * shared[first];
                let refusal = Invalid::SharedSecret(first / 2, second / 2);
                assert_eq!(verdict_in_two_rounds(&[shared]), Err(refusal));
                assert_eq!(verdict_in_two_rounds(&[shared, distinct]), Ok(()));
            }
        }
    }

    #[test]
    fn an_eta_that_is_left_alone_or_brought_back_to_one_is_refused() {
        let with_last_eta = |x| [F::from(2), F::from(3), F::from(5), x];
        for sign in [F::ONE, -F::ONE] {
            let untouched = verdict_in_two_rounds(&[with_last_eta(sign)]);
            assert_eq!(untouched, Err(Invalid::Contribution(0, Flaw::TrivialSecret)));
            let cancelling = [F::from(7), sign * F::from(7).invert().unwrap()].map(with_last_eta);
            assert_eq!(verdict_in_two_rounds(&cancelling), Err(Invalid::GammaIsEta(1)));
        }
    }

    #[test]
    fn an_eta_chosen_outright_is_refused_beside_an_honest_delta() {
        let (hash, secrets) = ([7; 32], [3, 5].map(|x| Secret::new(F::from(x))));
        let from = |before: &[Divisor]| {
            Contribution::new("party".parse().unwrap(), &hash, before, &secrets)
        };
        let initial = [Divisor::one(); 2];
        let before: Vec<_> = from(&initial).updates.iter().map(|update| update.divisor).collect();
        assert_eq!(from(&before).check(&hash, &before), Ok(()));
        let restarted = [before[0], Divisor::one()];
        assert_eq!(from(&restarted).check(&hash, &before), Err(Flaw::Delta));
    }

    #[test]
    fn a_good_proof_does_not_cover_a_delta_chosen_outright_in_either_group() {
        let (hash, secrets, one) = ([7; 32], [Secret::new(F::from(3))], Divisor::one());
        let earlier = Secret::new(F::from(5));
        let before = Divisor { g1: earlier.times(one.g1), g2: earlier.times(one.g2) };
        let honest = Contribution::new("party".parse().unwrap(), &hash, &[before], &secrets);
        assert_eq!(honest.check(&hash, &[before]), Ok(()));
        let Divisor { g1, g2 } = honest.updates[0].divisor;
        let known = Divisor { g1: secrets[0].times(one.g1), g2: secrets[0].times(one.g2) };
        for divisor in [known, Divisor { g1, ..known }, Divisor { g2, ..known }] {
            let mut cheat = honest.clone();
            cheat.updates[0].divisor = divisor;
            cheat.answer(&hash, &secrets);
            assert_eq!(cheat.check(&hash, &[before]), Err(Flaw::Delta));
        }
    }
}
