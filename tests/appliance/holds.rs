//! Holds through a real daemon: under concurrency, in lists, in proofs, and on the command line.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use sumac_apps::ledger::{Account, Hold, Operation, hold_key};
use sumac_framework::app::Page;
use sumac_prover_daemon::RecordFilter;
use sumac_storage::{Key, Record};
use sumac_wire::Code;

use crate::harness::*;

impl Service {
    /// An account's balance, and what it has on hold.
    fn funds(&self, account: &str) -> (u128, u128) {
        let query = [("asset", "EUR"), ("account", account)];
        let account: Account = self.client.api.get("/account", &query).unwrap();
        (account.balance.0, account.held.0)
    }

    fn holds(&self, account: &str, role: &str) -> Vec<u64> {
        let query = [("asset", "EUR"), ("account", account), ("role", role)];
        self.client.api.list::<Hold>("/holds", &query).unwrap().iter().map(|h| h.hold).collect()
    }
}

#[test]
fn of_six_holds_at_once_five_succeed_and_all_their_ends_are_proved() {
    let service = Service::bank(|_| ());
    service.run(&issue("alice", 4900));
    let thousand = hold("alice", "bob", 1000, Some(13));
    let mut reports: Vec<_> = thread::scope(|scope| {
        let threads = [(); 6].map(|()| scope.spawn(|| service.run(&thousand)));
        threads.map(|thread| thread.join().unwrap()).into()
    });
    reports.sort_by_key(|report| report.receipt.seq);
    assert_eq!(results(&reports), ["ok", "ok", "ok", "ok", "ok", "insufficient_funds"]);
    assert_eq!(service.funds("alice"), (0, 5000));

    let (asset, from, to) = (name("EUR"), name("alice"), name("bob"));
    let ends = [
        capture(6, "alice", "bob", Some(300)),
        Operation::Void { asset: asset.clone(), hold: 7, from: from.clone(), to: to.clone() },
        Operation::Release { asset, hold: 8, from, to },
    ];
    assert_eq!(results(&ends.each_ref().map(|end| service.run(end))), ["ok"; 3]);
    assert_eq!([service.funds("alice"), service.funds("bob")], [(2700, 2000), (300, 0)]);

    // The audit drops the finished holds, and the next epoch finds them absent.
    service.close();
    assert_eq!(results(&[service.run(&ends[0])]), ["unknown_hold"]);
    service.close();
    assert_eq!(verify(&service.trace()).unwrap().progress.requests, 15);
}

#[test]
fn only_open_holds_are_found_listed_and_counted() {
    let mut service = Service::paused_bank();
    let two = [(hold("alice", "bob", 10, None), 0), (hold("alice", "alice", 20, Some(99)), 1)];
    service.client.submit_group(&service.sign_group("two", &two)).unwrap();
    let refused = [(capture(5, "alice", "bob", None), 0), (hold("alice", "bob", 71, None), 2)];
    service.client.submit_group(&service.sign_group("refused", &refused)).unwrap();
    service.run(&hold("alice", "bob", 30, None));
    assert_eq!(service.funds("alice"), (40, 60));
    assert_eq!(service.holds("alice", "payer"), [5, 6, 9]);
    assert_eq!(
        [service.holds("alice", "payee"), service.holds("bob", "payee")],
        [vec![6], vec![5, 9]]
    );

    let api = &service.client.api;
    let query = [("asset", "EUR"), ("account", "alice"), ("limit", "1")];
    let first: Page<Hold> = api.get("/holds", &query).unwrap();
    assert_eq!(first.items, [api.get::<Hold>("/hold", &[("hold", "5")]).unwrap()]);
    let json = serde_json::json!({
        "hold": 5, "asset": "EUR", "from": "alice", "to": "bob", "amount": "10", "expires_after": null,
    });
    assert_eq!(serde_json::json!(first.items[0]), json);

    // A cursor outlives its hold.
    service.run(&capture(5, "alice", "bob", Some(4)));
    let next = [&query[..], &[("cursor", first.next.as_ref().unwrap())]].concat();
    assert_eq!(api.get::<Page<Hold>>("/holds", &next).unwrap().items[0].expires_after, Some(99));

    service.restart(|options| options.service.paused = true);
    assert_eq!((service.funds("alice"), service.holds("bob", "payee")), ((46, 50), vec![9]));
    let get = |path, query: &[_]| code(service.client.api.get::<Hold>(path, query));
    assert_eq!(get("/hold", &[("hold", "5")]), Code::NotFound);
    assert_eq!(get("/holds", &[("asset", "EUR"), ("account", "nobody")]), Code::NotFound);
    assert_eq!(get("/holds", &[query[0], query[1], ("role", "both")]), Code::Malformed);
}

#[test]
fn holds_from_many_payers_at_once_all_get_their_numbers() {
    let (service, payers) = (&Service::paused_bank(), ["a", "b", "c", "d", "e", "f"]);
    for payer in payers {
        service.run(&open(payer));
        service.run(&issue(payer, 20));
    }
    thread::scope(|scope| {
        for payer in payers {
            scope
                .spawn(move || (0..20).for_each(|_| _ = service.run(&hold(payer, "bob", 1, None))));
        }
    });
    assert_eq!(service.holds("bob", "payee"), (17..137).collect::<Vec<_>>());
    assert_eq!(payers.map(|payer| service.funds(payer)), [(0, 20); 6]);
}

/// Stops a request that has just read a key, until it is told to go on.
#[derive(Default)]
struct Gate(Mutex<Option<Stop>>);

struct Stop {
    key: Key,
    reads_before: usize,
    arrived: Sender<()>,
    go: Receiver<()>,
}

/// Two keys share a lock now and then, and the test must not hang when these do.
const LONGEST_STOP: Duration = Duration::from_secs(20);

impl RecordFilter for Gate {
    fn read(&self, key: &Key, record: Option<Record>) -> Option<Record> {
        let stop = self.0.lock().unwrap().take_if(|stop| {
            let due = stop.key == *key && stop.reads_before == 0;
            stop.reads_before -= usize::from(stop.key == *key && !due);
            due
        });
        if let Some(Stop { arrived, go, .. }) = stop {
            _ = arrived.send(());
            _ = go.recv_timeout(LONGEST_STOP);
        }
        record
    }
}

#[test]
fn a_request_that_read_a_holds_key_before_it_was_made_does_not_undo_it() {
    let gate = Arc::new(Gate::default());
    let service =
        &Service::bank(|o| (o.service.paused, o.service.filter) = (true, Some(gate.clone() as _)));
    service.run(&in_dollars(&create()));
    service.run(&in_dollars(&open("bob")));
    thread::scope(|scope| {
        let start = |operation: Operation, number, reads_before| {
            let ((arrived, has_arrived), (let_go, go)) = (mpsc::channel(), mpsc::channel());
            let key = hold_key(number, &name("alice")).to_bytes_be();
            *gate.0.lock().unwrap() = Some(Stop { key, reads_before, arrived, go });
            let thread = scope.spawn(move || service.run(&operation));
            has_arrived.recv().unwrap();
            move || {
                _ = let_go.send(());
                thread.join().unwrap()
            }
        };
        // The hold is planned as request 7 and runs as request 8, whose key it has not locked. A
        // capture in another asset has locked that key meanwhile, and found nothing there.
        let finish_hold = start(hold("alice", "bob", 60, None), 7, 0);
        service.run(&issue("bob", 0));
        let finish_capture = start(in_dollars(&capture(8, "alice", "bob", None)), 8, 1);
        assert_eq!(results(&[finish_hold(), finish_capture()]), ["ok", "unknown_hold"]);
    });
    service.run(&capture(service.holds("bob", "payee")[0], "alice", "bob", None));
    assert_eq!(service.balance("bob"), 60);
}

#[test]
fn the_command_makes_lists_and_finishes_holds() {
    let service = Service::paused_bank();
    let make = "hold --asset EUR --from alice --to bob --amount 0.30";
    service.sumac(make, 0, "done: hold 5; alice has 0.70 EUR");
    service.sumac(&format!("{make} --expires-after 8"), 0, "hold 6");
    service.sumac(make, 0, "hold 7");
    let list = service.sumac("holds --asset EUR --account bob --role payee", 0, "");
    let rows = [
        "hold,from,to,amount,expires_after",
        "5,alice,bob,0.30,",
        "6,alice,bob,0.30,8",
        "7,alice,bob,0.30,",
    ];
    assert_eq!(list.lines().collect::<Vec<_>>(), rows);

    service.sumac("release --hold 6", 3, "has not expired");
    service.sumac("release --hold 6", 0, "alice has 0.40 EUR");
    service.sumac("capture --hold 5 --amount 0.31", 3, "more than is held");
    let capture = "capture --hold 5 --amount 0.25 --reference order-1";
    service.sumac(capture, 0, "bob has 0.25 EUR\nrequest 11");
    service.sumac(capture, 1, "no open hold 5");
    service.sumac(&format!("{capture} --asset EUR --from alice --to bob"), 0, "request 11");
    service.sumac("void --hold 7", 0, "done");
    assert_eq!(service.funds("alice"), (75, 0));
}
