//! Checks that need no insight into a circuit: its size, its hash, and what its hints can move.

use std::sync::LazyLock;

use sumac_apps::{built_in, ledger::Ledger};
use sumac_circuits::{
    api::Bit,
    circuit::rows,
    gadgets::{edwards::Edwards, montgomery, nonce, signature},
    memory::set_hash::combine::{self, Tree},
    sizes::Blank,
};
use sumac_protocol::{
    F,
    commitment::PointOpening,
    curve::GENERATOR,
    keys::Role,
    request::NonceWindow,
    service::{EpochNumber, Mode},
};
use sumac_testkit::{Costs, Examined, Matrices, examine, pins, test_key};

use crate::{
    cheats,
    fixtures::*,
    framework,
    gadgets::{ladder, publish_point},
    published,
};

const ROLES: [Role; 3] = [Role::Request, Role::Audit, Role::Combine];

#[test]
fn constraint_counts_are_within_budget() {
    let costs = |name| Costs::of(built_in().find(name).unwrap());
    let (ledger, kv) = (costs("ledger"), costs("kv"));
    assert!(
        ledger.access <= 950 && ledger.slot <= 7000 && ledger.audited_record <= 650,
        "{ledger:?}"
    );
    assert!(kv.slot <= 16 * 1650, "{kv:?}");
    assert_eq!((ledger.accesses, kv.accesses), (3, 17));
}

/// Keys made for a circuit are of no use once it changes, so a change needs a new app version.
#[test]
fn every_circuit_is_the_one_that_was_pinned() {
    let lines: String = built_in().apps().iter().map(|&app| pins(app)).collect();
    assert!(lines == include_str!("pinned.txt"), "the circuits are now:\n{lines}");
}

#[test]
fn a_circuit_fills_its_size() {
    let app = built_in().find("ledger").unwrap();
    for (role, size) in ROLES.into_iter().flat_map(|role| [13, 14, 16, 18].map(|size| (role, size)))
    {
        let blank = Blank::filling(app, Mode::Private, role, size).unwrap();
        let one_more = Blank { capacity: blank.capacity + 1, ..blank };
        assert!(rows(&blank) <= 1 << size && rows(&one_more) > 1 << size, "{role} {size}");
    }
    assert!(Blank::filling(app, Mode::Private, Role::Request, 12).is_none());
}

/// A payment, a key-value request, a slot of padding, a chunk, a sum, and a group that fails.
static EXAMINED: LazyLock<[Examined; 6]> = LazyLock::new(|| {
    let (mut bank, mut store) = (bank(), store());
    bank.submit(&pay("alice", "bob", 10), &test_key("alice")).unwrap();
    store.submit(&transact(&[put("a", "two"), get("b", Some(0))]), &test_key("carol")).unwrap();
    let mut refused = crate::fixtures::bank();
    refused.submit(&hold("alice", "bob", 10, None), &test_key("alice")).unwrap();
    let legs = [capture(5, "alice", "bob", Some(4)), hold("bob", "alice", 5, None)];
    refused.submit_group(&group("g", &legs)).unwrap();
    let (legs, pair) = (refused.batch(6, 2), slots::<Ledger>(2));
    assert_eq!(pair.attempt(&legs, &[]).broken, [].into());
    let terms = vec![PointOpening { point: *GENERATOR, ..PointOpening::ZERO }; 2];
    [
        examine(&bank.latest()),
        examine(&store.latest()),
        examine(&bank.batch(6, 1)),
        examine(&bank.audit(5)[0]),
        examine(&combine::tree(Tree::State, 3, &bank.blinder, EpochNumber(1), terms)[0]),
        // It is twice as large as the others, so half as many occurrences of each hint are tried.
        Examined { findings: pair.mutate(&legs, 3), unconstrained: pair.unconstrained(&legs) },
    ]
});

#[test]
fn no_variable_is_unconstrained() {
    // Zero has no inverse, and the product that this hint enters is then 0 whatever it is.
    let allowed = ["inverse, unless zero"].into();
    for examined in EXAMINED.iter() {
        assert!(examined.unconstrained.is_subset(&allowed), "{:?}", examined.unconstrained);
    }
}

#[test]
fn only_hints_that_something_else_vouches_for_can_change_a_statement() {
    // Salts and blindings hide, and mean nothing. The verifier supplies the service and the first
    // sequence number. What is read, or audited, has to cancel in the sum over the epoch.
    let request = ["blinding", "first", "salt", "time read", "value read"];
    let expected: [&[&str]; 6] = [
        &request,
        &[&request[..], &["a record is stored or not"]].concat(),
        &["admin key", "blinding", "charter", "first"],
        &["blinding", "key", "time", "value"],
        &["blinding", "u", "v"],
        &[&request[..], &["a record is stored or not"]].concat(),
    ];
    for (examined, expected) in EXAMINED.iter().zip(expected) {
        assert_eq!(examined.findings.free, expected.iter().copied().collect());
    }
}

#[test]
fn taking_out_any_one_rule_would_let_a_cheat_through() {
    let key = test_key("a");
    let window = NonceWindow { highest: 70, seen: 0b1001 }.to_field();
    let spend = |nonce: u64| {
        examine(&gadget(move |cs| {
            let [window, nonce] = [window, nonce.into()].map(|x| cs.hint("input", x));
            cs.publish("output", nonce::spend(window, nonce));
        }))
    };
    // Inside a signature any change also breaks the final comparison, so its parts are taken alone.
    let parts = [
        examine(&gadget(|cs| ladder(cs, key.public().to_field(), 12345))),
        examine(&gadget(|cs| publish_point(montgomery::times_generator(cs, 99.into())))),
        examine(&gadget(|cs| publish_point(Edwards::public_key(cs.constant(GENERATOR.v))))),
        examine(&gadget(|cs| {
            signature::verify(
                Bit::constant(cs, false),
                cs.constant(0),
                cs.constant(F::from(1)),
                None,
            );
        })),
        examine(&framework::filed().batch(1, 2)),
        spend(69),
        spend(75),
    ];
    let mut needed = cheats::all().rules;
    needed.extend(
        EXAMINED
            .iter()
            .chain(&*published::EXAMINED)
            .chain(&parts)
            .flat_map(|examined| &examined.findings.needed),
    );

    let mut rules = slots::<framework::Notices>(2).rules();
    rules.retain(|rule| !rule.contains("half"));
    for &app in built_in().apps() {
        let private = ROLES.map(|role| (Mode::Private, role));
        let published = [Role::Audit, Role::Combine].map(|role| (Mode::Published, role));
        for (mode, role) in private.into_iter().chain(published) {
            rules.extend(
                Matrices::compile(&Blank { app, scheme: mode.into(), role, capacity: 2 }).rules(),
            );
        }
    }
    assert_eq!(rules.difference(&needed).collect::<Vec<_>>(), [""; 0].iter().collect::<Vec<_>>());
}
