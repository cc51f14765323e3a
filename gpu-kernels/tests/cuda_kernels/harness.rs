//! Opening the card, and running a test in a process with its own environment.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::process::Command;
use std::{env, thread};

use sumac_gpu_kernels::{Card, devices};

const CHILD: &str = "SUMAC_TEST_CASE";

fn test_name() -> String {
    thread::current().name().expect("the test runner names its threads").into()
}

/// Fails the test unless there is a card, or the emulator. Such a test is marked `#[ignore]`.
pub fn require_card() {
    devices().expect("this test needs a GPU: run `make test-gpu`");
}

/// The first card.
pub fn card() -> Card {
    require_card();
    Card::open(devices().unwrap()[0].ordinal).unwrap()
}

/// Runs the calling test again in a new process for each of `cases`, which are settings such as
/// `A=1 B=2`. In such a process it returns the case; in the caller's, `None` once all have passed.
///
/// Only the emulator obeys `CUDA_ON_CPU_*`. The name of a test that needs such a setting begins with
/// `on_the_emulator_`, and `scripts/test-gpu` and the bundle's runner leave it out on a card.
pub fn in_processes<Case: AsRef<str>>(cases: &[Case]) -> Option<String> {
    if let Ok(case) = env::var(CHILD) {
        return Some(case);
    }
    let cases: Vec<&str> = cases.iter().map(Case::as_ref).collect();
    require_card();
    assert!(
        env::var_os("CUDA_ON_CPU").is_some() || !cases.concat().contains("CUDA_ON_CPU_"),
        "this test needs the emulator: run `scripts/emulate scripts/test-gpu`"
    );
    for case in cases {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--include-ignored", "--exact", &test_name()]).env(CHILD, case);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("SUMAC_CUDA_")) {
            child.env_remove(name);
        }
        child.envs(case.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        let output = child.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains("1 passed"), "with {case}:\n{text}");
    }
    None
}
