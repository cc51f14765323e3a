//! Streams that are cut short, behind a proxy that makes the cut look like their end.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
};

use sumac_protocol::trace::Entry;
use sumac_wire::Code;

use crate::{farm::Nats, gateway::Gateway, harness::*, process::get, published};

/// Passes on only the first `lines` lines of a stream, as a whole answer.
fn cutting(service: &Service, route: &'static str, lines: usize) -> Gateway {
    Gateway::new(service, move |call| match call.forward() {
        (200, text) if call.target.starts_with(route) => {
            (200, text.split_inclusive('\n').take(lines).collect())
        }
        answer => answer,
    })
}

#[test]
fn a_statement_or_a_trace_that_is_cut_between_two_lines_is_an_error() {
    let service = Service::paused_bank();
    service.run(&pay("alice", "bob", 1));
    let statement = "statement --asset EUR --account alice";
    let url = cutting(&service, "/v1/statement.csv", 2).url;
    service.sumac(&format!("{statement} --url {url}"), 1, "the statement is cut short");
    let plain = crate::events::get(&service, "/statement.csv?asset=EUR&account=alice", None);
    assert_eq!(service.sumac(statement, 0, ""), io::read_to_string(plain.unwrap()).unwrap());

    let url = cutting(&service, "/v1/trace", 1).url;
    service.sumac(&format!("export --output trace --url {url}"), 1, "the trace is cut short");
    assert!(!Path::new(&service.path("trace")).exists());
    for route in ["/trace?", "/checkpoint?", "/events?", "/statement.csv?asset=EUR&account=bob&"] {
        let refusal = crate::events::get(&service, &format!("{route}last_line=a%0Ab"), None);
        assert_eq!(refusal.err().unwrap().code, Code::Malformed, "{route}");
    }
}

#[test]
fn events_that_are_cut_between_two_are_resumed() {
    let service = Service::paused_bank();
    // The stream opens with two lines, and an event has four.
    let url = cutting(&service, "/v1/events", 6).url;
    let resumed = service.sumac(&format!("events --no-follow --url {url}"), 0, "request 4");
    assert_eq!(resumed, service.sumac("events --no-follow", 0, ""));
}

#[test]
fn a_replica_sees_a_cut_trace_and_a_trace_in_pieces_has_the_bytes_of_its_entries() {
    let service = Service::with(&published::KEYS, |_| ());
    service.run(&create());
    service.run(&open("alice"));
    service.close();
    let follow = |url: &str| format!("replica follow {url} --once --allow-dev-keys --dir replica");
    service.sumac(&follow(&cutting(&service, "/v1/trace", 1).url), 2, "cut short");
    service.sumac(&follow(&service.url()), 0, "at epoch 1");

    for line in service.trace().lines() {
        let entry: Entry = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_string(&entry).unwrap(), line);
    }
}

#[test]
fn in_http_1_0_a_whole_stream_is_closed_and_a_cut_one_is_reset() {
    let service = Service::paused_bank();
    let token = service.folder.secret("app.token").unwrap().expose_as_token();
    let [whole, cut] = [false, true].map(|follow| {
        let mut stream = TcpStream::connect(&service.url()["http://".len()..]).unwrap();
        let call = format!("GET /v1/events?follow={follow} HTTP/1.0");
        write!(stream, "{call}\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
        let mut answer = BufReader::new(stream);
        assert!(answer.fill_buf().unwrap().starts_with(b"HTTP/1.0 200"));
        answer
    });
    assert_eq!(io::read_to_string(whole).unwrap().matches("event: executed").count(), 4);
    service.sumac("token rotate app", 0, "");
    service.sumac("token retire app", 0, "");
    assert_eq!(io::read_to_string(cut).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}

#[test]
fn a_proving_key_comes_with_its_length() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    let token = service.folder.secret("worker.token").unwrap().expose_as_token();
    let url = format!("{}/farm/v1/keys/{}", service.url(), LEDGER_KEYS.1.pins()[0].fingerprint);
    assert_eq!(get(&url, None).0, 401);
    let call = sumac_host::http::agent().get(url);
    let body = call.header("Authorization", format!("Bearer {token}")).call().unwrap().into_body();
    let stated = body.content_length();
    assert_eq!(stated, Some(io::copy(&mut body.into_reader(), &mut io::sink()).unwrap()));
}
