//! Keys change only on purpose.

use sumac_protocol::{encoding::DecodeError, signature::PublicKey};
use sumac_sdk::Key;
use sumac_testkit::test_key;

use crate::harness::*;

/// A service of `app`, and the flag that gives a command its admin's key.
fn with_admin(app: &str) -> (Service, String) {
    let service = Service::with(&make_keys(app, &[14]), |options| options.service.paused = true);
    let flag = format!("--key {}", service.admin_key());
    (service, flag)
}

#[test]
fn a_printed_key_has_a_checksum_and_one_in_lower_case_needs_none() {
    let key = test_key("alice").public();
    let printed = key.to_string();
    let lower = printed.to_lowercase();
    assert_ne!(printed, lower);
    assert_eq!(serde_json::json!(key), lower);
    for text in [&printed, &lower, &format!("0x{printed}")] {
        assert_eq!(text.parse(), Ok(key));
    }
    let mut caught = 0;
    for (place, typed) in (0..64).flat_map(|place| "07aF".chars().map(move |typed| (place, typed)))
    {
        let mut typo = printed.clone();
        typo.replace_range(place..=place, &typed.to_string());
        if typo != printed {
            let error = typo.parse::<PublicKey>().unwrap_err();
            assert!(serde_json::from_value::<PublicKey>(typo.into()).is_err());
            caught += usize::from(error == DecodeError::Checksum);
        }
    }
    assert!(caught > 50, "only {caught} typos were other keys");
}

#[test]
fn a_ledgers_key_changes_only_for_a_named_target_and_the_command_says_whose() {
    let (service, admin) = with_admin("ledger");
    [create(), open("alice")].iter().for_each(|operation| _ = service.run(operation));
    let key = test_key("new").public().to_string();
    for target in ["", " --asset EUR", " --account alice", " --asset EUR --admin", " --issuer"] {
        service.sumac(&format!("rotate-key --owner {key}{target}"), 2, "");
    }
    service.sumac(&format!("rotate-key --admin --owner {}", key.to_uppercase()), 2, "checksum");
    assert_eq!(service.executed(), 2);

    let said = service.sumac(
        "rotate-key --asset EUR --account alice --new-key alice.key",
        0,
        "made a new key",
    );
    let made = Key::load(service.path("alice.key")).unwrap().public();
    assert!(said.starts_with(&format!("done; the account alice in EUR now has the key {made}\n")));
    service.sumac("read --asset EUR --account alice --key alice.key", 0, "done");
    service.sumac(
        "read --asset EUR --account alice",
        1,
        "has another key than the one that signed",
    );
    for (file, words) in [("-", "only in a file"), ("service/secrets/app.token", "is a token")] {
        service.sumac(&format!("rotate-key --asset EUR --issuer --new-key {file}"), 1, words);
    }
    service.sumac("keygen -", 1, "only in a file");
    service.sumac("read --asset EUR --account nobody", 1, "the sender is unknown");
    service.sumac(
        "rotate-key --asset EUR --issuer --new-key alice.key",
        0,
        "the issuer of EUR now has",
    );
    service.sumac(&format!("rotate-key --admin --owner {key} {admin}"), 0, "the admin now has");
}

#[test]
fn the_other_apps_take_their_targets_from_the_same_variables_as_their_other_commands() {
    let key = test_key("new").public();
    for (app, family, variable, whom) in [
        ("kv1", "kv", "SUMAC_CLIENT", "client"),
        ("exchange", "exchange", "SUMAC_TRADER", "trader"),
    ] {
        let (service, admin) = with_admin(app);
        service.sumac(&format!("{family} register ann {admin}"), 0, "done");
        let rotate = format!("{family} rotate-key --owner {key}");
        service.sumac(&format!("{rotate} {admin}"), 2, "required");
        expect(
            service.command(&format!("{rotate} --admin {admin}")).env(variable, "ann"),
            2,
            "cannot be used",
        );
        expect(
            service.command(&rotate).env(variable, "ann"),
            0,
            &format!("the {whom} ann now has"),
        );
        service.sumac(&format!("{rotate} --admin {admin}"), 0, "the admin now has");
    }
}
