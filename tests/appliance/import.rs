//! Reading tables as people save them, and running them once.

use std::fs;

use sumac::{
    decimal::{self, AmountError, Decimal},
    import::{self, Keys, Table},
};
use sumac_circuits::testkit::test_key;

use crate::harness::*;

const CLEAN: &str = "op,from,to,asset,amount,reference
issue,,alice,EUR,1200.50,
transfer,alice,café noir,EUR,0.25,r 1
retire,alice,,EUR,3.00,
";

fn understood(text: &str) -> Result<Vec<String>, String> {
    let rows = Table::parse(text).map_err(|error| error.to_string())?.rows;
    let row = |row: &import::Row| {
        Ok(format!("{:?} {}", row.operation(2).map_err(|e| e.to_string())?, row.reference))
    };
    rows.iter().map(row).collect()
}

fn keys() -> Keys {
    Keys { wallet: wallet(), admin: Some(test_key("admin")) }
}

#[test]
fn a_file_saved_another_way_means_the_same_down_to_its_references() {
    let variants = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace(",\n", ",,\n"),
CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace("1200.50", "1.200,50").replace(".25", ",25")),
        format!("Payments, March\n\n,,,\n{}\n,,,,,\n", CLEAN.replace('\n', "\n\n")),
        CLEAN.replace("op,from,to,asset,amount", "Op, FROM ,To,Asset,AMOUNT").replace("issue", " Issue"),
        CLEAN.replace("1200.50", "\"1,200.5\"").replace("3.00", "3").replace("transfer", ""),
        CLEAN.replace("é n", "e\u{301}\u{a0}n").replace('\n', ",\n"),
        "amount,note,asset,to,from,op,reference\n1200.50,x,EUR,alice,,issue\n.25,,EUR,café noir,alice,,r 1\n3,,EUR,,alice,retire".to_owned(),
    ];
    assert_eq!(understood(CLEAN).unwrap().len(), 3);
    for variant in variants {
        assert_eq!(understood(&variant), understood(CLEAN), "{variant}");
    }
}

#[test]
fn an_error_names_its_line_and_cause() {
    let cases = [
        ("transfer,a,b,EUR,-1,", "negative"),
        ("transfer,a,b,EUR,1.234,", "more decimals than the asset's 2"),
        ("transfer,a,b,EUR,1.000,", "more decimals than the asset's 2"),
        ("transfer,a,b,EUR,\"1,000\",", "thousands or decimals"),
        ("transfer,a,b,EUR,1.2E+11,", "scientific"),
        ("transfer,a,b,EUR,3402823669209384634633746074317682114.56,", "2^128"),
        ("transfer,a,b,EUR,1,50,ref", "more cells"),
        ("transfer,a,b,EUR,1,234.50", "may be \"1,234.50\""),
        ("transfer,a,b,EUR,1,50,", "may be \"1,50\""),
        ("transfer,a,b,EUR,1,\"r\ntransfer,a,b,EUR,2,", "not closed"),
        ("transfer,,b,EUR,1,", "column from"),
        ("transfer,a,b,eur,1,", "\"EUR\" on line 2"),
        ("issue,a,b,EUR,1,", "no `from`"),
        ("Total,,,EUR,1,", "\"Total\" is not"),
        ("transfer,alice,b,EUR,1,r 1", "line 3 has the same payer and reference"),
    ];
    for (row, words) in cases {
        for ending in ["\n", "\r\n"] {
            let error = understood(&format!("{CLEAN}\n{row}\n").replace('\n', ending)).unwrap_err();
            assert!(error.starts_with("line 6: ") && error.contains(words), "{error}");
        }
    }
    assert!(
        understood(&format!("issue,,a,EUR,1\n{CLEAN}"))
            .unwrap_err()
            .starts_with("line 1: it is a row")
    );
    assert!(understood("from,to\na,b\n").unwrap_err().contains("no header"));
    assert!(understood("asset,amount,Amount\n").unwrap_err().contains("twice"));
}

#[test]
fn amounts_are_never_rounded() {
    let units = |text: &str, decimals| text.parse::<Decimal>()?.units(decimals);
    let max = "340282366920938463463374607431768211455";
    let cases = [
        ("0", 2, Ok(0)),
        ("9007199254740993", 0, Ok((1 << 53) + 1)),
        (max, 0, Ok(u128::MAX)),
        ("340282366920938463463374607431768211456", 0, Err(AmountError::TooLarge)),
        ("1 234 567,8", 1, Ok(12_345_678)),
        ("1,234,567", 0, Ok(1_234_567)),
        ("0,125", 3, Ok(125)),
        ("1.250", 3, Ok(1250)),
        ("10.0000", 2, Ok(1000)),
        ("0.001", 2, Err(AmountError::TooPrecise(2))),
        ("1,23,4", 2, Err(AmountError::NotANumber)),
        ("1,000.000,500", 2, Err(AmountError::NotANumber)),
        (".", 2, Err(AmountError::NotANumber)),
    ];
    for (text, decimals, expected) in cases {
        assert_eq!(units(text, decimals), expected, "{text}");
    }
    assert_eq!(
        [(5, 2), (500, 2), (7, 0)].map(|(units, places)| decimal::format(units, places)),
        ["0.05", "5.00", "7"]
    );
}

#[test]
fn importing_twice_pays_once_and_a_bad_file_sends_nothing() {
    let service = Service::with(&LEDGER_KEYS, |options| options.paused = true);
    let send = |text: &str| import::send(&service.client, &Table::parse(text).unwrap(), &keys(), 2);
    let executed = || service.client.api.health().unwrap().executed;
    let twice_the_same =
        format!("{CLEAN}transfer,alice,bob,EUR,600,\ntransfer,alice,bob,EUR,600,\n");
    for (opened, repeated) in [(4, 0), (0, 5)] {
        let summary = send(&twice_the_same).unwrap();
        assert_eq!((summary.opened, summary.repeated), (opened, repeated));
        assert_eq!(summary.refused.into_keys().collect::<Vec<_>>(), [6]);
        assert_eq!((executed(), service.balance("alice")), (9, 59_725));
    }

    let header = "op,from,to,asset,amount,reference\nissue,,new,EUR,1,\n";
    let error = |row: &str| send(&format!("{header}{row}")).unwrap_err().to_string();
    assert!(error("transfer,alice,bob,EUR,0.001,").starts_with("line 3: the amount"));
    assert!(
        error("transfer,alice,bob,EUR,9,r 1").starts_with("line 3: request 6 has this reference")
    );
    let strangers = Keys { wallet: sumac::wallet::Wallet([9; 32].into()), admin: None };
    let table = Table::parse(header).unwrap();
    assert!(
        import::send(&service.client, &table, &strangers, 2)
            .unwrap_err()
            .to_string()
            .contains("seed")
    );
    assert!(
        send(&header.replace("EUR", "eur"))
            .unwrap_err()
            .to_string()
            .contains("has the asset \"EUR\"")
    );
    assert_eq!(executed(), 9);
}

#[test]
fn check_needs_no_daemon_and_keeps_formulas_as_text() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("in.csv");
    fs::write(
        &path,
        "to;from;asset;amount;reference;note\n=1+1;Bob;EUR;1,5;r;x\nbob;Bob;EUR;2;s;\n",
    )
    .unwrap();
    let check = |words| expect(command(&["import", "--check"]).arg(&path), 0, words);
    check("line 3: \"bob\" is another account");
    let expected = "op,from,to,asset,amount,reference\ntransfer,Bob,'=1+1,EUR,1.50,r\ntransfer,Bob,bob,EUR,2.00,s\n";
    assert_eq!(check("the column \"note\" is ignored"), expected);
    fs::write(&path, b"asset,amount\n\xe9,1\n").unwrap();
    expect(command(&["import", "--check"]).arg(&path), 1, "UTF-8");
}

#[test]
fn all_the_real_orders_execute_to_their_balances() {
    let Some(orders) = real_input("bank-orders.csv") else { return };
    let service =
        Service::with(&LEDGER_KEYS, |o| (o.paused, o.max_backlog) = (true, Some(u64::MAX)));
    let summary =
        import::send(&service.client, &Table::read(&orders).unwrap(), &keys(), 2).unwrap();
    assert_eq!(summary.refused.len(), 450);
    let balances =
        sumac(&["balances", "--url", &service.url(), "--dir", &service.path("service")], 0, "");
    assert!(balances == fs::read_to_string(orders.with_extension("balances.csv")).unwrap());
}

#[test]
fn sixty_real_orders_are_proved_and_the_trace_shows_none_of_them() {
    let Some(orders) = real_input("bank-orders-60.csv") else { return };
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
        ["audit", "combine", "cpu", "ledger", "private", "request"].into()
    );
}
