//! What a worker is sent.

use std::{collections::BTreeSet, time::Duration};

use sumac_protocol::{
    encoding::Element,
    service::{Blinder, EpochNumber, Place},
};
use sumac_prover_daemon::provers::farm::{Link, WorkerOptions};
use sumac_wire::ReceiptReport;

use super::{contains, tap::Tap};
use crate::{farm::Nats, harness::*};

#[test]
fn a_job_has_the_salts_of_its_own_requests_and_nothing_from_which_others_follow() {
    let nats = Nats::start("-1", &[]);
    let mut service = Service::with(&LEDGER_KEYS, |options| options.service.paused = true);
    let slots = u64::from(LEDGER_KEYS.1.circuits[0].capacity);
    let operations = [create()].into_iter().chain((1..2 * slots).map(|n| open(&n.to_string())));
    let reports: Vec<ReceiptReport> = operations.map(|op| service.run(&op)).collect();
    service.client.api.seal().unwrap();
    service.restart(|options| {
        nats.farm()(options);
        options.farm.as_mut().unwrap().lease = Duration::from_secs(600);
    });

    let secret = service.folder.secret("blinding.key").unwrap();
    let first = &reports[0].receipt;
    let leads_to_salts = |seed: &[u8; 32]| Blinder::new(seed).salt(1, first.id.0) == first.salt.0;
    assert!(leads_to_salts(secret.expose()));

    let tap = Tap::to(&service.url());
    let mut options: WorkerOptions = nats.options(&service, "curious");
    options.daemon.clone_from(&tap.url);
    let link = Link::open(&options).unwrap();
    // The epoch has two full batches, and an audit. Every other job waits for those.
    let (mut leases, mut salts_by_job) = (Vec::new(), BTreeSet::new());
    while salts_by_job.len() < 3 {
        leases.push(eventually(|| link.next().ok().flatten()));
        let sent = tap.take();
        assert!(!contains(&sent, secret.expose_as_token()));
        assert!(!sent.windows(32).any(|bytes| leads_to_salts(bytes.try_into().unwrap())));
        let receipts = reports.iter().map(|report| &report.receipt);
        let known = receipts.filter(|receipt| contains(&sent, receipt.salt.0.to_bytes_be()));
        salts_by_job.insert(known.map(|receipt| receipt.seq).collect::<Vec<_>>());
    }
    assert_eq!(
        salts_by_job,
        [vec![], (1..=slots).collect(), (slots + 1..=2 * slots).collect()].into()
    );
}

also_on_protocol_2!(a_job_has_the_salts_of_its_own_requests_and_nothing_from_which_others_follow);

#[test]
fn the_blinder_of_one_job_knows_no_value_of_another() {
    let (service, key) = (Blinder::new(&[7; 32]), 5.into());
    let [own, other] = [0, 1].map(|index| Place::of_chunk(EpochNumber(1), index)[0]);
    let values = |blinder: &Blinder, seq, place| {
        [blinder.salt(seq, key), blinder.key(place, key).blinding].map(Element)
    };
    let [salt, blinding] = values(&service, 1, own);
    let worker = Blinder::given([(1, salt.0)].into(), vec![(own, blinding.0)]);
    assert_eq!(values(&worker, 1, own), [salt, blinding]);
    assert_eq!(values(&worker, 2, other), [Element::default(); 2]);
}

#[test]
fn a_worker_stops_at_a_daemon_whose_jobs_have_another_format() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    for version in [1, 3] {
        let mut options = nats.options(&service, "one");
        options.daemon = mock(move |_, _| (200, format!(r#"{{"version": {version}}}"#)));
        let error = Link::open(&options).err().unwrap();
        let words = format!("farm has version {version}, and this build has 2");
        assert!(!error.is_transient() && error.to_string().contains(&words), "{error}");
    }
}
