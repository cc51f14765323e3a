//! A bank's commands, and the demo.

use std::fs;

use super::*;
use crate::process::Process;

#[test]
fn a_bank_is_run_from_the_command_line() {
    let (bank, other) = (Bank::empty(true), Element(7.into()));
    let folder = bank.service.folder.path().to_str().unwrap();
    bank.service.folder.secret_or_new("wallet.seed").unwrap();
    let seed = sumac_protocol::encoding::Transcript::new("sumac/test key").bytes("admin").finish();
    write(&bank.service.folder.secret_path(""), "admin.key", &seed.to_string(), 0o600);
    let run = |line: &str, status, words: &str| {
        let line = line
            .replace("BANK", &other.to_string())
            .replace("KEY", &relay_key().public().to_string());
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        expect(command.args(["--url", &bank.url, "--dir", folder]), status, words)
    };
    run("create-asset --asset EUR", 0, "done");
    run("open-account --asset EUR --account alice", 0, "done");
    run("issue --asset EUR --to alice --amount 10", 0, "done");
    run("retire --asset EUR --from alice --amount 1", 0, "alice has 9.00 EUR");
    run("payments appoint-relay --owner KEY", 0, "done");

    let pay =
        "payments pay --asset EUR --from alice --bank BANK --to =bob --amount 2.50 --reference";
    run(&format!("{pay} early"), 3, "no link to that bank");
    run("payments link --asset EUR --bank BANK --owner KEY", 0, "done");
    run("payments raise-limit --asset EUR --bank BANK --amount 5", 0, "done");
    run("payments lower-limit --asset EUR --bank BANK --amount 5.01", 3, "insufficient funds");
    run("payments lower-limit --asset EUR --bank BANK --amount 1", 0, "done");
    run("payments links --asset EUR", 0, &format!("{other},4.00,0.00,0.00"));

    let paid = run(&format!("{pay} rent"), 0, "alice has 6.50 EUR");
    let again = run(&format!("{pay} rent"), 0, "alice then had 6.50 EUR (a repeat");
    assert_eq!(again.split_once('\n').unwrap().1, paid.split_once('\n').unwrap().1);
    let note = paid.lines().find_map(|line| line.strip_prefix("note ")).unwrap();
    run(&format!("payments note {note}"), 0, "\"state\": \"debited\"");
    run("payments note BANK", 1, "has not seen");
    run("payments notes --bank BANK", 0, &format!("alice,'=bob,EUR,2.50,{note}"));
    run("balances", 0, "alice,EUR,6.50");
}

fn demo(dir: &tempfile::TempDir, more: &[&str]) -> Command {
    let mut demo = command(&["demo", "--app", "payments", "--backend", "cpu", "--dir"]);
    demo.arg(dir.path()).args(more);
    demo
}

fn results(dir: &tempfile::TempDir, counts: &str) -> String {
    let path = |file| dir.path().join(file).display().to_string();
    verify_together(&[&path("trace.jsonl"), &path("trace-others.jsonl")], 0, counts);
    fs::read_to_string(path("balances.csv")).unwrap()
}

#[test]
fn the_demo_ends_the_same_if_it_is_killed_and_run_again() {
    let (dir, small) = (tempfile::tempdir().unwrap(), ["--sizes", "smallest"]);
    KEYS.of(protocol());
    Process::start(&mut demo(&dir, &small)).after("of others is closed");
    expect(&mut demo(&dir, &small), 0, "buyer pays the shop 80.00: refused");
    assert_eq!(
        results(&dir, "2 debited, 1 credited, 1 returned, 1 refunded, 1 settled; 0 in flight"),
        "account,asset,balance\nhome/buyer,EUR,52.50\nhome/friend,EUR,5.00\nothers/shop,EUR,42.50\n"
    );
}

#[test]
#[ignore = "it proves seven epochs"]
fn in_the_demo_a_payee_can_pay_on_what_came_from_the_other_bank() {
    let dir = tempfile::tempdir().unwrap();
    let rows = "op,from,to,asset,amount\nissue,,home/a,X,5\ntransfer,home/a,b,X,4\ntransfer,b,home/a,X,3\n";
    let input = write(dir.path(), "input.csv", rows, 0o600);
    expect(&mut demo(&dir, &["--input", &input]), 0, "3 done and 0 refused");
    assert_eq!(results(&dir, "2 settled"), "account,asset,balance\nb,X,1.00\nhome/a,X,4.00\n");
}

#[test]
#[ignore = "it proves 300 requests"]
fn the_demo_ends_with_the_expected_balances_of_real_orders() {
    let input = real_input("bank-orders-60.csv");
    let dir = tempfile::tempdir().unwrap();
    expect(&mut demo(&dir, &["--input", input.to_str().unwrap()]), 0, "91 done and 5 refused");
    let expected = fs::read_to_string(input.with_extension("balances.csv")).unwrap();
    assert_eq!(
        results(&dir, "55 debited, 55 credited").lines().collect::<Vec<_>>(),
        expected.lines().collect::<Vec<_>>()
    );
}
