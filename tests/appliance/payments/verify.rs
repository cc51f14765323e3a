//! Banks whose own proofs all hold, and which cheat each other.

use serde_json::Value;
use sumac_protocol::encoding::Amount;
use sumac_sdk::{Grounds, Start, Trust};

use super::*;

#[test]
fn traces_verify_together_and_one_that_is_older_or_missing_is_not_called_invalid() {
    let [home, abroad] = Bank::pair();
    let before = home.export("before.jsonl");
    let hash = home.pay("EUR", &abroad, "bob", 37);
    let note = home.opening(hash);
    home.service.close();
    abroad
        .submit(&relay_key(), &Operation::Credit { bank: home.id(), epoch: 1, note: note.clone() });
    let early = abroad.export("early.jsonl");
    abroad.service.close();
    let [source, destination] = [&home, &abroad].map(|bank| bank.export("trace.jsonl"));

    let json = verify_together(&[&destination, &home.url, "--json"], 0, "");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["notes"]["credited"], &json["notes"]["in_flight"]], [1, 0]);
    assert_eq!(json["traces"][1]["service"], home.id().to_string());
    verify_together(&[&source, &early], 3, "1 in flight");
    verify_together(&[&before, &destination], 3, &format!("bank {} is older", home.id()));
    let stranger = Bank::empty(true);
    let third = home.service.save("third.jsonl", &stranger.service.trace());
    verify_together(&[&third, &destination], 3, &format!("bank {} is missing", home.id()));
    verify_together(&[&source], 0, "valid");
    let missing = format!("the trace of bank {} is missing", home.id());
    verify_together(&[&destination], 3, &missing);
    // A bookmark does not forget a credit, and nor does one that holds only the verifier's place.
    let state = abroad.service.path("state.json");
    let resume = || verify_together(&[&abroad.url, "--state", &state], 3, &missing);
    resume();
    resume();
    let mut bare: Value = std::fs::read_to_string(&state).unwrap().parse().unwrap();
    bare.as_object_mut().unwrap().remove("cited").unwrap();
    abroad.service.save("state.json", &bare.to_string());
    resume();

    let id = abroad.sdk.client.events(Start::Since(5), false).next().unwrap().unwrap().id;
    abroad.service.sumac(&format!("receipt {id} --export receipt"), 0, "is final");
    let check = |more, status, words| {
        abroad.service.sumac(
            &format!("verify-receipt receipt --allow-dev-keys{more}"),
            status,
            words,
        )
    };
    check(String::new(), 3, &*missing);
    check(format!(" --with {before}"), 3, "is older");
    check(format!(" --with {source}"), 0, "done: credit 0.37 EUR to bob");
    let (trust, mut grounds) =
        (Trust { allow_development_keys: true, ..Trust::default() }, Grounds::default());
    assert!(abroad.sdk.verify(&trust, &[]).unwrap_err().to_string().contains(&missing));
    grounds.banks.push((home.url.clone(), trust.clone()));
    abroad.sdk.client.verify_with(&trust, grounds, &sumac_apps::built_in(), &[]).unwrap();

    verify_together(&[&source, &source], 2, "a second trace");
    verify_together(&[&source, "nowhere.jsonl"], 2, "nowhere.jsonl is unreadable");
    verify_together(&[&source, &destination, "--state", "state.json"], 2, "take one trace");

    let pins = [&home, &abroad, &stranger]
        .map(|bank| format!("--pins={}", bank.service.folder.pins().display()));
    verify_together(&[&destination, &source, &pins[0], &pins[1]], 0, "0 in flight");
    verify_together(&[&destination, &source, &pins[0], &pins[2]], 1, "the pins are for");

    let text = home.service.trace() + &abroad.service.trace();
    for secret in [note.salt.to_string(), Element(37.into()).to_string(), "alice".to_owned()] {
        assert!(!text.contains(&secret));
    }
    let altered = abroad.service.trace().replace(&hash.to_string(), &home.id().to_string());
    verify_together(&[&source, &home.service.save("altered.jsonl", &altered)], 1, "does not cover");

    // The source pays its customer back, although the recipient has the money.
    home.submit(
        &relay_key(),
        &Operation::Refund { bank: abroad.id(), epoch: 7, note: note.clone() },
    );
    home.service.close();
    verify_together(&[&home.url], 3, &format!("bank {} is missing", abroad.id()));
    let words = format!("as refunded, but bank {} has credited it", abroad.id());
    verify_together(&[&home.url, &destination], 1, &words);

    // The destination credits more than was debited.
    let note = Note { amount: Amount(1), ..note };
    abroad.submit(&relay_key(), &Operation::Credit { bank: home.id(), epoch: 1, note });
    abroad.service.close();
    verify_together(&[&source, &abroad.url], 1, "has not debited it");
}
