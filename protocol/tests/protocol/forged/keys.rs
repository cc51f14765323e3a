//! Keys under which a proof in two rounds would show nothing.

use sumac_protocol::{
    keys::{PINS_VERSION, Pins, development_eta, development_secrets},
    proof::KeyError,
    trace::upgrade::Upgrade,
};

use super::*;

type Change = fn(&mut KeySet);

fn of_protocol_1() -> KeySet {
    key_set(F::from(7), None)
}

fn of_protocol_2() -> KeySet {
    key_set(F::from(7), Some(F::from(11)))
}

fn fault(keys: KeySet, trust: &Trust) -> Option<Fault> {
    let verifier = Verifier::new(&genesis(keys, 0), trust, &NothingPublished);
    verifier.err().map(|rejection| rejection.fault)
}

#[test]
fn a_set_of_keys_is_wholly_of_one_protocol() {
    let changes: [(fn() -> KeySet, Change); 9] = [
        (of_protocol_2, |keys| keys.circuits[0].key.eta = None),
        (of_protocol_2, |keys| keys.circuits[3].key.eta = None),
        (of_protocol_2, |keys| keys.circuits.iter_mut().for_each(|key| key.key.eta = None)),
        (of_protocol_2, |keys| keys.circuits[1].role = Role::Audit),
        (of_protocol_2, |keys| keys.circuits.retain(|key| key.role != Role::Node)),
        (of_protocol_2, |keys| keys.circuits.retain(|key| key.role != Role::Leaf)),
        (of_protocol_2, |keys| keys.mode = Mode::Published),
        (of_protocol_1, |keys| keys.circuits[0].key.eta = Some(g2(F::from(11)))),
        (of_protocol_1, |keys| keys.circuits.extend(of_protocol_2().circuits.split_off(1))),
    ];
    let any = Trust::operator_keys_unchecked();
    for (index, (whole, change)) in changes.into_iter().enumerate() {
        let mut keys = whole();
        assert_eq!(fault(keys.clone(), &any), None);
        change(&mut keys);
        assert_eq!(fault(keys, &any), Some(Fault::KeySet), "change {index}");
    }
}

#[test]
fn an_upgrade_keeps_the_protocol() {
    let etas = [None, Some(F::from(11))];
    for (old, new) in etas.into_iter().flat_map(|old| etas.map(|new| (old, new))) {
        let forger = Forger::new(F::from(7), old);
        let (mut verifier, keys) = (forger.verifier(), Some(key_set(F::from(19), new)));
        let log = &verifier.progress().log;
        let upgrade = Upgrade::sign(forger.genesis.id(), log, keys, &operator(), None);
        let fault = verifier.verify_upgrade(&upgrade).err().map(|rejection| rejection.fault);
        assert_eq!(fault, (old != new).then_some(Fault::KeySet));
    }
}

#[test]
fn delta_and_eta_differ_up_to_sign_from_each_other_from_gamma_and_from_the_generator() {
    let [one, gamma, delta, eta] = [1, COMMON_SECRETS[2], 7, 11].map(F::from);
    let etas = [one, gamma, delta].into_iter().flat_map(|other| [(delta, other), (delta, -other)]);
    let any = Trust::operator_keys_unchecked();
    let unfit = |error| Some(Fault::UnfitKey { role: Role::Request, size: 14, error });
    for (delta, eta) in etas.chain([(-one, eta), (-gamma, eta)]) {
        assert_eq!(fault(key_set(delta, Some(eta)), &any), unfit(KeyError::RelatedSecrets));
    }
    for delta in [one, gamma] {
        assert_eq!(fault(key_set(delta, Some(eta)), &any), unfit(KeyError::NoContribution));
    }
    assert_eq!(fault(key_set(delta, Some(F::ZERO)), &any), unfit(KeyError::Point));
}

#[test]
fn a_pin_covers_eta() {
    let service = Forger::default().genesis.service;
    let pins = Pins { version: PINS_VERSION, service, keys: of_protocol_2().pins() };
    let (pinned, mut keys) = (Trust { pins: Some(pins), ..Trust::default() }, of_protocol_2());
    assert_eq!(fault(keys.clone(), &pinned), None);
    keys.circuits[3].key.eta = Some(g2(F::from(19)));
    assert_eq!(fault(keys, &pinned), Some(Fault::Unpinned { role: Role::Leaf, size: 14 }));
}

#[test]
fn a_key_with_either_public_secret_in_either_place_is_a_development_key() {
    let real_keys = Trust { allow_unpinned_keys: true, ..Trust::default() };
    assert_eq!(fault(of_protocol_2(), &real_keys), None);
    for known in [development_eta(), development_secrets()[4]] {
        for keys in [key_set(F::from(7), Some(known)), key_set(known, Some(F::from(11)))] {
            assert_eq!(fault(keys, &real_keys), Some(Fault::DevelopmentKeys));
        }
    }
}
