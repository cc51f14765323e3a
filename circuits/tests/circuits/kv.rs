//! The key-value store's rules. Every request is run natively and checked against the constraints.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_apps::kv::{Access, Kv, Kv4, Operation, Value, item_key};
use sumac_framework::app::App;
use sumac_protocol::F;
use sumac_testkit::{Rehearsal, test_key};

use crate::fixtures::*;

fn run(service: &mut Rehearsal<Kv4>, operation: &Operation, signer: &str) -> Vec<F> {
    let response = service.submit(operation, &test_key(signer)).unwrap();
    assert_eq!(KV_SLOT.attempt(&service.latest(), &[]).broken, [].into(), "{operation:?}");
    response
}

#[test]
fn random_requests_match_a_plain_map() {
    let (mut rng, mut service) = (SmallRng::seed_from_u64(3), Rehearsal::<Kv4>::default());
    run(&mut service, &register("carol"), "admin");
    let mut map = BTreeMap::<&str, (u64, F)>::new();
    let mut statuses = [0; 3];
    for seq in 2..120 {
        let (mut accesses, mut reads, mut next) = (Vec::new(), Vec::new(), map.clone());
        let (mut conflict, mut taken) = (false, false);
        for text in ["a", "ab", "b", "c"].into_iter().skip(rng.random_range(0..4)) {
            let (version, data) = map.get(text).copied().unwrap_or_default();
            reads.extend([F::from(version), data]);
            let (key, value) = (name(text), Value::Text("x".repeat(rng.random_range(0..40))));
            let verb = rng.random_range(0..7);
            let if_version = [Some(version), Some(version), Some(0), Some(seq)];
            let if_version = if_version.get(rng.random_range(0..14)).copied().flatten();
            conflict |= verb != 0 && if_version.is_some_and(|wanted| wanted != version);
            taken |= verb == 0 && version != 0;
            match verb {
                0..=2 => next.insert(text, (seq, value.to_field().unwrap())),
                3 | 4 => next.remove(text),
                _ => None,
            };
            accesses.push(match verb {
                0 => Access::Insert { key, value },
                1 | 2 => Access::Put { key, value, if_version },
                3 | 4 => Access::Delete { key, if_version },
                _ => Access::Get { key, if_version },
            });
        }
        let status = if conflict { 1 } else { 2 * u64::from(taken) };
        let response = run(&mut service, &transact(&accesses), "carol");
        assert_eq!(response[0], F::from(status));
        assert_eq!(response[1..=reads.len()], reads);
        statuses[status as usize] += 1;
        map = if status == 0 { next } else { map };
    }
    assert!(statuses.iter().all(|&count| count > 5), "{statuses:?}");
    for key in ["a", "ab", "b", "c"] {
        let (version, data) = map.get(key).copied().unwrap_or_default();
        assert_eq!(service.value(item_key(&name(key))), [F::from(version), data]);
    }
}

#[test]
fn a_client_is_registered_once_and_can_rotate_its_key() {
    let mut service = store();
    let takeover =
        Operation::RegisterClient { client: name("carol"), owner: test_key("x").public() };
    assert_eq!(run(&mut service, &takeover, "admin")[0], F::from(2));
    let rotate =
        Operation::RotateKey { client: Some(name("carol")), owner: test_key("y").public() };
    assert_eq!(run(&mut service, &rotate, "carol")[0], F::from(0));
    assert_eq!(run(&mut service, &transact(&[get("a", Some(2))]), "y")[0], F::from(0));
}

#[test]
fn sixteen_keys_fit_one_request_and_seventeen_do_not() {
    let accesses: Vec<_> = (0..17).map(|i| put(&format!("key {i}"), "value")).collect();
    let mut service = Rehearsal::<Kv>::default();
    service.submit(&register("carol"), &test_key("admin")).unwrap();
    service.submit(&transact(&accesses[..16]), &test_key("carol")).unwrap();
    assert_eq!(slots::<Kv>(1).attempt(&service.latest(), &[]).broken, [].into());
    assert_eq!(service.records.len(), 18);
    assert!(Kv::encode(&transact(&accesses)).unwrap_err().0.contains("1 to 16"));
}

#[test]
fn one_key_twice_is_not_encoded() {
    let twice = transact(&[get("caf\u{e9}", None), put("cafe\u{301}", "x")]);
    assert!(Kv::encode(&twice).unwrap_err().0.contains("accessed twice"));
}

#[test]
fn values_that_differ_only_in_length_differ_as_fields() {
    let field = |length| Value::from(vec![0; length]).to_field().unwrap();
    let fields: std::collections::BTreeSet<_> = (0..40).map(field).collect();
    assert_eq!(fields.len(), 40);
}
