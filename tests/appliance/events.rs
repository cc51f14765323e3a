//! The stream of events.

use std::{
    io::{BufRead, BufReader, Read},
    process::Stdio,
    sync::Arc,
    thread,
};

use sumac_framework::app::Terms;
use sumac_protocol::receipt::Status::{self, Executed, Final, Proven};
use sumac_prover_daemon::RecordFilter;
use sumac_storage::{Key, Record};
use sumac_wire::{
    Code, Problem,
    events::{self, Event, MAX_EVENT_STREAMS},
};

use crate::harness::*;

/// The body of a `GET`, as it comes.
pub fn get(
    service: &Service,
    path: &str,
    header: Option<(&str, &str)>,
) -> Result<impl BufRead + Send + use<>, Problem> {
    let token = service.folder.secret("app.token").unwrap().expose_as_token();
    let request = sumac_host::http::agent().get(format!("{}/v1{path}", service.url()));
    let request = request.header("Authorization", format!("Bearer {token}"));
    let response = header.into_iter().fold(request, |r, (name, value)| r.header(name, value));
    let (head, body) = response.call().unwrap().into_parts();
    match head.status.is_success() {
        true => Ok(BufReader::new(body.into_reader())),
        false => Err(serde_json::from_reader(body.into_reader()).unwrap()),
    }
}

fn stream(service: &Service, query: &str) -> impl Iterator<Item = Event> + Send + use<> {
    events::read(get(service, &format!("/events?{query}"), None).unwrap()).map(Result::unwrap)
}

fn refusal(service: &Service, query: &str) -> Problem {
    get(service, &format!("/events?follow=false&{query}"), None).err().expect("a stream")
}

fn summary(events: impl IntoIterator<Item = Event>) -> Vec<(Status, u64)> {
    events.into_iter().map(|event| (event.status, event.seq)).collect()
}

/// Checks that the requests from 1 to `last` have each event once, and all in order.
#[track_caller]
fn assert_whole(events: &[Event], last: u64) {
    let (mut sent, mut ids) = ([0; 3], Vec::new());
    for Event { status, seq, id, report, .. } in events {
        sent[*status as usize] += 1;
        assert_eq!(*seq, sent[*status as usize], "a gap or a repeat in {status}");
        assert!(sent[0] >= sent[1] && sent[1] >= sent[2], "{status} {seq} is early");
        assert_eq!(report.is_some(), *status == Executed);
        ids.extend(report.as_ref().map(|report| report.receipt.id));
        assert_eq!(*id, ids[*seq as usize - 1]);
    }
    assert_eq!(sent, [last; 3]);
}

#[test]
fn a_stream_has_every_event_once_through_reconnections_and_a_restart() {
    let mut service = Service::paused_bank();
    let mut live = stream(&service, "");
    let mut seen: Vec<_> = live.by_ref().take(4).collect();
    let payment = service.run(&pay("alice", "bob", 1000));
    seen.extend(live.next());
    let report = seen[4].report.as_ref().unwrap();
    assert_eq!((&report.receipt, &report.outcome), (&payment.receipt, &payment.outcome));

    // The stream ends as the service stops, and goes on from its last id once it is back.
    thread::scope(|scope| {
        let rest = scope.spawn(|| live.count());
        service.restart(|_| ());
        assert_eq!(rest.join().unwrap(), 0);
    });
    service.run(&pay("alice", "bob", 1));
    service.client.api.seal().unwrap();
    while seen.len() < 18 {
        // The header wins, as it must for a browser that calls its first URL again.
        let (first, last) = (seen[0].cursor, seen[seen.len() - 1].cursor.to_string());
        let body = get(&service, &format!("/events?after={first}"), Some(("Last-Event-ID", &last)));
        seen.extend(events::read(body.unwrap()).take(1).map(Result::unwrap));
    }
    assert_whole(&seen, 6);

    // Every id that was ever sent leads to just the events that had not been.
    service.restart(|_| ());
    for (index, event) in seen.iter().enumerate() {
        let rest = stream(&service, &format!("follow=false&after={}", event.cursor));
        assert_whole(&seen[..=index].iter().cloned().chain(rest).collect::<Vec<_>>(), 6);
    }
    let since = summary(stream(&service, "follow=false&since=6"));
    assert_eq!(since, [(Executed, 6), (Proven, 6), (Final, 6)]);
}

#[test]
fn the_stream_is_server_sent_events_with_comments_in_its_silences() {
    let service = Service::paused_bank();
    let lines = get(&service, "/events?since=4&keep_alive=1", None).unwrap().lines();
    let lines: Vec<_> = lines.take(7).map(Result::unwrap).collect();
    let event: Event = serde_json::from_str(lines[4].strip_prefix("data: ").unwrap()).unwrap();
    let id = format!("id: {}", event.cursor);
    assert_eq!(lines, ["retry: 1000", "", &id, "event: executed", &lines[4], "", ":"]);
}

#[test]
fn a_stream_can_begin_at_a_request_that_is_still_to_come() {
    let service = Service::paused_bank();
    let waiting = stream(&service, "since=6");
    assert_eq!(stream(&service, &format!("follow=false&since={}", u64::MAX)).count(), 0);
    (0..2).for_each(|_| drop(service.run(&pay("alice", "bob", 1))));
    assert_eq!(summary(waiting.take(1)), [(Executed, 6)]);
}

#[test]
fn an_id_from_the_future_or_from_another_service_is_refused() {
    let (service, other) = (Service::paused_bank(), Service::paused_bank());
    other.run(&pay("alice", "bob", 1));
    let foreign: Vec<_> = stream(&other, "follow=false").map(|event| event.cursor).collect();
    let mut impossible = stream(&service, "follow=false").last().unwrap().cursor;
    impossible.sent[1] = 5;
    let cases = [
        (foreign[3], "another service's"),
        (foreign[4], "at request 5, and the service at 4"),
        (impossible, "no stream has sent"),
    ];
    for (id, words) in cases {
        let Problem { code, detail, .. } = refusal(&service, &format!("after={id}"));
        assert!(code == Code::NotFound && detail.contains(words), "{detail}");
    }
    let tag = impossible.tag;
    for id in ["", "4", "4-0-0", &format!("04-0-0-{tag}"), &format!("4-0-0-{tag}-")] {
        assert_eq!(refusal(&service, &format!("after={id}")).code, Code::Malformed);
        let by_header = get(&service, "/events", Some(("Last-Event-ID", id))).err().unwrap();
        assert!(by_header.code == Code::Malformed && by_header.detail.contains("Last-Event-ID"));
    }
    for query in ["keep_alive=0", "keep_alive=61", "since=-1", "cursor=4"] {
        assert_eq!(refusal(&service, query).code, Code::Malformed);
    }
}

#[test]
fn streams_past_the_limit_are_refused_until_one_is_closed() {
    let service = Service::paused_bank();
    let mut open: Vec<_> = (0..MAX_EVENT_STREAMS).map(|_| stream(&service, "since=5")).collect();
    let Problem { status, retryable, .. } = refusal(&service, "");
    assert_eq!((status, retryable), (429, true));

    service.run(&pay("alice", "bob", 1));
    assert!(open.iter_mut().all(|stream| stream.next().unwrap().seq == 5));
    open.pop();
    eventually(|| get(&service, "/events", None).ok());
}

#[test]
fn a_reader_that_lags_holds_nobody_up_and_misses_nothing() {
    let service = Service::paused_bank();
    let (lagging, catching_up) = (stream(&service, ""), stream(&service, "follow=false"));
    let terms = |nonce| Terms { nonce, memo: "x".repeat(1000), ..Terms::default() };
    let requests = (0..200).map(|nonce| service.sign(&pay("alice", "bob", 0), terms(nonce)));
    service.client.submit_all(&requests.collect::<Vec<_>>(), |_| ()).unwrap();

    // These fill several chunks.
    assert!(lagging.take(204).map(|event| event.seq).eq(1..=204));
    assert_eq!(catching_up.count(), 4);
}

#[test]
fn a_halted_service_sends_what_it_has_and_then_says_why_it_has_no_more() {
    struct Doubles;

    impl RecordFilter for Doubles {
        fn audit(&self, _: &Key, record: Record) -> Vec<Record> {
            vec![record; 2]
        }
    }

    let service =
        Service::with(&LEDGER_KEYS, |options| options.service.filter = Some(Arc::new(Doubles)));
    let open = stream(&service, "");
    service.run(&create());
    assert!(service.try_close().is_some());
    for events in [summary(open), summary(stream(&service, ""))] {
        assert!(events[0] == (Executed, 1) && !events.contains(&(Final, 1)), "{events:?}");
    }
    assert_eq!(get(&service, "/events?since=2", None).err().unwrap().code, Code::Halted);
}

#[test]
fn an_event_that_is_cut_short_is_an_error() {
    let mut body = String::new();
    let service = Service::paused_bank();
    get(&service, "/events?follow=false", None).unwrap().read_to_string(&mut body).unwrap();
    let read: Vec<_> =
        events::read(&body.as_bytes()[..body.len() - 2]).map(|e| e.is_ok()).collect();
    assert_eq!(read, [true, true, true, false]);
}

#[test]
fn the_command_follows_the_stream_through_a_restart() {
    let mut service = Service::paused_bank();
    let (url, folder) = (service.url(), service.folder.path().to_str().unwrap().to_owned());
    let events =
        |more: &[&str]| command(&[&["events", "--url", &url, "--dir", &folder], more].concat());

    let caught_up =
        expect(&mut events(&["--no-follow", "--since", "3"]), 0, "request 4 is executed");
    assert_eq!(caught_up.lines().count(), 2);
    let future = "9-0-0-0000000000000000";
    expect(&mut events(&["--after", future]), 1, "the id is at request 9");

    let third = caught_up.split(' ').next().unwrap();
    let mut child = events(&["--json", "--after", third]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Event>(&lines.next()?.ok()?).ok().map(|e| e.seq);
    let before = next();
    service.restart(|options| {
        (options.service.paused, options.listen) = (true, url["http://".len()..].parse().unwrap());
    });
    service.run(&pay("alice", "bob", 1));
    let after = next();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!([before, after], [Some(4), Some(5)]);
}

also_on_protocol_2!(a_stream_has_every_event_once_through_reconnections_and_a_restart,);
