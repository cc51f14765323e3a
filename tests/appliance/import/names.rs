//! Names that are most likely a slip open no account.

use super::HEAD;
use crate::harness::*;

fn paying(names: &[&str]) -> String {
    HEAD.to_owned()
        + &names.iter().map(|to| format!("transfer,alice,{to},EUR,0.01,\n")).collect::<String>()
}

#[test]
fn a_new_name_like_an_old_one_or_like_another_stops_the_import() {
    let service = Service::paused_bank();
    ["007", "Zoë Smith", "COB"].iter().for_each(|account| _ = service.run(&open(account)));
    for to in [
        "Bob",
        "bob.",
        "b\u{200b}ob",
        "b\u{43e}b",
        "ｂｏｂ",
        "b0b",
        "aIice",
        "ALICE",
        "ZoëSmith",
        "7",
        "7.0",
        "zoe  smith",
        "\u{421}\u{41e}\u{412}",
    ] {
        service.import(&paying(&[to]), "", 1, "line 2: a new name looks like the account");
    }
    service.import(
        &paying(&["carol", "dan", "Carol"]),
        "",
        1,
        "line 4: \"Carol\" looks like another name, on line 2",
    );
    assert_eq!(service.executed(), 7);

    service.sumac("open-account --asset EUR --account Bob", 0, "done");
    service.import(
        &paying(&["bob", "Bob", "rob", "70", "1-23", "12-3", "ali", "all"]),
        "",
        0,
        "8 done",
    );
}

#[test]
fn a_name_that_a_spreadsheet_has_damaged_stops_the_import() {
    let service = Service::paused_bank();
    for (to, words) in [
        ("1.23457E+15", "digits a spreadsheet has dropped"),
        ("#N/A", "a spreadsheet's error"),
        ("#REF!", "a spreadsheet's error"),
        ("########", "a spreadsheet's error"),
        ("4111111111111110", "as if it were rounded"),
        ("1-Mar", "a date"),
        ("ZoÃ«", "the wrong encoding"),
    ] {
        service.import(&paying(&[to]), "", 1, words);
    }
    service.import(&format!("{HEAD}issue,,bob,#N/A,1,\n"), "", 1, "a spreadsheet's error");
    assert_eq!(service.executed(), 4);
    service.import(
        &paying(&["4111111111111110", "4111111111111128", "#1", "12e45"]),
        "",
        0,
        "4 done",
    );
}

#[test]
fn no_create_opens_nothing_and_check_lists_what_would_be_opened() {
    let service = Service::paused_bank();
    let file = paying(&["bob", "carol"]) + "issue,,dan,USD,1,\n";
    service.import(&file, " --no-create", 1, "line 4: there is no asset \"USD\"");
    service.import(
        &paying(&["bob", "carol"]),
        " --no-create",
        1,
        "line 3: \"EUR\" has no account \"carol\"",
    );
    let listed = "would create the asset \"USD\", with 2 decimals
would open the account \"carol\" in \"EUR\", for line 3
would open the account \"dan\" in \"USD\", for line 4
would run 3 of 3 rows";
    service.sumac("keygen other.key", 0, "");
    service.import(&file, " --check --admin-key other.key", 1, "is not the admin's");
    service.import(&file, &format!(" --check --admin-key {}", service.admin_key()), 0, listed);
    assert_eq!(service.executed(), 4);
    service.import(&paying(&["bob"]), " --no-create", 0, "1 done");
}

#[test]
fn names_and_memos_come_back_whole_from_the_csv_that_sumac_writes() {
    let service = Service::paused_bank();
    let names =
        ["=1+1", "'=2", "-x", " padded ", "no\u{a0}break", "'plain", "say \"hi\", you", "1.5E+9"];
    names.iter().for_each(|account| _ = service.run(&open(account)));
    let balances = service.sumac("balances", 0, "");
    let payees = balances.lines().skip(1).map(|row| row.split_once(",EUR").unwrap().0);
    let rows: String = payees.map(|to| format!("alice,{to},EUR,0.01,\"'+1, or\n2\"\n")).collect();
    let printed = service.import(
        &format!("from,to,asset,amount,memo\n{rows}"),
        " --check --no-create",
        0,
        "",
    );
    service.import(&printed, " --no-create", 0, "10 done");
    assert_eq!(names.map(|account| service.balance(account)), [1; 8]);
    service.sumac("statement --asset EUR --account bob --json", 0, r#""memo":"+1, or\n2""#);
}
