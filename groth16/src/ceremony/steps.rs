//! The steps of a ceremony: begin, contribute and verify. See docs/ceremony.md#who-does-what.

use std::path::Path;

use super::{
    Ceremony, CeremonyError, CircuitEntry, Invalid, Phase1Folder, Rounds, Text, Transcript,
};
use super::{MAX_CIRCUITS, MAX_CONTRIBUTIONS, error::at, file::Output, queries::Queries};
use crate::{CompileError, ProvingKey, R1cs, progress::meter, require, secret::Secret};

/// A progress callback. Its arguments are the current circuit's index from 0, the work done on that
/// circuit, and the circuit's total work. It is called from one thread at a time.
pub type Progress<'a> = dyn Fn(usize, u64, u64) + Sync + 'a;

/// Writes a ceremony with no contributions to `path`. It uses no secrets, and the same arguments
/// always give the same file. Each circuit is taken from `circuits` only after the previous one is done.
pub fn begin(
    path: &Path,
    subject: Text,
    mut phase1: Phase1Folder,
    circuits: impl ExactSizeIterator<Item = Result<R1cs, CompileError>>,
    progress: &Progress<'_>,
) -> Result<Transcript, CeremonyError> {
    require((1..=MAX_CIRCUITS).contains(&circuits.len()), CeremonyError::Limit)?;
    let (count, mut circuits) = (circuits.len(), circuits.peekable());
    let rounds = match circuits.peek() {
        Some(Ok(first)) if !first.early().is_empty() => Rounds::Two,
        _ => Rounds::One,
    };
    let mut output = Output::new(path, rounds, count, 0).map_err(at(path))?;
    let mut described = Vec::new();
    for (index, r1cs) in circuits.enumerate() {
        let r1cs = r1cs?;
        require(r1cs.early().is_empty() == (rounds == Rounds::One), CeremonyError::MixedRounds)?;
        has_no_spare_base(index, &r1cs)?;
        let work = Queries::DERIVE_WORK * r1cs.variables();
        let advance = meter(work, |done, total| progress(index, done, total));
        let phase1 = phase1.load(r1cs.log_domain())?;
        let queries = Queries::derive(&r1cs, phase1, &advance)?;
        output.push(&queries).map_err(at(path))?;
        described.push(CircuitEntry::new(&r1cs, phase1, &queries));
    }
    let transcript = Transcript::new(subject, described);
    output.publish(&transcript).map_err(at(path))?;
    Ok(transcript)
}

/// Refuses a circuit in which one base can be rebuilt from the others.
///
/// A contributor divides whatever points it is handed. Whoever hands them over could put an input's
/// point in the place of such a base, keep its quotient, and rebuild the base afterwards.
fn has_no_spare_base(index: usize, r1cs: &R1cs) -> Result<(), Invalid> {
    r1cs.dependent_variable().map_or(Ok(()), |at| Err(Invalid::DependentVariable(index, at)))
}

impl Ceremony {
    /// Writes the ceremony to `path` with one more contribution, from a fresh secret for each `δ` and
    /// each `η`. The contributor should publish the [`head`](Transcript::head) of the transcript that
    /// is returned.
    ///
    /// This checks the earlier contributions, and that every point is in its subgroup. Whether the
    /// points belong to the circuits is left to a [`Verifier`].
    ///
    /// The secrets are wiped before this returns, but copies may stay in registers and on stacks.
    /// Contribute in a process that then exits.
    pub fn contribute(
        mut self,
        name: Text,
        path: &Path,
        progress: &Progress<'_>,
    ) -> Result<Transcript, CeremonyError> {
        let (circuits, rounds) = (self.transcript.circuits.clone(), self.transcript.rounds());
        let contributions = self.transcript.contributions.len() + 1;
        require(contributions <= MAX_CONTRIBUTIONS, CeremonyError::Limit)?;
        self.transcript.check()?;

        let mut output =
            Output::new(path, rounds, circuits.len(), contributions).map_err(at(path))?;
        let secrets: Vec<Secret> =
            self.transcript.divisors().iter().map(|_| Secret::random()).collect();
        let each = circuits.iter().zip(secrets.chunks(rounds as usize));
        for (index, (circuit, secrets)) in each.enumerate() {
            let points =
                (1 << circuit.log_domain) - 1 + circuit.l as usize + circuit.early as usize;
            let advance = meter(points, |done, total| progress(index, done, total));
            let mut queries = self.next_queries(circuit)?;
            require(queries.in_subgroups(), Invalid::Subgroup(index))?;
            queries.divide(secrets, &advance);
            output.push(&queries).map_err(at(path))?;
        }
        self.transcript.append(name, &secrets);
        output.publish(&self.transcript).map_err(at(path))?;
        Ok(self.transcript)
    }
}

/// Verifies a ceremony and turns it into proving keys, one circuit at a time. The ceremony is valid only
/// once [`Verifier::next_key`] has succeeded for every circuit.
pub struct Verifier {
    ceremony: Ceremony,
    phase1: Phase1Folder,
    /// The index of the next circuit to verify.
    next: usize,
}

impl Verifier {
    /// Checks that the ceremony has this many circuits, that it has a contribution, that each
    /// contribution follows from those before it, and that they leave no `δ` or `η` equal to `±γ`. In two
    /// rounds they must also leave no two of those equal, up to sign.
    pub fn new(ceremony: Ceremony, phase1: Phase1Folder, circuits: usize) -> Result<Self, Invalid> {
        let found = ceremony.transcript.circuits.len();
        require(found == circuits, Invalid::CircuitCount(found))?;
        ceremony.transcript.check_finished()?;
        Ok(Self { ceremony, phase1, next: 0 })
    }

    /// Returns the next circuit's key, after checking that the circuit is `r1cs`, that it began from
    /// this phase 1, and that all its points follow from those and the contributions. Stop after an
    /// error.
    pub fn next_key(
        &mut self,
        r1cs: R1cs,
        progress: &Progress<'_>,
    ) -> Result<ProvingKey, CeremonyError> {
        let (index, transcript) = (self.next, &self.ceremony.transcript);
        let circuit = *transcript.circuits.get(index).ok_or(Invalid::CircuitCount(index))?;
        let (all, each) = (transcript.divisors(), transcript.rounds() as usize);
        let own = &all[index * each..][..each];
        let divisors = (&own[0], own.get(1));
        has_no_spare_base(index, &r1cs)?;
        require(circuit.describes(&r1cs), Invalid::OtherCircuit(index))?;

        let advance = meter(4 + Queries::CHECK_WORK, |done, total| progress(index, done, total));
        let queries = self.ceremony.next_queries(&circuit)?;
        require(queries.in_subgroups(), Invalid::Subgroup(index))?;
        advance(1);
        let phase1 = self.phase1.load(circuit.log_domain)?;
        require(phase1.hash() == circuit.phase1, Invalid::OtherPhase1(circuit.log_domain))?;
        advance(3);
        queries
            .check(&r1cs, phase1, divisors, &advance)
            .map_err(|name| Invalid::Query(index, name))?;
        self.next += 1;
        Ok(queries.into_key(r1cs, phase1, divisors))
    }
}
