//! Liveness, readiness and metrics.

use std::{collections::BTreeSet, fs, time::Duration};

use sumac_apps::built_in;
use sumac_groth16::{BackendError, Device};
use sumac_prover_daemon::{Daemon, Server, ServiceOptions, Tenant};

use crate::{harness::*, process::*};

#[test]
fn a_daemon_is_alive_before_it_is_ready() {
    let mut service = Service::paused_bank();
    service.stop();
    let options = options(|_| ());
    let server = Server::listen(&options).unwrap();
    let url = server.url();
    let listen = &url["http://".len()..];
    sumac(&["ready", "--live", "--listen", listen], 0, "alive");
    sumac(&["ready", "--listen", listen], 1, "it is starting");
    assert_eq!(get(&format!("{url}/v1/health"), None).0, 503);

    let tenant = Tenant {
        name: "bank".into(),
        folder: service.folder.clone(),
        options: ServiceOptions::default(),
    };
    let _daemon = Daemon::host(server, &[tenant], &built_in(), &options).unwrap();
    sumac(&["ready", "--listen", listen], 0, "ready");

    let ready = |flags: &[&str], variables: &[(&str, &str)]| {
        let mut ready = command(&["ready"]);
        ready.args(flags).envs(variables.iter().copied()).output().unwrap().status.success()
    };
    assert!(ready(&[], &[("SUMAC_URL", &format!("{url}/services/bank/"))]));
    // A worker's container has both variables, and its check is of the worker.
    assert!(ready(&[], &[("SUMAC_URL", "no-url"), ("SUMAC_LISTEN", listen)]));
    assert!(!ready(&["--url", "no-url"], &[("SUMAC_LISTEN", listen)]));
}

#[test]
fn the_oldest_unproved_receipt_keeps_its_age_over_a_restart_and_loses_it_with_its_proof() {
    let mut service = Service::paused_bank();
    let age = |service: &Service| {
        metric(&service.url(), r#"oldest_unproved_age_seconds{service="default"}"#)
    };
    let before = eventually(|| Some(age(&service)).filter(|&age| age > 1.0));
    service.restart(|options| options.service.paused = true);
    assert!(age(&service) > before);
    let read = |service: &Service, names: [&str; 4]| names.map(|name| metric(&service.url(), name));
    assert_eq!(
        read(&service, ["unproved_requests", "paused", "final_requests", "worker_operations"]),
        [4.0, 1.0, 0.0, 0.0]
    );

    let faults = [BackendError::WrongResult, BackendError::OutOfMemory("test".into())];
    service.restart(|options| {
        (options.devices, options.service.batch_deadline) =
            (vec![Device::cpu().with_faults(faults)], Duration::ZERO);
    });
    service.close();
    assert_eq!(
        read(&service, ["unproved_requests", "paused", "final_requests", "worker_operations"]),
        [0.0, 0.0, 4.0, 4.0]
    );
    assert_eq!(
        read(&service, ["oldest_unproved", "oldest_unfinal", "rejected_proofs", "lost_jobs"]),
        [0.0, 0.0, 1.0, 1.0]
    );
}

#[test]
fn every_metric_is_documented_and_the_alerts_use_no_other() {
    let service = Service::paused_bank();
    let (_, text) = get(&format!("{}/metrics", service.url()), None);
    let name = |line: &str| {
        let (name, kind) = line.strip_prefix("# TYPE ")?.split_once(' ')?;
        Some(format!("{name}{}", if kind == "counter" { "_total" } else { "" }))
    };
    // A daemon with a CPU and no farm has no value for these.
    let absent = ["sumac_broker_connected", "sumac_worker_card_memory_bytes"].map(String::from);
    // Only a token has a settler. Its own tests find a value for each of these.
    let settler = crate::token::SETTLER_METRICS.map(String::from);
    let served: BTreeSet<_> = text.lines().filter_map(name).chain(absent).chain(settler).collect();

    let read =
        |file: &str| fs::read_to_string(format!("{}/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let named = |text: &str| -> BTreeSet<_> {
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        words.filter(|word| word.starts_with("sumac_")).map(String::from).collect()
    };
    let (manual, alerts) = (read("docs/operations.md"), read("monitoring/alerts.yml"));
    assert_eq!(named(&manual), served);
    assert_eq!(&named(&alerts) - &served, BTreeSet::new());
    for alert in alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(manual.contains(&format!("`{alert}`")), "{alert}");
    }
}
