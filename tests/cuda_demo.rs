//! The main job on the CUDA back end: on a card, or on the emulator.

use std::{env, fs, process::Command};

use serde_json::Value;

/// Runs a demo of `rows` in which the card gets a proof wrong, and checks its balances, its count of
/// requests, and that CUDA made every proof in these `parts` of its epoch.
fn assert_demo(protocol: u8, rows: &str, (balances, requests): (&str, u64), parts: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("in.csv"), format!("op,from,to,asset,amount\n{rows}")).unwrap();
    let sumac = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sumac"));
        if env::var_os("CUDA_ON_CPU").is_some() {
            command.env("SUMAC_CUDA_MSM", "sumac").env("SUMAC_CUDA_TABLE_MB", "0");
        }
        command.env("SUMAC_CUDA_CORRUPT_PROOF", "2");
        let output = command.args(line.split(' ')).current_dir(scratch.path()).output().unwrap();
        let [out, log] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{out}{log}");
        (out, log)
    };

    let demo = "demo --backend cuda --sizes smallest --input in.csv --dir demo";
    let (_, log) = sumac(&format!("{demo} --protocol {protocol}"));
    assert!(log.contains("wrong result"), "{log}");
    let read = |name: &str| fs::read_to_string(scratch.path().join("demo").join(name)).unwrap();
    assert_eq!(read("balances.csv"), format!("account,asset,balance\n{balances}"));
    let (verdict, _) = sumac("verify demo/trace.jsonl --allow-dev-keys");
    assert!(verdict.contains(&format!("GMT: {requests} requests")), "{verdict}");

    let entry: Value = read("trace.jsonl").lines().nth(1).unwrap().parse().unwrap();
    for part in parts {
        let proofs = entry.pointer(&format!("/epoch/{part}")).unwrap().as_array().unwrap();
        assert!(
            !proofs.is_empty() && proofs.iter().all(|proved| proved["proof"]["backend"] == "cuda")
        );
    }
}

const TWO_ROWS: &str = "issue,,a,CZK,10.00\ntransfer,a,b,CZK,2.50\n";
const BALANCES: &str = "a,CZK,7.50\nb,CZK,2.50\n";

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn every_proof_of_a_demo_comes_from_cuda_and_a_wrong_one_is_made_again() {
    let rows = format!("{TWO_ROWS}transfer,a,b,CZK,8.00\n");
    assert_demo(1, &rows, (BALANCES, 6), &["batches", "chunks", "balance", "state"]);
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn so_does_every_proof_in_two_rounds() {
    assert_demo(2, TWO_ROWS, (BALANCES, 5), &["batches", "tree/nodes", "tree/leaves"]);
}
