//! Every suite runs at its tiny size, and reports sane figures. Nothing here asserts a speed.

use std::{fs, path::Path};

use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use sumac_bench::{Conditions, Distribution, Options, Platform, Report, Size, Suite, Workload};
use sumac_groth16::{BackendError, Device};
use sumac_keys::Secrets;
use sumac_protocol::keys::Protocol;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    options: Options,
}

fn attempt(arguments: &[&str]) -> anyhow::Result<Report> {
    attempt_on(Device::cpu(), arguments)
}

fn attempt_on(device: Device, arguments: &[&str]) -> anyhow::Result<Report> {
    let options = Command::try_parse_from([&["bench", "--tiny"], arguments].concat())?.options;
    let secrets = Secrets::development();
    let platform = Platform { devices: vec![device], secrets, version: "test".to_owned() };
    sumac_bench::run(&options, &platform)
}

/// A suite's JSON, once its conditions are checked and its tables are seen to hold `text`.
fn run(arguments: &[&str], text: &str) -> Value {
    let report = attempt(arguments).unwrap();
    assert!(report.to_string().contains(text), "{report}");
    let json = serde_json::to_value(report).unwrap();
    assert_eq!([&json["suite"], &json["size"], &json["backend"]], [arguments[0], "tiny", "cpu"]);
    assert_positive(&json, &["/hardware/cores", "/hardware/memory_bytes"]);
    json
}

#[track_caller]
fn assert_positive(json: &Value, pointers: &[&str]) {
    for pointer in pointers {
        let figure = json.pointer(pointer).and_then(Value::as_f64);
        assert!(figure.is_some_and(|figure| figure > 0.0), "{pointer} in {json:#}");
    }
}

fn column(json: &Value, list: &str, field: &str) -> Value {
    json[list].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn kernels_times_both_groups_and_the_ntt_and_claims_no_card() {
    let json = run(&["kernels"], "G2 MSM, dense");
    assert_positive(&json, &["/kernels/0/cpu_seconds", "/kernels/4/cpu_seconds"]);
    assert_eq!(column(&json, "kernels", "card_seconds"), json!([null, null, null, null, null]));
}

#[test]
fn replica_times_each_part_and_a_signature_check() {
    let json = run(&["replica"], "one Ed25519 check");
    let parts = ["parse", "verify_proofs", "fold_changes", "apply"];
    let parts = parts.map(|part| format!("/parts/{part}_seconds"));
    assert_positive(&json, &parts.each_ref().map(String::as_str));
    assert_positive(&json, &["/share_of_ed25519", "/ed25519_seconds", "/proofs", "/changes_bytes"]);
}

#[test]
fn prover_runs_three_provers_on_one_circuit() {
    let json = run(&["prover"], "Against bellman");
    assert_positive(&json, &["/speedup_over_bellman", "/setup_speedup_over_bellman"]);
    assert_positive(&json, &["/ledger/constraints_per_second", "/ledger/transfers_per_second"]);
    assert_eq!(json["ledger"]["stages"], json!([]));
    assert_eq!(column(&json, "provers", "prover"), json!(["sumac, cpu", "bellman", "arkworks"]));
    assert_eq!(run(&["prover", "--alone"], "sumac")["speedup_over_bellman"], Value::Null);
}

#[test]
fn witness_solves_each_circuit_both_ways() {
    let json = run(&["witness"], "kv-audit");
    assert_positive(&json, &["/constraints_per_second_per_core", "/speedup_over_bellman"]);
    for circuit in json["circuits"].as_object().unwrap().values() {
        assert!((1 << 14..1 << 15).contains(&circuit["constraints"].as_u64().unwrap()));
    }
}

#[test]
fn execute_grows_the_backlog_and_the_records_tenfold() {
    let json = run(&["execute"], "all pay one account");
    let figures =
        ["/transfers_per_second", "/hot_account_ratio", "/records_growth", "/backlog_growth"];
    assert_positive(&json, &figures);
    assert_positive(&json, &["/serial_share", "/single_over_bulk"]);
    assert!(json["serial_share"].as_f64().unwrap() < 1.0);
    assert_eq!(column(&json, "cases", "backlog"), json!([20, 40, 60, 180, 200, 20, 5]));
    assert_eq!(column(&json, "cases", "records"), json!([21, 21, 21, 21, 21, 201, 21]));
}

#[test]
fn audit_covers_every_preloaded_record() {
    let json = run(&["audit"], "Spice");
    assert_positive(&json, &["/seconds", "/records_growth", "/audits/1/busy_share"]);
    assert_eq!(column(&json, "audits", "records"), json!([3, 21]));
}

#[test]
fn verify_checks_every_proof_of_a_short_and_a_long_trace() {
    let json = run(&["verify"], "ms a proof");
    assert_positive(&json, &["/seconds_per_proof", "/requests_per_second", "/memory_growth"]);
    assert_eq!(column(&json, "traces", "proofs"), json!([7, 70, 7, 7]));
}

#[test]
fn farm_says_that_its_times_are_simulated_and_closes_an_epoch_in_each_case() {
    let json = run(&["farm"], "SIMULATED");
    assert_eq!(json["proving_times"], "simulated");
    assert_positive(
        &json,
        &["/jobs_per_second", "/requests_per_second", "/cases/2/jobs_per_second"],
    );
    assert_eq!(column(&json, "cases", "batches"), json!([6, 6, 3]));
    assert!(json["busy_share"].as_f64().unwrap() <= 1.0);
}

#[test]
fn soak_says_that_its_proofs_are_simulated_and_restores_every_epoch() {
    let json = run(&["soak"], "SIMULATED");
    assert_eq!([&json["epochs"], &json["transfers"]], [10, 40]);
    assert_positive(&json, &["/open_files", "/start_growth", "/seal_growth", "/memory_growth"]);
    assert_positive(&json, &["/seal_growth_over_probe", "/first/median_probe_seconds"]);
    assert_positive(
        &json,
        &["/bytes_per_transfer", "/pruned_bytes_per_transfer", "/restore_seconds"],
    );
}

#[test]
fn overload_keeps_the_backlog_within_its_limit() {
    let json = run(&["overload"], "answered 429");
    assert_positive(&json, &["/proved_per_second", "/memory_growth", "/periods/0/admitted"]);
    assert_eq!(column(&json, "periods", "offered"), json!([8, 8, 8, 8]));
}

#[test]
fn runs_of_e2e_add_up_in_one_saved_report() {
    let folder = tempfile::tempdir().unwrap();
    let e2e = |workloads, keys| {
        let save = folder.path().to_str().unwrap();
        run(&["e2e", "--workload", workloads, "--distribution", keys, "--save", save], "Spice")
    };
    assert_eq!(e2e("kv1-get", "zipf")["kv_ops_per_second"], Value::Null);
    let json = e2e("transfer,kv-put", "uniform");
    assert_positive(&json, &["/kv_ops_per_second", "/transfers_per_second"]);
    assert_eq!(column(&json, "workloads", "workload"), json!(["kv-put", "kv1-get", "transfer"]));
    assert_eq!(column(&json, "workloads", "operations"), json!([32, 6, 4]));
    for workload in json["workloads"].as_array().unwrap() {
        assert_positive(
            workload,
            &["/busy_share", "/peak_host_bytes", "/latency_seconds/proven/p50"],
        );
        let figure = |pointer| workload.pointer(pointer).unwrap().as_f64().unwrap();
        assert!(figure("/ops_per_second_amortised") < figure("/ops_per_second"));
        assert!(figure("/latency_seconds/proven/max") <= figure("/latency_seconds/final/max"));
    }

    let stem = serde_json::from_value::<Conditions>(json).unwrap().file_stem();
    let read =
        |ending| fs::read_to_string(folder.path().join(&stem).with_extension(ending)).unwrap();
    assert!(read("json").contains("kv1-get") && read("svg").contains("kv1-get, zipf"));
}

#[test]
fn a_benchmark_stops_at_its_first_rejected_proof_or_lost_device() {
    for fault in [BackendError::WrongResult, BackendError::Lost("bad address".into())] {
        for suite in [&["e2e", "--workload", "transfer"][..], &["audit"]] {
            let error =
                attempt_on(Device::cpu().with_faults([fault.clone()]), suite).err().unwrap();
            assert!(error.to_string().ends_with(&fault.to_string()), "{suite:?}: {error}");
        }
    }
}

#[test]
fn e2e_saves_its_rate_as_unverified_before_the_audit() {
    let folder = tempfile::tempdir().unwrap();
    let save = folder.path().to_str().unwrap();
    let e2e = ["e2e", "--workload", "transfer", "--distribution", "uniform", "--save", save];
    // The load is two batches, so the third proof is the audit's. On a slow machine a batch's deadline
    // may split the load in three, and then the run fails before it has a rate.
    let fail_the_audit = || {
        let device = Device::cpu().with_faults_after(2, [BackendError::WrongResult]);
        assert!(attempt_on(device, &e2e).is_err());
        let mut files = fs::read_dir(save).unwrap().map(|entry| entry.unwrap().path());
        let path = files.find(|path| path.extension().unwrap() == "json")?;
        Some(serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap())
    };
    let cut = (0..10).find_map(|_| fail_the_audit()).unwrap();
    assert_positive(&cut, &["/transfers_per_second", "/workloads/0/busy_share"]);
    assert_eq!([&cut["verified"], &cut["workloads"][0]["verified"]], [false, false]);
    assert_eq!(cut["workloads"][0]["audit_seconds"], Value::Null);

    assert_eq!(run(&e2e, "transfer, uniform")["verified"], true);
    assert_eq!(fail_the_audit().unwrap()["verified"], true, "a verified measurement was replaced");
}

#[test]
fn e2e_proves_a_banks_debits_and_credits() {
    let json = run(&["e2e", "--workload", "debit,credit", "--distribution", "uniform"], "credit");
    assert_positive(&json, &["/debits_or_credits_per_second"]);
    assert_eq!(column(&json, "workloads", "operations"), json!([4, 4]));
}

#[test]
fn e2e_proves_orders_and_the_matches_that_they_force() {
    let json = run(
        &["e2e", "--workload", "order", "--distribution", "uniform", "--log-size", "15"],
        "order",
    );
    assert_positive(&json, &["/orders_per_second", "/workloads/0/forced_steps"]);
}

#[test]
fn protocols_measures_both_in_one_run() {
    let json = run(&["protocols"], "from seal to final");
    assert_positive(&json, &["/transfer_speedup", "/kv_speedup", "/close_growth"]);
    assert_eq!(column(&json, "speeds", "protocol"), json!([1, 2, 1, 2]));
    assert_eq!(column(&json, "closings", "protocol"), json!([1, 1, 2, 2]));
    assert_eq!(column(&json, "closings", "records"), json!([21, 41, 21, 206]));
}

#[test]
fn e2e_under_protocol_2_runs_until_every_request_is_final() {
    let e2e = ["e2e", "--protocol", "2", "--workload", "transfer", "--distribution", "uniform"];
    let json = run(&e2e, "audit included");
    assert_eq!([&json["audit_included"], &json["verified"]], [true, true]);
    assert_positive(&json, &["/transfers_per_second", "/workloads/0/latency_seconds/final/p50"]);
    assert_eq!(json["workloads"][0]["ops_per_second_amortised"], Value::Null);
}

#[test]
#[ignore = "it runs nine suites a second time"]
fn the_other_suites_that_take_protocol_2_run_on_it() {
    for (suite, figure) in [
        ("prover", "/ledger/transfers_per_second"),
        ("keys", "/circuits/2/key_bytes"),
        ("witness", "/speedup_over_bellman"),
        ("execute", "/transfers_per_second"),
        ("audit", "/records_growth"),
        ("verify", "/seconds_per_proof"),
        ("farm", "/jobs_per_second"),
        ("soak", "/pruned_bytes_per_transfer"),
        ("overload", "/proved_per_second"),
    ] {
        let json = run(&[suite, "--protocol", "2"], ", protocol 2, ");
        assert_positive(&json, &[figure]);
    }
}

#[test]
fn a_suite_that_cannot_measure_protocol_2_says_why() {
    for (suite, reason) in [
        ("kernels", "the same kernels"),
        ("replica", "a published service"),
        ("protocols", "it measures both"),
    ] {
        let error = attempt(&[suite, "--protocol", "2"]).err().unwrap().to_string();
        assert!(error.starts_with(&format!("{suite} takes no --protocol")), "{error}");
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_flag_that_a_suite_would_ignore_is_refused() {
    let error = attempt(&["verify", "--records", "100"]).err().unwrap();
    assert_eq!(error.to_string(), "verify takes no --records");
    assert!(attempt(&["e2e", "--records", "3"]).is_err(), "too few for 16 distinct keys");
    assert!(attempt(&["e2e", "--full"]).is_err(), "two sizes");
}

#[test]
fn a_report_spells_each_choice_as_the_command_line_does() {
    fn check<T: ValueEnum + ToString>() {
        for value in T::value_variants() {
            assert_eq!(value.to_string(), value.to_possible_value().unwrap().get_name());
        }
    }
    check::<Suite>();
    check::<Size>();
    check::<Workload>();
    check::<Distribution>();
}

#[test]
fn only_a_full_run_on_a_real_card_is_named_for_the_card() {
    let real: Conditions = serde_json::from_value(json!({
        "suite": "e2e", "size": "full", "resized": false, "version": "", "debug_build": false,
        "backend": "cuda",
        "hardware": {"cpu": "", "cores": 1, "ifma": false, "gpus": ["NVIDIA H100"], "emulated": false},
    }))
    .unwrap();
    assert_eq!(real.file_stem(), "nvidia-h100");
    let changes: [fn(&mut Conditions); 5] = [
        |run| run.protocol = Protocol::EpochSum,
        |run| run.size = Size::Quick,
        |run| run.resized = true,
        |run| run.debug_build = true,
        |run| run.hardware.emulated = true,
    ];
    for change in changes {
        let mut other = real.clone();
        change(&mut other);
        assert_ne!(other.file_stem(), real.file_stem());
    }
}

#[test]
fn every_kept_result_is_from_real_hardware_and_under_its_own_name() {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("results")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|ending| ending == "json") {
            let kept: Conditions = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            assert!(!kept.hardware.emulated && !kept.debug_build, "{}", path.display());
            assert_eq!(path.file_stem().unwrap(), &*kept.file_stem());
        }
    }
}

#[test]
fn ethereum_settles_an_epoch_and_its_figures_are_its_transactions_over_its_transfers() {
    let json = run(&["ethereum"], "Made up: the proofs");
    assert_eq!(
        column(&json, "epoch", "call"),
        json!(["begin", "batch", "chunk", "combine", "close", "settle"])
    );
    for (figure, field) in [("gas_per_transfer", "gas"), ("bytes_per_transfer", "bytes")] {
        let all = column(&json, "epoch", field);
        let total: f64 = all.as_array().unwrap().iter().map(|n| n.as_f64().unwrap()).sum();
        assert_eq!(json[figure], total / json["transfers"].as_f64().unwrap());
    }
    assert_positive(&json, &["/gas_per_transfer", "/replica_share_of_ed25519", "/others/0/gas"]);
    assert!(json["glamsterdam"]["gas_per_transfer"].as_f64() > json["gas_per_transfer"].as_f64());
}
