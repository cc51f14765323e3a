//! The GPU bundle's runner with a wrong kernel planted: on a card, or on the emulator.

#[path = "../gpu-kernels/tests/cuda_kernels/harness.rs"]
mod harness;
#[path = "bundle/layout.rs"]
mod layout;

use layout::{Bundle, assert_says};

/// The report of `run first {steps}` with `corrupt`'s sums wrong, starting from the MSM `msm`.
fn first(steps: &str, msm: &str, corrupt: &str, status: i32) -> String {
    let bundle = Bundle::new();
    let mut run = bundle.command(&format!("first {steps}"));
    run.env("SUMAC_BACKEND", "cuda").env("SUMAC_BENCH_SIZE", "tiny");
    run.env("SUMAC_CUDA_MSM", msm).env("SUMAC_CUDA_TABLE_MB", "0");
    bundle.finish(run.env("SUMAC_CUDA_CORRUPT_MSM", corrupt), status, "first.txt")
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_wrong_msm_is_named_and_the_other_is_kept() {
    harness::require_card();
    let report = first("proof proof", "sumac", "sumac", 1);
    assert_says(&report, &["known-answer test", "needs SUMAC_CUDA_MSM=sppark", "== proof: ok"]);
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_prover_that_falls_back_by_itself_is_reported() {
    harness::require_card();
    assert_says(&first("proof", "auto", "sumac", 0), &["warn  prover", "sppark"]);
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn with_both_msms_wrong_nothing_is_measured() {
    harness::require_card();
    let report = first("proof e2e-transfer", "sumac", "both", 1);
    assert_says(&report, &["no setting gives a proof", "== e2e-transfer: skipped"]);
}
