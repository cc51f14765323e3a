//! What a file means, and when that cannot be told.

use std::fs;

use sumac::{
    apps::ledger::import::{self, Table},
    decimal::{self, AmountError, Decimal},
};

use super::HEAD;
use crate::harness::*;

const CLEAN: &str = "op,from,to,asset,amount,reference
issue,,alice,EUR,1200.50,
transfer,alice,café noir,EUR,0.25,r 1
retire,alice,,EUR,3.00,
";

fn understood(text: &str) -> Result<Vec<String>, String> {
    let table = Table::parse(text).map_err(|error| error.to_string())?;
    let row = |row: import::Row| {
        Ok(format!("{:?} {}", row.operation(2).map_err(|e| e.to_string())?, row.reference))
    };
    table.rows().map(row).collect()
}

#[test]
fn a_file_saved_another_way_means_the_same_down_to_its_references() {
    let variants = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace(",\n", ",,\n"),
CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace("café noir", " \"café noir\" ").replace("alice", "\"alice\" "),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace("1200.50", "1.200,50").replace(".25", ",25")),
        format!("Payments, March\n\n,,,\n{}\n,,,,,\n", CLEAN.replace('\n', "\n\n")),
        CLEAN.replace("op,from,to,asset,amount", "Op, FROM ,To,Asset,AMOUNT").replace("issue", " Issue"),
        CLEAN.replace("1200.50", "\"1,200.5\"").replace("3.00", "3").replace("transfer", ""),
        CLEAN.replace("é n", "e\u{301}\u{a0}n").replace('\n', ",\n"),
        "amount,note,asset,to,from,op,reference\n1200.50,x,EUR,alice,,issue,\n.25,,EUR,café noir,alice,,r 1\n3,,EUR,,alice,retire,".to_owned(),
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
        ("transfer,a,b,EUR,1.2E+11,", "scientific"),
        ("transfer,a,b,EUR,3402823669209384634633746074317682114.56,", "2^128"),
        ("transfer,a,b,EUR,1,50,ref", "more cells"),
        ("transfer,a,b,EUR,1,234.50", "may be \"1,234.50\""),
        ("transfer,a,b,EUR,1,50,", "may be \"1,50\""),
        ("transfer,a,b,EUR,1,\"r\ntransfer,a,b,EUR,2,", "not closed"),
        ("transfer,a,b,EUR,1,500", "may be \"1,500\""),
        ("transfer,a,b,EUR,12,50", "may be \"12,50\""),
        ("transfer,a,b,EUR,12", "5 cells and the header 6"),
        ("transfer,a,b\"c,EUR,1,", "out of place"),
        ("transfer,a,\"b\"c,EUR,1,", "out of place"),
        ("transfer,a, \"b,c\",EUR,1", "out of place"),
        ("transfer,a,b,EUR,1,1.2E+11", "the reference"),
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
fn what_one_row_cannot_tell_is_judged_by_the_whole_file() {
    let units = |separator: &str, rows: &[&str]| {
        let header = ["from", "to", "asset", "amount", "reference"].join(separator);
        let row = |row: &&str| ["a", "b", "X", &row.replace('/', separator)].join(separator) + "\n";
        let table = Table::parse(header + "\n" + &rows.iter().map(row).collect::<String>()).ok()?;
        table.rows().map(|row| row.units(3).ok()).collect::<Option<Vec<_>>>()
    };
    for (separator, rows, expected) in [
        (";", &["1.250/", "2,5/"][..], Some(&[1_250_000, 2500][..])),
        (";", &["1,250/", "2,5/"], Some(&[1250, 2500])),
        ("\t", &["1.250/", "2.5/"], Some(&[1250, 2500])),
        ("\t", &["1,250/", "1,000,000/"], Some(&[1_250_000, 1_000_000_000])),
        (",", &["1.250/"], Some(&[1250])),
        (",", &["1.250/", "\"2,5\"/"], None),
        (",", &["\"1,250\"/"], None),
        ("\t", &["1.250/"], None),
        (";", &["1.250/", "2,5/", "2.5/"], None),
        // Short numbers after whole amounts are references only if the file shows that they are.
        (",", &["5/1", "7/2"], Some(&[5000, 7000])),
        (",", &["5/17", "7.5/42"], Some(&[5000, 7500])),
        (",", &["\"5\"/17"], Some(&[5000])),
        (",", &["12/50", "13/75"], None),
        (",", &["12/50"], None),
    ] {
        assert_eq!(units(separator, rows).as_deref(), expected, "{rows:?}");
    }
}

#[test]
fn a_quote_that_a_later_row_closes_is_an_error_also_in_a_column_that_is_ignored() {
    let file = "from,to,note,asset,amount\na,b,\"x,EUR,1\na,c,y\",EUR,2\n";
    assert!(understood(file).unwrap_err().starts_with("line 2: a quote"));
}

#[test]
fn check_needs_no_daemon_and_reads_what_a_byte_order_mark_announces() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("in.csv");
    let check = |bytes: &[u8], status, words| {
        fs::write(&path, bytes).unwrap();
        expect(command(&["import", "--check"]).arg(&path), status, words)
    };
    let text = "to;from;asset;amount;reference;note\n=1+1;Zoë;EUR;1,5;r;x\n";
    let marked = || format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>().into_iter();
    let [little, big] = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| marked().flat_map(bytes).collect::<Vec<_>>());
    for bytes in [text.as_bytes(), &little, &big] {
        let printed = check(bytes, 0, "the column \"note\" is ignored");
        assert_eq!(printed, format!("{HEAD}transfer,Zoë,'=1+1,EUR,1.50,r\n"));
    }
    check(
        format!("{text}zoe;Zoë;EUR;2;s;\n").as_bytes(),
        1,
        "line 3: \"zoe\" looks like another name",
    );
    let numbered = check(format!("{HEAD}issue,,a,X,\"5\",12\n").as_bytes(), 0, "");
    for decimals in ["0", "3"] {
        let print =
            || expect(command(&["import", "--check", "--decimals", decimals]).arg(&path), 0, "");
        fs::write(&path, &numbered).unwrap();
        let printed = print();
        fs::write(&path, &printed).unwrap();
        assert_eq!(print(), printed);
    }
    check(b"asset,amount\n\xe9,1\n", 1, "line 2 is not UTF-8");
    check(b"PK\x03\x04\x14\0\x08\0\xa7", 1, "a workbook");
}

#[test]
fn a_large_file_is_checked_within_a_small_multiple_of_its_size() {
    let scratch = tempfile::tempdir().unwrap();
    let row =
        |number: u32| format!("transfer,acct{number},shop{},EUR,12.50,pay-{number}\n", number % 50);
    let text = HEAD.to_owned() + &(0..200_000).map(row).collect::<String>();
    let path = scratch.path().join("in.csv");
    fs::write(&path, &text).unwrap();
    let mut check = command(&["import", "--check"]);
    let mut child = check.arg(&path).stdout(std::process::Stdio::piped()).spawn().unwrap();
    // Once it prints, every check is behind it, and it waits for this test to read on.
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let kib = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
    };
    let peak = (kib("VmHWM:") - kib("RssFile:")) * 1024;
    assert!(child.wait_with_output().unwrap().status.success());
    assert!(peak < 5 * text.len(), "{peak} bytes for a file of {}", text.len());
}
