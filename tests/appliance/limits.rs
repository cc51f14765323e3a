//! Clients that are too many, too slow or too large, on bare sockets.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use sumac_apps::built_in;
use sumac_prover_daemon::{
    Daemon, MAX_BODY_BYTES_HELD, MAX_BULK_BYTES, MAX_REQUEST_VALUES, Options,
};

use crate::{harness::*, process::*};

fn bank(change: impl FnOnce(&mut Options)) -> Service {
    Service::with(&LEDGER_KEYS, |options| {
        options.service.paused = true;
        change(options);
    })
}

fn send(service: &Service, text: &str) -> TcpStream {
    send_to(&service.url(), text)
}

fn send_to(url: &str, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&url["http://".len()..]).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// The start of a call with a token, whose body has this length.
fn head(service: &Service, route: &str, length: usize) -> String {
    let token = service.folder.secret("app.token").unwrap().expose_as_token();
    format!(
        "POST /v1{route} HTTP/1.1\r\nAuthorization: Bearer {token}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    )
}

/// All that the daemon says before it closes the connection.
fn answer(stream: TcpStream) -> String {
    std::io::read_to_string(stream).unwrap()
}

#[track_caller]
fn assert_problem(answer: &str, status: u16, code: &str) {
    let right = answer.starts_with(&format!("HTTP/1.1 {status} "))
        && answer.contains(&format!(r#""code":"{code}""#));
    assert!(right && answer.contains("application/problem+json"), "{answer}");
}

#[test]
fn slow_headers_and_a_slow_body_get_408_and_an_idle_connection_is_only_closed() {
    let mut service = bank(|_| ());
    service.restart(|options| options.client_timeout = Duration::from_secs(6));
    let (idle, body) =
        (send(&service, ""), send(&service, &(head(&service, "/requests", 100) + "{")));
    let mut trickle = send(&service, "GET /v1/health HTTP/1.1\r\nX-Slow: ");
    // A byte now and then buys no time.
    trickle.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    eventually(|| trickle.write_all(b"a").map(|()| trickle.peek(&mut [0]).ok()).unwrap());
    trickle.set_read_timeout(None).unwrap();
    assert_problem(&answer(trickle), 408, "timeout");
    assert_problem(&answer(body), 408, "timeout");
    assert_eq!(answer(idle), "");
    assert_eq!(metric(&service.url(), r#"http_responses_total{status="408"}"#), 2.0);
}

/// A daemon with four places for connections, none of which is taken.
fn small_daemon() -> (Daemon, Service) {
    let mut service = bank(|_| ());
    service.stop();
    let options = options(|options| {
        (options.max_connections, options.client_timeout) = (4, Duration::from_secs(600))
    });
    (Daemon::start(&service.folder, &built_in(), &options).unwrap(), service)
}

/// A connection that has made a call with the token, and stays open.
fn with_token(daemon: &Daemon, service: &Service) -> TcpStream {
    let call =
        head(service, "/snapshot", 0).replace("POST", "GET").replace("Connection: close\r\n", "");
    let mut stream = send_to(&daemon.url(), &call);
    assert_eq!(&status_line(&mut stream), b"HTTP/1.1 200");
    stream
}

fn status_line(stream: &mut TcpStream) -> [u8; 12] {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    line
}

fn ask(daemon: &Daemon, path: &str) -> String {
    answer(send_to(&daemon.url(), &format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")))
}

#[test]
fn a_connection_past_the_limit_gets_429_and_the_daemon_is_still_seen_to_live() {
    let (daemon, service) = small_daemon();
    let callers = [(); 4].map(|()| with_token(&daemon, &service));
    let refusal = ask(&daemon, "/v1/health");
    assert_problem(&refusal, 429, "busy");
    assert!(refusal.contains("retry-after: 1"));
    assert!(ask(&daemon, "/livez").starts_with("HTTP/1.1 200"));
    drop(callers);
    eventually(|| ask(&daemon, "/v1/health").starts_with("HTTP/1.1 200").then_some(()));
}

#[test]
fn idle_callers_without_a_token_give_way_to_auditors_and_to_those_with_one() {
    let (daemon, service) = small_daemon();
    let mut first = with_token(&daemon, &service);
    let _idle: Vec<_> = (0..20).map(|_| send_to(&daemon.url(), "")).collect();
    assert!(ask(&daemon, "/v1/trace").contains(r#"{"end":"#));
    let _more: Vec<_> = (0..20).map(|_| send_to(&daemon.url(), "")).collect();
    let _second = with_token(&daemon, &service);
    // The first has been idle for longer than any of them.
    first.write_all(b"GET /livez HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    assert!(answer(first).ends_with("alive\n"));
}

#[test]
fn a_request_counts_with_its_parsed_forms_and_has_a_limit_on_its_values() {
    let service = bank(|options| options.client_timeout = Duration::from_secs(600));
    let post =
        |route, body: &str| answer(send(&service, &(head(&service, route, body.len()) + body)));
    let memo = |memo: String| post("/requests", &format!(r#"{{"memo":{memo}}}"#));
    assert_problem(&memo(format!("{:?}", vec![0; MAX_REQUEST_VALUES])), 413, "too_large");
    assert_problem(&memo(format!("{:?}", "\",[".repeat(MAX_REQUEST_VALUES))), 400, "malformed");

    let largest = head(&service, "/requests/bulk", MAX_BULK_BYTES);
    let waiting = |_| {
        let mut stream =
            send(&service, &largest.replace("\r\n\r\n", "\r\nExpect: 100-continue\r\n\r\n"));
        assert_eq!(&status_line(&mut stream), b"HTTP/1.1 100");
        stream
    };
    // There is room for one more body, but not for what is made from it.
    let callers: Vec<_> = (2..MAX_BODY_BYTES_HELD / MAX_BULK_BYTES).map(waiting).collect();
    let body = " ".repeat(MAX_BULK_BYTES);
    assert_problem(&post("/requests/bulk", &body), 429, "busy");
    drop(callers);
    eventually(|| post("/requests/bulk", &body).starts_with("HTTP/1.1 400").then_some(()));
}

#[test]
fn what_is_too_long_is_refused_before_it_is_read_and_its_sender_hears_why() {
    let service = bank(|_| ());
    let too_long = head(&service, "/requests/bulk", MAX_BULK_BYTES + 1);
    assert_problem(&answer(send(&service, &too_long)), 413, "too_large");
    assert_problem(
        &answer(send(&service, &(too_long + &" ".repeat(MAX_BULK_BYTES + 1)))),
        413,
        "too_large",
    );

    let endless =
        head(&service, "/requests", 0).replace("Content-Length: 0", "Transfer-Encoding: chunked");
    let chunks = format!("10000\r\n{}\r\n", " ".repeat(1 << 16)).repeat(17);
    assert_problem(&answer(send(&service, &(endless + &chunks))), 413, "too_large");

    let headers = format!("GET /v1/health HTTP/1.1\r\nX-Long: {}\r\n\r\n", "a".repeat(1 << 18));
    assert!(answer(send(&service, &headers)).starts_with("HTTP/1.1 431"));
}

#[test]
fn bodies_on_their_way_in_are_bounded_and_only_a_caller_with_a_token_can_hold_any() {
    let service = bank(|options| options.client_timeout = Duration::from_secs(600));
    let largest = head(&service, "/requests/bulk", MAX_BULK_BYTES);
    let small = || answer(send(&service, &(head(&service, "/requests", 2) + "{}")));
    let hold = |head: &str| {
        let mut stream =
            send(&service, &head.replace("\r\n\r\n", "\r\nExpect: 100-continue\r\n\r\n"));
        // Whether it says to go on or not, it has then decided.
        stream.read_exact(&mut [0; 12]).unwrap();
        stream
    };
    let all = |head: &str| {
        (0..MAX_BODY_BYTES_HELD / MAX_BULK_BYTES).map(|_| hold(head)).collect::<Vec<_>>()
    };
    let _strangers = all(&largest.replace("Bearer ", "Bearer x"));
    assert_problem(&small(), 400, "malformed");
    let callers = all(&largest);
    assert_problem(&small(), 429, "busy");
    drop(callers);
    eventually(|| small().starts_with("HTTP/1.1 400").then_some(()));
}
