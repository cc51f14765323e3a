//! The relay, as a process of its own.

use std::fs;

use sumac_apps::built_in;
use sumac_prover_daemon::Daemon;

use super::*;
use crate::{
    access::certify,
    process::{Process, get},
};

#[test]
fn each_payment_arrives_or_comes_back_once_despite_kills_rivals_and_banks_that_are_down() {
    let ([home, mut abroad], mut gone) = (Bank::pair(), Bank::empty(true));
    home.submit(&issuer(), &payments::link("EUR", gone.id(), relay_key().public()).unwrap());
    let lost = home.pay("EUR", &gone, "carol", 1);
    let payments = [("bob", 30), ("nobody", 20), ("bob", 21), ("bob", 5)];
    let notes = payments.map(|(to, amount)| home.pay("EUR", &abroad, to, amount));
    gone.service.stop();

    let tables = [gone.table("gone", true), home.table("home", true), abroad.table("abroad", true)];
    let start = |name| Process::start(&mut home.relay(name, &tables));
    let (mut first, _rival) = (start("first"), start("rival"));
    abroad.service.stop();
    home.service.close();
    first.after("verified up to epoch 1");
    drop(first);

    abroad.start_again();
    let first = start("first");
    eventually(|| notes.iter().all(|&note| abroad.state(note).is_some()).then_some(()));
    assert!(!first.log().contains("verified up to"), "it went through the history again");
    drop(first);
    let _first = start("first");
    assert_eq!(notes.map(|note| home.state(note)), [Some(Event::Debited); 4]);

    abroad.service.close();
    eventually(|| home.sdk.open_notes(abroad.id()).next().is_none().then_some(()));
    use Event::{Debited, Refunded, Settled};
    assert_eq!(notes.map(|note| home.state(note).unwrap()), [Settled, Refunded, Refunded, Settled]);
    assert_eq!(home.state(lost), Some(Debited));
    assert_eq!((home.service.balance("alice"), abroad.service.balance("bob")), (64, 35));
    let headroom = |bank: &Bank, other: &Bank| {
        bank.sdk
            .links("EUR")
            .map(Result::unwrap)
            .find(|link| link.bank == other.id())
            .unwrap()
            .headroom
            .0
    };
    assert_eq!((headroom(&home, &abroad), headroom(&abroad, &home)), (85, 15));

    // Nothing that was sent twice took a sequence number.
    assert_eq!(abroad.sdk.client.api.health().unwrap().executed, 4 + 4);
    home.service.close();
    let counts = "5 debited, 2 credited, 2 returned, 2 refunded, 2 settled; 1 in flight";
    verify_together(&[&home.url, &abroad.url], 0, counts);
}

#[test]
fn each_bank_can_run_its_own_relay_over_tls_and_a_stuck_note_holds_up_no_other() {
    let [mut home, abroad] = Bank::pair();
    // A yen is a hundredth of the other bank's.
    for (bank, other, account, decimals) in
        [(&home, &abroad, "alice", 0), (&abroad, &home, "bob", 2)]
    {
        let (asset, account) = (name("JPY"), name(account));
        let (issuer, owner) = (wallet().asset(&asset), wallet().account(&asset, &account).public());
        bank.inside(ledger::Operation::CreateAsset {
            asset: asset.clone(),
            owner: issuer.public(),
            decimals,
        });
        bank.inside(ledger::Operation::OpenAccount { asset, account, owner });
        bank.submit(&issuer, &payments::link("JPY", other.id(), relay_key().public()).unwrap());
    }
    let (yen, euros) = (home.pay("JPY", &abroad, "bob", 0), home.pay("EUR", &abroad, "bob", 7));
    home.service.close();
    home.service.stop();
    let (authority, tls) = certify(home.service.scratch.path(), "ca.pem");
    let daemon =
        Daemon::start(&home.service.folder, &built_in(), &options(|o| o.tls = Some(tls))).unwrap();
    home.url = daemon.url();
    let once = |at_home: bool, trusted: &str, status, words: &str| {
        let tables = [home.table("home", at_home) + trusted, abroad.table("abroad", !at_home)];
        let own = if at_home { &home } else { &abroad };
        expect(own.relay("relay", &tables).arg("--once"), status, words);
    };
    once(false, "", 1, "UnknownIssuer");

    // Nobody may yet sign the return that the yen need.
    let trusted = &format!("ca_file = {authority:?}\n");
    once(false, trusted, 1, &format!("the note {yen} is stuck"));
    assert_eq!([yen, euros].map(|note| abroad.state(note)), [None, Some(Event::Credited)]);
    abroad.submit(&admin(), &payments::appoint_relay(relay_key().public()));
    once(false, trusted, 0, "");
    assert_eq!(abroad.state(yen), Some(Event::Returned));

    abroad.service.close();
    once(true, trusted, 0, "2 settled or refunded");
    drop(daemon);
    home.service.restart(|options| options.service.paused = true);
    let state = |note: Element| {
        let query = [("note", &*note.to_string())];
        home.service.client.api.get::<payments::Payment>("/note", &query).unwrap().state
    };
    assert_eq!([yen, euros].map(state), [Event::Refunded, Event::Settled]);
}

#[test]
fn a_note_is_carried_only_as_the_verified_trace_lists_it() {
    let [mut home, abroad] = Bank::pair();
    let twin = home.service.copy();
    home.start_again();
    let note = home.pay("EUR", &abroad, "bob", 7);
    let once = |url: &str, flags: &[&str], status, words: &str| {
        let tables =
            [home.table("home", false).replace(&home.url, url), abroad.table("abroad", true)];
        expect(abroad.relay("relay", &tables).arg("--once").args(flags), status, words);
        assert_eq!(abroad.service.balance("bob"), 0);
    };
    once(&home.url, &[], 0, "");
    home.service.close();
    once(&home.url, &["--allow-dev-keys=false"], 1, "development keys");
    once(&abroad.url, &[], 1, "another service answers there");

    // The source's list of open notes says 49 where its trace says 7.
    let (url, token) =
        (home.url.clone(), home.service.folder.secret("app.token").unwrap().expose_as_token());
    let liar = mock(move |line, _| {
        let (status, body) =
            get(&format!("{url}{}", line.split(' ').nth(1).unwrap()), Some(&token));
        (
            status,
            if line.contains("/notes") {
                body.replace("\"amount\":\"7\"", "\"amount\":\"49\"")
            } else {
                body
            },
        )
    });
    once(&liar, &[], 1, "does not list it");

    // The source has signed a second history, in which alice pays the same funds again.
    let token = twin.folder.secret("app.token").unwrap().expose_as_token();
    let sdk = payments::Bank::connect(&Config::new(twin.url(), token)).unwrap();
    let twin = Bank { url: twin.url(), service: twin, sdk };
    twin.pay("EUR", &abroad, "bob", 8);
    twin.service.close();
    once(&twin.url, &[], 1, "not in the history that was verified");

    let tables = [home.table("home", false), abroad.table("abroad", true)];
    expect(abroad.relay("relay", &tables).arg("--once"), 0, "1 credited or returned");
    assert_eq!((abroad.state(note), abroad.service.balance("bob")), (Some(Event::Credited), 7));
}

#[test]
fn bad_settings_are_named_before_anything_is_called() {
    let (one, two) = (Bank::empty(true), Bank::empty(true));
    let (first, second) = (one.table("one", true), two.table("two", false));
    let cases = [
        (vec![], "name the banks"),
        (vec![first.clone()], "two banks or more"),
        (vec![first.clone(), first.clone()], "the same service id"),
        (vec![one.table("one", false), second.clone()], "needs a key"),
        (vec![first.clone(), second.replace("pins =", "pin =")], "no such key"),
        (vec![first.clone(), second.replace("http://", "")], "has to start with"),
        (vec![first.clone(), second.replace("app.token", "none")], "the bank \"two\""),
    ];
    for (tables, words) in cases {
        expect(&mut one.relay("relay", &tables), 1, words);
    }
    fs::write(one.service.path(&format!("relay/{}.json", two.id())), "{").unwrap();
    expect(&mut one.relay("relay", &[first, second]), 1, &format!("{}.json", two.id()));
}

also_on_protocol_2!(
    each_payment_arrives_or_comes_back_once_despite_kills_rivals_and_banks_that_are_down,
);
