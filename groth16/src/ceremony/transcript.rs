//! A ceremony's subject, circuits and contributions, as a hash chain.
//! See docs/ceremony.md#the-ceremony-file.
//!
//! ```text
//! h₀ = SHA-256("sumac ceremony 1 start" ‖ subject ‖ circuits)
//! h_k = SHA-256("sumac ceremony 1 contribution" ‖ h_(k−1) ‖ contribution k)
//! ```
//!
//! For circuits in two rounds, the tag of `h₀` has a 2 in place of its 1.
//!
//! The queries are not hashed. A circuit, a phase 1, a `δ` and an `η` leave one valid value for each
//! point, so `h_k` still determines the keys after `k` contributions.

use sha2::{Digest, Sha256};

use super::{Contribution, Hash, Invalid, Phase1, Text, contribution::Divisor, queries::Queries};
use crate::{R1cs, require, secret::Secret};

const CONTRIBUTION_TAG: &[u8] = b"sumac ceremony 1 contribution";

/// How many rounds the proofs under a ceremony's keys have. The number is also that of each circuit's
/// divisors, and that of the file's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounds {
    /// Plain Groth16, whose keys have a `δ`.
    One = 1,
    /// Groth16 with early variables, whose keys have a `δ` and an `η`.
    Two = 2,
}

/// What a transcript says of one circuit.
///
/// The counts are hashed with the rest. So nobody can slip extra points among those that a
/// contributor divides by its secret, and then keep the contribution without them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CircuitEntry {
    /// The circuit's [`R1cs::digest`].
    pub digest: [u8; 32],
    /// The [`Phase1::hash`] of the file for the circuit's domain.
    pub phase1: [u8; 64],
    /// The circuit's [`R1cs::log_domain`].
    pub log_domain: u32,
    pub(super) inputs: u32,
    /// `a`, `b` and `l` are the numbers of bases in the A, B and L queries.
    pub(super) a: u32,
    pub(super) b: u32,
    pub(super) l: u32,
    /// The number of early variables, each of which has a base.
    pub(super) early: u32,
}

impl CircuitEntry {
    #[cfg(test)]
    pub(super) const EMPTY: Self = Self {
        digest: [0; 32],
        phase1: [0; 64],
        log_domain: 0,
        inputs: 0,
        a: 0,
        b: 0,
        l: 0,
        early: 0,
    };

    pub(super) fn new(r1cs: &R1cs, phase1: &Phase1, queries: &Queries) -> Self {
        Self {
            digest: r1cs.digest(),
            phase1: phase1.hash(),
            log_domain: r1cs.log_domain(),
            inputs: r1cs.inputs() as u32,
            a: queries.a.bases.len() as u32,
            b: queries.b.bases.len() as u32,
            l: queries.l.bases.len() as u32,
            early: queries.early.bases.len() as u32,
        }
    }

    pub(super) fn rounds(&self) -> Rounds {
        if self.early == 0 { Rounds::One } else { Rounds::Two }
    }

    pub(super) fn describes(&self, r1cs: &R1cs) -> bool {
        (self.digest, self.log_domain, self.inputs as usize, self.early as usize)
            == (r1cs.digest(), r1cs.log_domain(), r1cs.inputs(), r1cs.early().len())
    }

    /// Encodes the circuit's description as it is stored and hashed.
    pub(super) fn encode(&self) -> Vec<u8> {
        let counts = [self.log_domain, self.inputs, self.a, self.b, self.l].map(u32::to_le_bytes);
        let mut bytes = [&self.digest[..], &self.phase1, counts.as_flattened()].concat();
        if self.rounds() == Rounds::Two {
            bytes.extend(self.early.to_le_bytes());
        }
        bytes
    }
}

/// A ceremony without its queries.
///
/// It has at least one circuit, and all of them have the same [`Rounds`]. Each contribution has one
/// update for each divisor: the first circuit's `δ`, its `η` if it has one, and so on for the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transcript {
    pub(super) subject: Text,
    pub(super) circuits: Vec<CircuitEntry>,
    pub(super) contributions: Vec<Contribution>,
}

impl Transcript {
    pub(super) fn new(subject: Text, circuits: Vec<CircuitEntry>) -> Self {
        Self { subject, circuits, contributions: Vec::new() }
    }

    /// What the ceremony is for, in the words of whoever began it.
    pub fn subject(&self) -> &Text {
        &self.subject
    }

    /// What the transcript says of each of the ceremony's circuits, in order.
    pub fn circuits(&self) -> &[CircuitEntry] {
        &self.circuits
    }

    /// How many rounds the proofs of every circuit have.
    pub fn rounds(&self) -> Rounds {
        self.circuits[0].rounds()
    }

    /// The contributions, oldest first, each with the hash that its maker was given to publish.
    pub fn contributions(&self) -> impl Iterator<Item = (&Contribution, Hash)> {
        self.contributions.iter().scan(self.id(), |hash, contribution| {
            let link = Sha256::new_with_prefix(CONTRIBUTION_TAG).chain_update(*hash);
            *hash = link.chain_update(contribution.encode()).finalize().into();
            Some((contribution, *hash))
        })
    }

    /// The chain's first hash, `h₀`, which identifies the ceremony.
    pub fn id(&self) -> Hash {
        let tag = format!("sumac ceremony {} start", self.rounds() as u32);
        let mut hash = Sha256::new_with_prefix(tag).chain_update(self.subject.encode());
        self.circuits.iter().for_each(|circuit| hash.update(circuit.encode()));
        hash.finalize().into()
    }

    /// The chain's latest hash: that of the last contribution, or `h₀` if there is none.
    pub fn head(&self) -> Hash {
        self.contributions().last().map_or_else(|| self.id(), |(_, hash)| hash)
    }

    /// Every divisor after the first `count` contributions.
    fn divisors_after(&self, count: usize) -> Vec<Divisor> {
        match self.contributions[..count].last() {
            Some(last) => last.updates.iter().map(|update| update.divisor).collect(),
            None => vec![Divisor::one(); self.circuits.len() * self.rounds() as usize],
        }
    }

    /// Every divisor after all contributions so far.
    pub(super) fn divisors(&self) -> Vec<Divisor> {
        self.divisors_after(self.contributions.len())
    }

    /// Adds the contribution of one secret for each divisor.
    pub(super) fn append(&mut self, name: Text, secrets: &[Secret]) {
        self.contributions.push(Contribution::new(name, &self.head(), &self.divisors(), secrets));
    }

    /// Checks that each contribution follows from those before it.
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let mut before = self.id();
        for (index, (contribution, hash)) in self.contributions().enumerate() {
            let verdict = contribution.check(&before, &self.divisors_after(index));
            verdict.map_err(|flaw| Invalid::Contribution(index, flaw))?;
            before = hash;
        }
        Ok(())
    }

    /// Checks that there is a contribution, that every contribution is valid, and that no divisor is
    /// `±γ`. In two rounds, no two divisors may be equal up to sign either.
    pub(super) fn check_finished(&self) -> Result<(), Invalid> {
        require(!self.contributions.is_empty(), Invalid::NoContribution)?;
        self.check()?;
        let (divisors, each) = (self.divisors(), self.rounds() as usize);
        for (index, divisor) in divisors.iter().enumerate() {
            let circuit = index / each;
            let cancelled =
                if index % each == 0 { Invalid::GammaIsDelta } else { Invalid::GammaIsEta };
            require(!divisor.equals_up_to_sign(&Divisor::one()), cancelled(circuit))?;
            // Keys share τ, α and β. So under a shared divisor, a base of one role or circuit would
            // also serve in the other. Equality is the only relation that a verifier can see: against
            // all others it takes one contributor whose secrets are independent.
            let twin = divisors[..index].iter().position(|other| other.equals_up_to_sign(divisor));
            if let (Rounds::Two, Some(twin)) = (self.rounds(), twin) {
                return Err(Invalid::SharedSecret(twin / each, circuit));
            }
        }
        Ok(())
    }
}
