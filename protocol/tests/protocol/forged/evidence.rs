//! A receipt's evidence, whose challenges the client has to draw.

use sumac_protocol::{
    encoding, log,
    receipt::{InBatch, InEpoch, ReceiptError, Status, check},
};

use super::*;

/// The evidence for the request 2, which is the second batch of the first epoch.
fn evidence(forger: &Forger, epoch: &Epoch) -> InBatch {
    let log = forger.verifier().progress().log.clone();
    let in_epoch = InEpoch {
        statement: epoch.statement(),
        index: 1,
        batch_path: log::inclusion_path(&epoch.batch_leaves(), 1),
        log_path: log.next_path(),
        checkpoint: forger.checkpoint(log, epoch),
    };
    let Batch { statement, proof, .. } = epoch.batches[1].clone();
    let path = encoding::elements(&forger.receipt_tree(2).path(0));
    InBatch { statement, proof, path, epoch: Some(in_epoch) }
}

fn status(forger: &Forger, evidence: &InBatch) -> Result<Status, ReceiptError> {
    check(&forger.receipt(2), Some(evidence), forger.verifier().authority(), &NothingPublished)
}

#[test]
fn evidence_counts_only_with_its_epoch() {
    let forger = Forger::default();
    let whole = evidence(&forger, &forger.prove_after(|_| ()));
    assert_eq!(status(&forger, &whole), Ok(Status::Final));
    let alone = InBatch { epoch: None, ..whole };
    assert_eq!(status(&forger, &alone), Err(ReceiptError::NoChallenges));
}

#[test]
fn a_proof_under_challenges_of_the_operators_choice_is_no_evidence() {
    let (forger, [a, z]) = (Forger::default(), [8, 9].map(|chosen| Element(F::from(chosen))));
    let epoch = forger.prove_under(forger.draft(1, 0), Challenges { a, z });
    assert_eq!(status(&forger, &evidence(&forger, &epoch)), Err(ReceiptError::Proof));
}

#[test]
fn challenges_that_were_known_before_the_batch_was_committed_are_no_evidence() {
    let forger = Forger::default();
    let earlier = forger.draft(1, 1);
    let late = forger.prove_under(forger.draft(1, 0), forger.challenges(&earlier));
    let borrowed = InBatch { epoch: evidence(&forger, &earlier).epoch, ..evidence(&forger, &late) };
    assert_eq!(status(&forger, &borrowed), Err(ReceiptError::NotInEpoch));
}

#[test]
fn an_epoch_that_the_operator_has_not_signed_is_no_evidence() {
    let forger = Forger::default();
    let signed = evidence(&forger, &forger.draft(1, 1)).epoch.unwrap().checkpoint;
    let mut unsigned = evidence(&forger, &forger.prove_after(|_| ()));
    unsigned.epoch.as_mut().unwrap().checkpoint = signed;
    assert_eq!(status(&forger, &unsigned), Err(ReceiptError::NotInLog));
}

#[test]
fn a_shifted_commitment_or_none_is_no_evidence() {
    let forger = Forger::default();
    let mut evidence = evidence(&forger, &forger.prove_after(|_| ()));
    shift(&mut evidence.proof, &forger.genesis.keys.circuits[0].key);
    assert_eq!(status(&forger, &evidence), Err(ReceiptError::Proof));
    evidence.proof.share = None;
    assert_eq!(status(&forger, &evidence), Err(ReceiptError::Proof));
}
