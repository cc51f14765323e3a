//! The GPU bundle's runner, on the CPU. Scripts stand in for the GPU tests and NVIDIA's tools.

mod layout;

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Stdio},
};

use layout::{Bundle, assert_says};
use rustix::process::{Pid, Signal, kill_process};

const ORDERS: &str =
    "op,from,to,asset,amount\nissue,,a,CZK,10.00\ntransfer,a,b,CZK,2.50\ntransfer,a,b,CZK,8.00\n";

fn on_cpu(bundle: &Bundle, line: &str) -> Command {
    let mut run = bundle.command(line);
    run.env("SUMAC_BACKEND", "cpu").env("SUMAC_BENCH_SIZE", "tiny");
    run
}

/// Puts a script of `stand-ins/` in the bundle, as `name`.
fn plant(bundle: &Bundle, script: &str, name: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bundle/stand-ins");
    symlink(folder.join(script), bundle.path(name)).unwrap();
}

/// Returns the report of `run` on a bundle with the planted tests. A slow machine may use up a limit
/// before the report can say `words`, and then gets the next of the `limits`.
fn with_enough_seconds(
    limits: [u32; 3],
    words: &str,
    run: impl Fn(&Bundle, u32) -> String,
) -> String {
    let mut report = String::new();
    for seconds in limits {
        let bundle = Bundle::new();
        plant(&bundle, "gpu-tests", "tests/planted");
        report = run(&bundle, seconds);
        if report.contains(words) {
            break;
        }
    }
    report
}

fn results(bundle: &Bundle) -> Vec<String> {
    let entries = fs::read_dir(bundle.path("results")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn first_measures_transfers_and_proves_the_input_to_its_balances() {
    let bundle = Bundle::new();
    fs::write(bundle.path("in.csv"), ORDERS).unwrap();
    fs::write(bundle.path("end.csv"), "\u{feff}account,asset,balance\r\na,CZK,7.50\r\nb,CZK,2.50")
        .unwrap();
    let steps = "first hardware proof ledger-keys e2e-transfer-uniform input";
    let mut run = on_cpu(&bundle, &format!("{steps} --input in.csv --expect end.csv"));
    let report = bundle.finish(&mut run, 0, "first.txt");
    assert_says(
        &report,
        &[
            "An fsync takes",
            "A tiny proof verified",
            "busy, not yet verified",
            "3 rows: 2 done and 1 refused",
            "s from the first request to the checkpoint",
            "with every proof from cpu, and the balances are as expected",
        ],
    );
    let log = fs::read_to_string(bundle.path("results/first.log")).unwrap();
    assert!(log.contains(" INFO "), "{log}");
    assert!(log.find("not yet verified").unwrap() < log.find("auditing").unwrap());
    assert_eq!(
        results(&bundle).join(" "),
        "balances.csv cpu-tiny-debug.json cpu-tiny-debug.svg first.log first.txt trace.jsonl"
    );

    let mut run = on_cpu(&bundle, "input --input in.csv --expect in.csv");
    assert_says(
        &bundle.finish(&mut run, 1, "steps.txt"),
        &["balances.csv differs from in.csv", "> a,CZK,7.50"],
    );

    // The deadline cuts this one short, and it must not seem to have the result of the last.
    plant(&bundle, "gpu-tests", "tests/planted");
    bundle.finish(&mut on_cpu(&bundle, "tests input --input in.csv --seconds 7"), 3, "steps.txt");
    assert!(!bundle.path("results/balances.csv").exists());
    assert!(!bundle.path("results/trace.jsonl").exists());
    bundle.finish(&mut on_cpu(&bundle, "first tests --seconds 7"), 3, "first.txt");
}

#[test]
fn second_gathers_its_suites_in_an_archive_and_a_step_alone_saves_a_file() {
    let bundle = Bundle::new();
    bundle.finish(&mut on_cpu(&bundle, "second prover-alone kernels"), 0, "second.txt");
    bundle.finish(&mut on_cpu(&bundle, "bench kernels --tiny --log-size 5"), 0, "steps.txt");
    assert_eq!(
        results(&bundle).join(" "),
        "cpu-kernels-tiny-resized-debug.json second.log second.txt steps.log steps.txt suites.tar"
    );
    let listing = Command::new("tar").arg("-tf").arg(bundle.path("results/suites.tar")).output();
    assert_eq!(
        String::from_utf8(listing.unwrap().stdout).unwrap(),
        "cpu-prover-tiny-debug.json\ncpu-kernels-tiny-debug.json\n"
    );
}

#[test]
fn a_test_that_hangs_or_fails_is_named_and_the_rest_still_run() {
    let report = with_enough_seconds([3, 20, 120], "1 passed, 2 failed", |bundle, seconds| {
        let line = format!("tests --test-seconds {seconds}");
        let report = bundle.finish(&mut on_cpu(bundle, &line), 1, "steps.txt");
        report.replace(&format!("stopped after {seconds} s"), "stopped after its limit")
    });
    assert_says(
        &report,
        &[
            "planted, hangs: hung, and was stopped after its limit",
            "planted, fails: failed",
            "the sums differ",
            "1 passed, 2 failed, 1 do not apply here",
        ],
    );
}

#[test]
fn a_deadline_that_passes_names_the_step_that_it_cut_and_those_that_never_began() {
    let report = with_enough_seconds([8, 25, 125], "waiting for the card", |bundle, seconds| {
        let line = format!("second tests kernels --seconds {seconds}");
        bundle.finish(&mut on_cpu(bundle, &line), 3, "second.txt")
    });
    assert_says(
        &report,
        &[
            "planted, hangs: the deadline passed, after \"waiting for the card\"",
            "not started, because the deadline had passed",
            "Cut short: tests kernels",
        ],
    );
}

#[test]
fn a_runner_that_is_stopped_says_so() {
    let bundle = Bundle::new();
    plant(&bundle, "gpu-tests", "tests/planted");
    let mut run = on_cpu(&bundle, "tests").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "== tests"));
    kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
    let report = fs::read_to_string(bundle.path("results/steps.txt")).unwrap();
    assert_says(&report, &["== tests: CUT: the runner was stopped by SIGTERM"]);
}

#[test]
fn profile_carries_on_after_a_tool_that_refuses_the_device_and_fails_on_a_finding() {
    let bundle = Bundle::new();
    plant(&bundle, "nvidia-tool", "bin/ncu");
    plant(&bundle, "nvidia-tool", "bin/compute-sanitizer");
    let path = format!("{}:{}", bundle.path("bin").display(), env::var("PATH").unwrap());
    let mut run = on_cpu(&bundle, "profile arithmetic ncu sanitizer");
    assert_says(
        &bundle.finish(run.env("PATH", path), 1, "profile.txt"),
        &[
            "the tool refused the device: ==ERROR== ERR_NVGPUCTRPERM",
            "== arithmetic: skipped",
            "Invalid __global__ write",
            "== synccheck: ok",
            "Failed: memcheck.",
        ],
    );
}

#[test]
fn without_a_card_first_says_why_and_measures_nothing() {
    let bundle = Bundle::new();
    let mut run = bundle.command("first");
    run.env("SUMAC_BACKEND", "cuda")
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("CUDA_ON_CPU_DEVICES", "0");
    assert_says(
        &bundle.finish(&mut run, 1, "first.txt"),
        &["the CUDA back end is unavailable", "== e2e-kv: skipped", "Failed: proof."],
    );
}

#[test]
fn bad_arguments_are_refused_before_anything_runs() {
    let bundle = Bundle::new();
    fs::write(bundle.path("bad.csv"), ORDERS.replace("2.50", "much")).unwrap();
    fs::write(bundle.path("empty.csv"), "op,from,to,asset,amount\n").unwrap();
    for (line, words) in [
        ("first kernel", "there is no step or option 'kernel'"),
        ("first --seconds soon", "--seconds needs a whole number"),
        ("first --out", "--out needs a value"),
        ("first --out bad.csv", "cannot write to bad.csv"),
        ("first --input missing.csv", "there is no file missing.csv"),
        ("first --input bad.csv", "line 3"),
        ("first --input=empty.csv", "empty.csv has no rows"),
        ("first --expect empty.csv", "--expect needs --input"),
        ("second --input empty.csv", "--input is for the step 'input'"),
        ("bench", "bench needs a suite"),
        ("bench nosuch", "invalid value 'nosuch'"),
        ("first --seconds 5", "--seconds needs more than 5"),
    ] {
        let output = on_cpu(&bundle, line).output().unwrap();
        assert_says(&String::from_utf8(output.stderr).unwrap(), &[words]);
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(!bundle.path("results").exists());
    }
}
