//! A service at a URL has to show all of its trace, as it is now.

use std::time::SystemTime;

use serde_json::json;
use sumac_protocol::{
    trace::{End, Entry},
    verifier::Trust,
};

use super::*;

/// The service's trace, with an end mark that the operator has dated `offset` seconds from now.
fn dated(service: &Service, offset: i64) -> String {
    let trace = service.trace();
    let at = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().saturating_add_signed(offset);
    let log = verify(&trace).unwrap().progress.log;
    let end = End::sign(service.client.service.into(), &log, at, &operator(service));
    format!("{}\n{}\n", trace.trim_end().rsplit_once('\n').unwrap().0, json!(Entry::End(end)))
}

#[test]
fn an_old_compact_or_misdated_trace_at_a_url_is_incomplete() {
    let service = Service::bank(|_| ());
    service.close();
    let old = service.trace();
    service.run(&pay("alice", "bob", 1));
    service.close();
    let compact = std::io::read_to_string(service.client.api.trace(true).unwrap()).unwrap();
    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    for (trace, words) in [
        (old.clone(), "ends before the service's own checkpoint"),
        (compact.clone(), "left out its receipts' leaves"),
        (dated(&service, -86_400), "before its last epoch was sealed"),
        (dated(&service, 86_400), "is still to come"),
    ] {
        let gateway = Gateway::with_trace(&service, trace);
        sumac(&["verify", &gateway.url, DEV], 3, words);
        assert_eq!(gateway.calls.lock().unwrap()[0], "/v1/checkpoint");
        let error = client(&service, &gateway.url, "user").verify(&trust, &built_in(), &[]);
        assert!(error.as_ref().is_err_and(|error| error.to_string().contains(words)), "{error:?}");
    }
    let (leafless, state) = (Gateway::with_trace(&service, compact), service.path("state.json"));
    for _ in 0..2 {
        sumac(&["verify", &leafless.url, DEV, "--state", &state], 3, "leaves");
    }
    let stale = Gateway::with_trace(&service, dated(&service, -100));
    sumac(&["verify", &stale.url, DEV, "--max-age", "10"], 3, "seconds ago");
    sumac(&["verify", &service.url(), DEV], 0, "valid: 5 requests");
    client(&service, &service.url(), "user").verify(&trust, &built_in(), &[]).unwrap();

    // A file claims less: it was the whole trace when it was written.
    sumac(&["verify", &service.save("old", &old), DEV], 0, "valid as of ");
    sumac(&["verify", &service.save("early", &dated(&service, 86_400)), DEV], 3, "still to come");
}

#[test]
fn a_service_is_held_to_its_last_checkpoint_with_no_state_file() {
    let mut service = Service::bank(|_| ());
    service.close();
    let (twin, first) = (service.copy(), service.trace());
    service.run(&pay("alice", "bob", 1));
    service.close();

    // It is enough that the checkpoint was seen, even with a trace that fell short of it.
    sumac(&["verify", &Gateway::with_trace(&service, first.clone()).url, DEV], 3, "ends before");
    sumac(&["verify", &twin.url(), DEV], 1, "rollback");
    sumac(&["verify", &service.url(), DEV], 0, "valid");

    // A replica that lags signs no end mark, and accuses nobody.
    let lagging = Gateway::with_trace(&twin, first.split_inclusive('\n').take(2).collect());
    sumac(&["verify", &lagging.url, DEV], 3, "a checkpoint that was seen earlier");

    twin.run(&pay("alice", "bob", 2));
    twin.close();
    for _ in 0..2 {
        sumac(&["verify", &twin.url(), DEV], 1, "fork");
    }
    let broken = twin.trace().replace("{\"end\"", "not JSON");
    sumac(&["verify", &Gateway::with_trace(&twin, broken).url, DEV], 1, "fork");
    sumac(&["verify", &service.url(), DEV], 0, "valid");
}

#[test]
fn a_wiped_service_is_invalid_until_the_auditor_starts_afresh() {
    let (before, after) = (Service::bank(|_| ()), Service::paused_bank());
    before.close();
    let behind = Arc::new(Mutex::new(before.url()));
    let chosen = behind.clone();
    let gateway = Gateway::new(&before, move |target| {
        Some(get(&format!("{}{target}", chosen.lock().unwrap()), None))
    });
    let (url, state) = (&gateway.url, before.path("state.json"));
    sumac(&["verify", url, DEV], 0, "valid");
    sumac(&["verify", url, DEV, "--state", &state], 0, "valid");

    *behind.lock().unwrap() = after.url();
    sumac(&["verify", url, DEV, "--state", &state, "--follow=1"], 1, "wiped or replaced");
    let said: serde_json::Value = sumac(&["verify", url, DEV, "--json"], 1, "").parse().unwrap();
    let file = said["message"].as_str().unwrap().rsplit_once("delete ").unwrap().1;
    std::fs::remove_file(file).unwrap();
    sumac(&["verify", url, DEV], 3, "no epoch");
}
