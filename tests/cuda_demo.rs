//! The main job on the CUDA back end: on a card, or on the emulator.

use std::{env, fs, process::Command};

use serde_json::Value;

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn every_proof_of_a_demo_comes_from_cuda_and_a_wrong_one_is_made_again() {
    let scratch = tempfile::tempdir().unwrap();
    let rows = "op,from,to,asset,amount\nissue,,a,CZK,10.00\ntransfer,a,b,CZK,2.50\ntransfer,a,b,CZK,8.00\n";
    fs::write(scratch.path().join("in.csv"), rows).unwrap();
    let sumac = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sumac"));
        if env::var_os("CUDA_ON_CPU").is_some() {
            command.env("SUMAC_CUDA_MSM", "sumac").env("SUMAC_CUDA_TABLE_MB", "0");
        }
        command.env("SUMAC_CUDA_CORRUPT_PROOF", "2").env("XDG_CACHE_HOME", scratch.path());
        let output = command.args(line.split(' ')).current_dir(scratch.path()).output().unwrap();
        let [out, log] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{out}{log}");
        (out, log)
    };

    let (_, log) = sumac("demo --backend cuda --sizes smallest --input in.csv --dir demo");
    assert!(log.contains("wrong result"), "{log}");
    let read = |name: &str| fs::read_to_string(scratch.path().join("demo").join(name)).unwrap();
    assert_eq!(read("balances.csv"), "account,asset,balance\na,CZK,7.50\nb,CZK,2.50\n");
    assert!(sumac("verify demo/trace.jsonl --allow-dev-keys").0.contains("GMT: 6 requests"));

    let entry: Value = read("trace.jsonl").lines().nth(1).unwrap().parse().unwrap();
    for part in ["batches", "chunks", "balance", "state"] {
        let proofs = entry["epoch"][part].as_array().unwrap();
        assert!(
            !proofs.is_empty() && proofs.iter().all(|proved| proved["proof"]["backend"] == "cuda")
        );
    }
}
