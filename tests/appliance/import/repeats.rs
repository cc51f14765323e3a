//! No new payment is silently skipped, and no old one is silently repeated.

use std::fs;

use sumac::apps::ledger::import::{self, Keys, Plan, Settings, Table};
use sumac_apps::ledger::Operation;
use sumac_framework::app::Terms;
use sumac_protocol::keys::KeySet;
use sumac_prover_daemon::{folder::Folder, ops::replica::ReplicaError};
use sumac_testkit::test_key;
use sumac_wire::Code;

use super::HEAD;
use crate::{
    gateway::{Gateway, problem},
    harness::*,
    published::{KEYS, replicate, succeed},
};

fn forget(service: &Service) {
    fs::remove_dir_all(service.client.state.path()).unwrap();
}

#[test]
fn importing_twice_pays_once_and_a_bad_file_sends_nothing() {
    let service = Service::with(&LEDGER_KEYS, |options| options.service.paused = true);
    let send_with = |text: &str, keys: Keys| {
        let table = Table::parse(text).unwrap();
        import::send(Plan::new(&service.client, &table, Settings::default())?, &keys)
    };
    let send =
        |text: &str| send_with(text, Keys { wallet: wallet(), admin: Some(test_key("admin")) });
    let rows = "issue,,alice,EUR,1200,\ntransfer,alice,cy,EUR,0.25,r 1\nretire,alice,,EUR,2.50,\n";
    let file = format!("{HEAD}{rows}transfer,alice,bob,EUR,600,\ntransfer,alice,bob,EUR,600,\n");
    for (opened, repeated) in [(4, 0), (0, 5)] {
        let summary = send(&file).unwrap();
        assert_eq!((summary.opened, summary.repeated.len()), (opened, repeated));
        assert_eq!(summary.refused.into_keys().collect::<Vec<_>>(), [6]);
        assert_eq!((service.executed(), service.balance("alice")), (9, 59_725));
    }

    let header = format!("{HEAD}issue,,new,EUR,1,\n");
    let error = |text: &str| send(text).unwrap_err().to_string();
    assert!(
        error(&format!("{header}transfer,alice,bob,EUR,0.001,")).starts_with("line 3: the amount")
    );
    assert!(
        error(&format!("{header}transfer,alice,bob,EUR,9,r 1"))
            .starts_with("line 3: request 6 has")
    );
    assert!(error(&header.replace("EUR", "eur")).contains("has the asset \"EUR\""));
    let strangers = Keys { wallet: sumac_sdk::Wallet([9; 32].into()), admin: None };
    assert!(send_with(&header, strangers).unwrap_err().to_string().contains("seed"));
    assert_eq!(service.executed(), 9);
}

#[test]
fn next_months_file_stops_until_it_is_named_as_a_batch() {
    type File = fn(&str) -> String;
    let files: [File; 3] = [
        |month| format!("date,from,to,asset,amount\n{month},alice,bob,EUR,0.07\n"),
        |month| format!("from,to,asset,amount,memo\nalice,bob,EUR,0.07,{month}\n"),
        |month| format!("Rent for {month}\nfrom,to,asset,amount\nalice,bob,EUR,0.07\n"),
    ];
    for file in files {
        let service = Service::paused_bank();
        service.import(&file("January"), "", 0, "1 done");
        service.import(&file("January").replace(',', ";"), "", 0, "1 had run before");
        service.import(&file("February"), "", 1, "it ran as request 5");
        for words in ["0 had run before", "1 had run before"] {
            service.import(&file("February"), " --batch February", 0, words);
        }
        service.import(&file("March"), " --batch February", 1, "pass --batch NAME");
        assert_eq!(service.balance("bob"), 14);
    }

    let service = Service::paused_bank();
    service.import(&files[1](""), "", 0, "1 done");
    service.import(&files[1]("February"), "", 1, "with another memo");
    let file = |month: &str| {
        format!("date,from,to,asset,amount,reference\n{month},alice,bob,EUR,0.07,rent\n")
    };
    service.import(&file("January"), " --batch January", 0, "1 done");
    service.import(&file("February"), " --batch February", 1, "a reference needs a new one");
}

#[test]
fn an_edited_file_stops_at_the_rows_that_were_paid_and_can_go_on_without_them() {
    let service = Service::paused_bank();
    let [ten, five, much] =
        ["0.10", "0.05", "50"].map(|sum| format!("transfer,alice,bob,EUR,{sum},\n"));
    service.import(&format!("{HEAD}{ten}{much}"), "", 0, "1 done and 1 refused");
    let edited = format!("{HEAD}issue,,alice,EUR,50,\n{five}{ten}{ten}{much}");
    // From another machine, so that only the service knows.
    forget(&service);
    let error =
        "line 4: an earlier import made the same payment, as request 5\nIf they are new payments";
    service.import(&edited, "", 1, error);
    service.import(&edited, " --check", 1, error);
    assert_eq!(service.executed(), 6);
    for _ in 0..2 {
        service.import(&edited, " --skip-doubtful", 0, "line 4 left out as doubtful");
        assert_eq!(service.balance("bob"), 10 + 5 + 10 + 5000);
    }
}

#[test]
fn a_file_that_gains_or_loses_its_references_is_not_paid_again() {
    let service = Service::paused_bank();
    let file =
        |sum: &str, reference: &str| format!("{HEAD}transfer,alice,bob,EUR,{sum},{reference}\n");
    service.import(&file("0.01", ""), "", 0, "1 done");
    service.import(&file("0.01", "rent"), "", 1, "an earlier import made the same payment");
    service.import(&file("0.02", "car"), "", 0, "1 done");
    let longer = |file: String| file + "transfer,alice,bob,EUR,0.50,other\n";
    service.import(
        &longer(file("0.01", "rent")),
        "",
        1,
        "line 2: an earlier import made the same payment",
    );
    service.import(
        &longer(file("0.02", "")),
        "",
        1,
        "line 2: this user has imported the same payment",
    );
    let both = file("0.02", "next car") + "transfer,alice,bob,EUR,0.02,car\n";
    service.import(&both, "", 0, "line 3 had run before\n2 rows");

    // What `--check` prints has the references that the file itself would get.
    service.import(
        &service.import(&file("0.01", ""), " --check", 0, ""),
        "",
        0,
        "1 had run before",
    );
    assert_eq!(service.balance("bob"), 5);
}

#[test]
fn a_file_that_the_first_release_imported_is_known_again() {
    let service = Service::paused_bank();
    // That release gave the row this reference, ignored all other columns, and kept no state.
    let terms =
        Terms { reference: Some(name("import-72c9ec53ace16759d03ad42f-1")), ..Terms::default() };
    service.client.submit(&service.sign(&pay("alice", "bob", 7), terms)).unwrap();
    let file = "from,to,asset,amount\nalice,bob,EUR,0.07\n";
    service.import(file, "", 0, "1 had run before");
    service.import(&format!("{file}alice,bob,EUR,0.01\n"), "", 1, "line 2: an earlier import");
    let with = |column| format!("{column},from,to,asset,amount\nMay,alice,bob,EUR,0.07\n");
    for file in [with("date"), with("memo"), format!("May\n{file}")] {
        service.import(&file, "", 1, "it ran as request 5, but");
        service.import(&file, " --skip-doubtful", 0, "1 had run before");
    }
    assert_eq!(service.balance("bob"), 7);
}

#[test]
fn an_import_whose_answer_is_lost_sends_the_same_nonces_again() {
    let service = Service::paused_bank();
    let file = format!("{HEAD}transfer,alice,bob,EUR,0.01,\ntransfer,alice,bob,EUR,0.02,r\n");
    let deaf = Gateway::new(&service, |call| {
        if call.is_post() { problem(Code::Unknown) } else { call.forward() }
    });
    service.import(&file, &format!(" --url {}", deaf.url), 1, "safe to import the same file again");
    // Another payment takes the first row's nonce, and the first row then takes the second's.
    service.run(&pay("alice", "bob", 10));
    service.import(&file, "", 0, "2 done");
    let kept: serde_json::Value = deaf.copies()[0].parse().unwrap();
    let _: serde_json::Value = service.client.api.send("POST", "/requests/bulk", &kept).unwrap();
    assert_eq!((service.balance("bob"), service.executed()), (13, 7));

    let forgetful = Gateway::new(&service, |call| match call.target.starts_with("/v1/receipts") {
        true => problem(Code::NotFound),
        false => call.forward(),
    });
    let file = format!("{HEAD}transfer,alice,bob,EUR,0.02,r\n");
    service.import(
        &file,
        &format!(" --url {}", forgetful.url),
        1,
        "it was signed from here before",
    );
    assert_eq!(forgetful.copies(), [""; 0]);
}

#[test]
fn after_a_takeover_nothing_is_guessed() {
    let old = Service::with(&KEYS, |_| ());
    let yen = |decimals| Operation::CreateAsset {
        asset: name("JPY"),
        owner: wallet().asset(&name("JPY")).public(),
        decimals,
    };
    old.run(&yen(0));
    let (first, second) =
        (format!("{HEAD}issue,,ana,JPY,1000,open\n"), format!("{HEAD}issue,,ana,JPY,500,new\n"));
    old.import(&first, "", 0, "1 done");
    old.close();
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path().join("replica"));
    let copy = |app, _: &KeySet, to: &_| {
        sumac_keys::adopt(app, &KEYS.0, to, &|_, _, _, _| ()).map_err(ReplicaError::from)
    };
    let takeover = replicate(&folder, &old.trace()).0.promote(copy).unwrap().takeover().unwrap();
    let (new, accept) =
        (succeed(scratch, folder, takeover), format!(" --accept-takeover {takeover}"));
    let sure = format!("{accept} --new-since-takeover");

    // The user who imported it remembers its decimals, and that its row was signed.
    new.import(&first, &sure, 1, "it was signed from here before");
    forget(&old);
    new.import(&second, &sure, 1, "that its admin has signed");
    new.sumac(
        &format!("issue --asset JPY --to ana --amount 5{accept}"),
        1,
        "that its admin has signed",
    );
    new.sumac(&format!("create-asset --asset JPY{accept}"), 1, "pass its --decimals");
    new.sumac(&format!("asset --asset JPY --decimals 0{accept}"), 0, "JPY has 0 decimals");
    forget(&old);
    new.run(&yen(0));

    let balances = format!("balances{accept}");
    new.sumac(&balances, 1, "no account is listed");
    let open = |account| {
        new.sumac(&format!("open-account --asset JPY --account {account}{accept}"), 0, "done")
    };
    open("bo");
    new.sumac(&balances, 1, "they show 0 JPY of a supply of 1000");

    new.import(&first, &accept, 1, "a takeover has lost");
    new.import(&second, &sure, 0, "1 done");
    new.import(&second, &accept, 0, "1 had run before");
    new.sumac(&format!("read --asset JPY --account ana{accept}"), 0, "ana has 1500 JPY");
}
