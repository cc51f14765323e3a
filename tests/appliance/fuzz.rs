//! Seeded mutation of real requests and traces. Nothing panics, and no changed meaning gets through.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::Value;
use sumac::apps::ledger::import::Table;
use sumac_framework::app::Terms;

use crate::{cheating::honest_trace, harness::*};

const SPLINTERS: [&str; 16] = [
    "null",
    "[]",
    "{}",
    "\"\"",
    "-1",
    "0",
    "18446744073709551615",
    "4294967295",
    "1e400",
    "\\u0000",
    "\"",
    ",",
    "\n",
    "\r",
    "é",
    "ff",
];

/// Changes bytes, or if `text` is JSON sometimes one value in it.
fn mutate(rng: &mut SmallRng, text: &str) -> Vec<u8> {
    let splinter = SPLINTERS[rng.random_range(0..SPLINTERS.len())];
    if let (Ok(mut json), Ok(new), true) =
        (serde_json::from_str::<Value>(text), splinter.parse(), rng.random())
    {
        let mut place = &mut json;
        while let Some(count @ 1..) =
            place.as_array().map(Vec::len).or(place.as_object().map(|o| o.len()))
        {
            let index = rng.random_range(0..count);
            place = match place {
                Value::Array(items) => &mut items[index],
                other => other.as_object_mut().unwrap().values_mut().nth(index).unwrap(),
            };
            if rng.random_bool(0.15) {
                break;
            }
        }
        *place = new;
        return json.to_string().into();
    }
    let (mut bytes, at) = (text.as_bytes().to_vec(), rng.random_range(0..text.len()));
    let end = text.len().min(at + rng.random_range(0..4));
    match rng.random_range(0..3) {
        0 => bytes[at] ^= 1 << rng.random_range(0..8),
        1 => drop(bytes.splice(at..end, splinter.bytes())),
        _ => bytes.truncate(at),
    }
    bytes
}

#[test]
fn a_mutated_request_is_turned_away_or_is_the_same_request() {
    let (service, mut rng) = (Service::paused_bank(), SmallRng::seed_from_u64(1));
    let terms =
        Terms { reference: Some(name("r")), memo: "m".to_owned(), valid_until: Some(99), nonce: 0 };
    let request = service.sign(&pay("alice", "bob", 10), terms);
    let (text, id) = (
        serde_json::to_string(&request).unwrap(),
        service.client.submit(&request).unwrap().receipt.id,
    );
    for _ in 0..1500 {
        let body = mutate(&mut rng, &text);
        let (status, _, answer) = service.post("/requests", &body);
        let harmless = [400, 403].contains(&status) || answer["receipt"]["id"] == id.to_string();
        assert!(harmless, "{}: {answer}", String::from_utf8_lossy(&body));
    }
    assert_eq!(service.balance("bob"), 10);
}

#[test]
fn a_mutated_trace_is_not_complete_or_says_the_same() {
    let (trace, mut rng) = (honest_trace(), SmallRng::seed_from_u64(2));
    let (honest, mut rejected) = (verify(&trace).unwrap().progress, 0);
    for _ in 0..400 {
        let mut lines: Vec<String> = trace.lines().map(str::to_owned).collect();
        let line = &mut lines[rng.random_range(0..4)];
        *line = String::from_utf8_lossy(&mutate(&mut rng, line)).into_owned();
        match verify(&lines.join("\n")) {
            Ok(report) if report.is_complete() => assert_eq!(report.progress, honest),
            _ => rejected += 1,
        }
    }
    assert!(rejected > 350, "{rejected}");
}

#[test]
fn a_mutated_table_is_read_or_names_a_line_that_it_has() {
    let text = "Title\r\n\r\nop;from;to;asset;amount;reference\r\nissue;;\"é;\";EUR;1.234,50;r\r\n;a;b;EUR;2;\r\n";
    let (mut rng, mut read) = (SmallRng::seed_from_u64(3), 0);
    for _ in 0..5000 {
        match Table::parse(String::from_utf8_lossy(&mutate(&mut rng, text))) {
            Ok(_) => read += 1,
            Err(sumac::apps::ledger::import::ImportError::Line { line, .. }) => {
                assert!((1..=7).contains(&line))
            }
            Err(_) => {}
        }
    }
    assert!((500..4500).contains(&read), "{read}");
}
