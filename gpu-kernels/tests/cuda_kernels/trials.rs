//! The microbenchmarks compute what they claim to time.

use crate::harness::card;
use sumac_gpu_kernels::Trial;

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn every_trial_agrees_with_blst() {
    let card = card();
    for trial in [
        Trial::IntegerLimbs,
        Trial::FloatLimbs,
        Trial::BothLimbs,
        Trial::XyzzAdditions,
        Trial::BatchAffineAdditions,
    ] {
        assert!(trial.run(&card, 2).unwrap().is_some(), "{trial:?}");
    }
}
