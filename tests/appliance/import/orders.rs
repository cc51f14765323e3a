//! Real payment orders.

use std::fs;

use sumac::apps::ledger::import::{self, Keys, Plan, Settings, Table};
use sumac_testkit::test_key;

use crate::harness::*;

#[test]
#[ignore = "it needs real orders, which are not in the repository"]
fn all_the_real_orders_execute_to_their_balances() {
    let orders = real_input("bank-orders.csv");
    let service = Service::with(&LEDGER_KEYS, |o| {
        (o.service.paused, o.service.max_backlog) = (true, Some(u64::MAX))
    });
    let table = Table::read(&orders).unwrap();
    let plan = Plan::new(&service.client, &table, Settings::default()).unwrap();
    let summary = import::send(plan, &Keys { wallet: wallet(), admin: Some(test_key("admin")) });
    assert_eq!(summary.unwrap().refused.len(), 450);
    let balances = service.sumac("balances", 0, "");
    let found = balances.lines().map(|row| row.rsplitn(3, ',').last().unwrap());
    assert!(found.eq(fs::read_to_string(orders.with_extension("balances.csv")).unwrap().lines()));
}

#[test]
#[ignore = "it needs real orders, which are not in the repository"]
fn sixty_real_orders_are_proved_and_the_trace_shows_none_of_them() {
    let orders = real_input("bank-orders-60.csv");
    let dir = tempfile::tempdir().unwrap();
    expect(
        command(&["demo", "--backend", "cpu", "--input"]).arg(&orders).arg("--dir").arg(dir.path()),
        0,
        "valid",
    );
    let read = |path: std::path::PathBuf| fs::read_to_string(path).unwrap();
    assert_eq!(read(dir.path().join("balances.csv")), read(orders.with_extension("balances.csv")));
    expect(
        command(&["verify", "--allow-dev-keys"]).arg(dir.path().join("trace.jsonl")),
        0,
        "193 requests",
    );

    // Besides counters, checkpoints and long hex, the trace has only these words.
    let trace = read(dir.path().join("trace.jsonl"));
    let is_hex = |text: &str| text.len() >= 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let pieces: Vec<_> = trace.split('"').collect();
    let values = pieces
        .chunks(2)
        .zip(pieces[2..].iter().step_by(2))
        .filter(|(_, next)| !next.starts_with(':'));
    let words =
        values.map(|(pair, _)| pair[1]).filter(|text| !is_hex(text) && !text.starts_with("sumac/"));
    assert_eq!(
        words.collect::<std::collections::BTreeSet<_>>(),
        ["cpu", "ledger", "private", "request"]
            .into_iter()
            .chain(by_protocol(["audit", "combine"], ["node", "leaf"]))
            .collect()
    );
}
