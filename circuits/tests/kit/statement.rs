//! What a page of a statement costs, and how its cursors behave.

use std::cell::{Cell, RefCell};

use serde_json::Value;
use sumac_apps::ledger::{Ledger, Operation, account_statement::Line};
use sumac_framework::{
    app::{Answer, Order, Reported, Walk},
    prelude::*,
};
use sumac_testkit::{Kit, test_key};

const ALICE: &str = "asset=EUR&account=alice";

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn pay(kit: &mut Kit<Ledger>, from: &str, to: &str, amount: u128) {
    let (asset, amount) = (name("EUR"), Amount(amount));
    let payment = Operation::Transfer { asset, from: name(from), to: name(to), amount };
    kit.run(&payment, &test_key(from)).unwrap();
}

/// After four requests alice has 1,000,000. Then she pays bob 1, `payments` times, and he pays her
/// back 1 in the middle of that.
fn history(payments: usize) -> Kit<Ledger> {
    let (mut kit, asset, bank) = (Kit::default(), name("EUR"), test_key("bank"));
    let create = Operation::CreateAsset { asset: asset.clone(), owner: bank.public(), decimals: 2 };
    kit.run(&create, &test_key("admin")).unwrap();
    for account in ["alice", "bob"] {
        let (asset, account, owner) = (asset.clone(), name(account), test_key(account).public());
        kit.run(&Operation::OpenAccount { asset, account, owner }, &bank).unwrap();
    }
    kit.run(&Operation::Issue { asset, to: name("alice"), amount: Amount(1_000_000) }, &bank)
        .unwrap();
    for payment in 0..payments {
        if payment == payments / 2 {
            pay(&mut kit, "bob", "alice", 1);
        }
        pay(&mut kit, "alice", "bob", 1);
    }
    kit
}

/// Counts the lookups, the seeks and the steps of a walk, and lets requests run before each seek.
struct Watched<'k> {
    kit: RefCell<&'k mut Kit<Ledger>>,
    reads: Cell<usize>,
    meanwhile: fn(&mut Kit<Ledger>),
}

impl<'k> Watched<'k> {
    fn new(kit: &'k mut Kit<Ledger>, meanwhile: fn(&mut Kit<Ledger>)) -> Self {
        Self { kit: RefCell::new(kit), reads: Cell::new(0), meanwhile }
    }

    fn read<T>(&self, read: impl FnOnce(&Kit<Ledger>) -> T) -> T {
        self.reads.update(|reads| reads + 1);
        read(&self.kit.borrow())
    }
}

impl State for Watched<'_> {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        self.read(|kit| kit.record(key))
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.read(|kit| kit.entry(key))
    }

    fn walk(&self, prefix: &[u8], start: &[u8], order: Order) -> Walk<'_> {
        (self.meanwhile)(&mut self.kit.borrow_mut());
        // As in RocksDB, a walk sees the index as it was when the walk began.
        let seen: Vec<_> = self.read(|kit| kit.walk(prefix, start, order).collect());
        Box::new(seen.into_iter().inspect(|_| self.read(|_| ())))
    }

    fn executed(&self) -> u64 {
        self.kit.borrow().executed()
    }

    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        self.read(|kit| kit.request(seq))
    }
}

fn page(state: &dyn State, query: &str) -> Page<Line> {
    let view = Ledger::views().into_iter().find(|view| view.path == "/statement").unwrap();
    let Answer::Json(page) = view.answer(state, query).unwrap() else { panic!("a table") };
    serde_json::from_value(page).unwrap()
}

#[test]
fn a_page_takes_the_same_reads_in_a_history_ten_times_as_long() {
    let costs = |payments| {
        let mut kit = history(payments);
        let cost = |(filter, lines): (&str, usize)| {
            let query = format!("{ALICE}&limit=20&{filter}");
            let state = Watched::new(&mut kit, |_| ());
            assert_eq!(page(&state, &query).items.len(), lines, "{query}");
            state.reads.get()
        };
        let middle = format!("since={}", payments / 2);
        let cases = [
            ("", 20),
            ("order=newest", 20),
            (&middle, 20),
            ("direction=in", 2),
            ("direction=in&order=newest", 2),
            ("operation=issue&order=newest", 1),
            ("operation=retire", 0),
        ];
        cases.map(cost)
    };
    let short = costs(100);
    assert_eq!(short, costs(1000));
    // The account and its holds' total, 21 lanes, two reads a line, and a look ahead in the lanes that hold any.
    assert!(short.iter().all(|&reads| reads <= 2 + 21 + 2 * 20 + 3), "{short:?}");
}

#[test]
fn no_line_is_lost_or_repeated_when_requests_run_in_the_middle_of_a_page() {
    // Each pair lands in two lanes, of which one may have been opened already.
    let meanwhile = |kit: &mut Kit<Ledger>| {
        if kit.executed() < 150 {
            pay(kit, "bob", "alice", 1);
            pay(kit, "alice", "bob", 1);
        }
    };
    for order in ["oldest", "newest"] {
        let mut kit = history(10);
        let (before, state) = (kit.executed(), Watched::new(&mut kit, meanwhile));
        let (mut seen, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(resume) = cursor {
            let page = page(&state, &format!("{ALICE}&order={order}&limit=11{resume}"));
            seen.extend(page.items.iter().map(|line| line.seq));
            cursor = page.next.map(|next| format!("&cursor={next}"));
        }
        let expected: Vec<_> = match order {
            "oldest" => (4..=state.executed()).collect(),
            _ => (4..=before).rev().collect(),
        };
        assert!(state.executed() > before + 42);
        assert_eq!(seen, expected);
    }
}

#[test]
fn a_page_ends_at_what_had_run_when_it_began() {
    let mut kit = history(2);
    let before = kit.executed();
    let state = Watched::new(&mut kit, |kit| {
        pay(kit, "bob", "alice", 1);
        pay(kit, "alice", "bob", 1);
    });
    let seen: Vec<_> = page(&state, ALICE).items.iter().map(|line| line.seq).collect();
    assert_eq!(seen, (4..=before).collect::<Vec<_>>());
}

#[test]
fn a_cursor_holds_only_for_its_own_list() {
    let kit = history(4);
    let cursor = page(&kit, &format!("{ALICE}&limit=2")).next.unwrap();
    let error = |path: &str, query: String| match kit.view(path, &query) {
        Err(ViewError::BadQuery(detail)) => detail,
        other => panic!("{query}: {other:?}"),
    };

    // The spelling and the size of a page may change.
    let respelt = format!("cursor={cursor}&order=oldest&account=%61lice&asset=EUR&limit=1");
    assert_eq!(page(&kit, &respelt).items[0].seq, 6);

    let others = ["order=newest", "direction=out", "operation=transfer", "since=1", "until=99"];
    let others = others.map(|filter| format!("{ALICE}&{filter}"));
    for query in others.iter().map(String::as_str).chain(["asset=EUR&account=bob"]) {
        assert!(error("/statement", format!("{query}&cursor={cursor}")).contains("another list"));
    }
    let mut garbage = vec![String::new(), "5".into(), "%FF".into(), cursor[1..].into()];
    garbage.extend(cursor.char_indices().map(|(at, old)| {
        format!("{}{}{}", &cursor[..at], if old == 'A' { 'Q' } else { 'A' }, &cursor[at + 1..])
    }));
    for cursor in garbage {
        assert!(error("/statement", format!("{ALICE}&cursor={cursor}")).contains("not the `next`"));
    }
    for wrong in ["limit=0", "limit=1001", "limit=1&limit=1", "order=up", "since=-1", "page=2"] {
        error("/statement", format!("{ALICE}&{wrong}"));
    }
}

#[test]
fn a_table_longer_than_a_page_is_read_a_page_at_a_time_and_has_one_header() {
    let mut kit = history(1100);
    let view = Ledger::views().into_iter().find(|view| view.path == "/statement.csv").unwrap();
    let state = Watched::new(&mut kit, |_| ());
    let Answer::Csv(mut table) = view.answer(&state, ALICE).unwrap() else { panic!("no table") };
    let pages: Vec<_> = std::iter::from_fn(|| table.next_page(&state).unwrap()).collect();
    let rows = |page: &Vec<u8>| page.iter().filter(|&&byte| byte == b'\n').count();
    assert_eq!(pages.iter().map(rows).collect::<Vec<_>>(), [1 + 1000, 102]);

    let whole = Value::from(String::from_utf8(pages.concat()).unwrap());
    assert_eq!(kit.view("/statement.csv", ALICE).unwrap(), whole);
    let rows = whole.as_str().unwrap().lines().skip(1);
    assert!(rows.map(|row| row.split(',').next().unwrap().parse::<u64>().unwrap()).eq(4..=1105));
}

#[test]
fn the_kit_runs_and_checks_a_group_and_keeps_the_apps_index() {
    let (mut kit, asset, [from, to]) = (history(0), name("EUR"), ["alice", "bob"].map(name));
    let hold = |amount| {
        let (asset, from, to, amount) = (asset.clone(), from.clone(), to.clone(), Amount(amount));
        Operation::Hold { asset, from, to, amount, expires_after: None }
    };
    let legs = Operation::group(&name("both"), &[hold(3), hold(4)]);
    let legs: Vec<_> = legs.into_iter().map(|leg| (leg, test_key("alice"))).collect();
    assert_eq!(kit.run_group(&legs).unwrap()[1].balance, Amount(999_993));
    kit.run(&Operation::Void { asset, hold: 5, from, to }, &test_key("bob")).unwrap();

    assert_eq!(kit.view("/account", ALICE).unwrap()["held"], "4");
    assert_eq!(kit.view("/holds", ALICE).unwrap()["items"].as_array().unwrap().len(), 1);
    assert_eq!(page(&kit, ALICE).items[2].group, Some(name("both")));
    kit.check().unwrap();
}

/// Stores hold these bytes, so another layout needs another format, and a reader for this one.
#[test]
fn the_index_has_format_1() {
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let kit = history(1);
    let entries = kit.walk(b"activity\0", &[], Order::Oldest).map(Result::unwrap);
    let lines: String =
        entries.map(|(key, value)| format!("{} {}\n", hex(key), hex(value))).collect();
    assert!(lines == include_str!("statement-1.txt"), "the entries are now:\n{lines}");
}
