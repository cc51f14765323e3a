//! Telling new payments from old ones. Where that cannot be told, the import stops.
//!
//! A row has run if its payer has a receipt under its reference. That can mislead in both directions:
//!
//! | The row | May still be | If |
//! |---|---|---|
//! | Has a receipt | New | The file differs from the one that ran only in what is not sent, such as a date |
//! | Has none | Old | The file was edited, which changes the references that it derives; or a takeover has lost the receipt |

use std::collections::{BTreeMap, HashMap, HashSet, hash_map::Entry};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use sumac_apps::ledger::Operation;
use sumac_auditor::progress::bar;
use sumac_host::state::StateFolder;
use sumac_protocol::{
    F,
    encoding::{Bytes, Transcript},
};
use sumac_sdk::Client;
use sumac_wire::ReceiptReport;

use super::{
    ImportError, Plan, Row, Settings, Table,
    error::Findings,
    plan::{Key, chunks, key},
    table::{DERIVED, Remarks},
};

/// The folder that has, for each file with references of its own, the payments that it made under them.
const REFERENCED: &str = "referenced";

/// The hash of a payment.
type Digest = Bytes<12>;

/// Why it cannot be told whether a row is new.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    /// It has a receipt, but from a file that said something else about it.
    OtherRemarks,
    /// It has no receipt, but an earlier import made the same payment.
    Edited,
    /// It has no receipt, but its payer's receipts from before a takeover are lost.
    Takeover,
    /// It was signed from here, and its nonce is gone without any receipt.
    Unanswered,
}

impl Doubt {
    fn way_on(self) -> &'static str {
        match self {
            Self::OtherRemarks => {
                "If they are new payments, pass --batch NAME with a name of their own, such as the \
                 month; a row that has a reference needs a new one."
            }
            Self::Edited => {
                "If they are new payments, pass --batch NAME with a name of their own, such as the month."
            }
            Self::Takeover => "If none of them ran before it, pass --new-since-takeover.",
            Self::Unanswered => {
                "If the balances show that they have not run, give them new references or pass --batch NAME."
            }
        }
    }
}

type Doubts = BTreeMap<Doubt, Findings>;

impl<'a> Plan<'a> {
    /// Checks `table` against the service, and works out which rows are still to run. This signs
    /// nothing and sends nothing.
    pub fn new(client: &'a Client, table: &'a Table, settings: Settings) -> Result<Self> {
        let (mut plan, mut doubts) = (Self::look_up(client, table, settings)?, Doubts::new());
        let own = find_receipts(&mut plan, &mut doubts)?;
        find_edits(&mut plan, &own, &mut doubts)?;
        find_losses(&mut plan, &mut doubts)?;
        if doubts.is_empty() || settings.skip_doubtful {
            return Ok(plan);
        }
        // `--skip-doubtful` leaves out rows of every kind, so every kind is shown.
        let kind = |(why, rows): (Doubt, Findings)| format!("{}\n{}\n", rows.list(), why.way_on());
        let kinds: String = doubts.into_iter().map(kind).collect();
        let end = "Nothing was sent. If all these rows have been paid, pass --skip-doubtful.";
        Err(ImportError::Lines(kinds + end).into())
    }
}

/// Notes in the state folder what a later import needs to know of this file.
pub(super) fn remember(plan: &Plan<'_>) -> Result<()> {
    let (folder, table) = (imports(plan.client), plan.table);
    if plan.summary.repeated.is_empty() {
        folder.write(&remarks_file(table), &table.remarks)?;
    }
    if table.has_own_references {
        let referenced = table.rows().filter(|row| row.has_own_reference);
        let payments = referenced.map(|row| Ok(digest(&plan.operation(&row)?)));
        let payments = payments.collect::<Result<Vec<_>>>()?;
        folder.folder(REFERENCED).write(&format!("{}.json", table.hash), &payments)?;
    }
    Ok(())
}

fn imports(client: &Client) -> StateFolder {
    client.state.folder("imports")
}

/// The file that holds the [`Remarks`] with which these rows were sent.
fn remarks_file(table: &Table) -> String {
    // A batch does not change the references that a file gives itself.
    let scope = if table.has_own_references { DERIVED } else { &table.scope };
    format!("{scope}{}.json", table.hash)
}

/// How many times this user has imported each of `wanted` from other files, under a reference that the
/// file gave. The service cannot tell such a request from any other payment.
fn referenced_before(
    plan: &Plan<'_>,
    wanted: impl Fn(&Digest) -> bool,
) -> Result<HashMap<Digest, usize>> {
    let (folder, own) =
        (imports(plan.client).folder(REFERENCED), format!("{}.json", plan.table.hash));
    let mut counts = HashMap::new();
    for file in folder.path().read_dir().into_iter().flatten() {
        let name = file?.file_name().into_string().unwrap_or_default();
        if name != own && name.ends_with(".json") {
            let payments: Vec<Digest> = folder.read(&name)?.unwrap_or_default();
            for payment in payments.into_iter().filter(&wanted) {
                *counts.entry(payment).or_default() += 1;
            }
        }
    }
    Ok(counts)
}

/// Marks the rows that have a receipt under their reference. Returns their sequence numbers.
fn find_receipts(plan: &mut Plan<'_>, doubts: &mut Doubts) -> Result<HashSet<u64>> {
    let (client, table) = (plan.client, plan.table);
    let sent: Option<Remarks> = imports(client).read(&remarks_file(table))?;
    let Remarks { title, columns } = table.remarks;
    let differs = |sent: Remarks| {
        sent.columns != columns || sent.title.zip(title).is_some_and(|(sent, own)| sent != own)
    };
    let (bar, mut own) = (bar("checking rows", table.len() as u64), HashSet::new());
    for rows in chunks(table.rows()) {
        let look_up = |row: &Row| match has_signed(plan, row.home()) {
            true => Ok(client.receipt_by_reference(row.home(), &row.reference)?),
            false => Ok(None),
        };
        let found = rows.par_iter().map(look_up).collect::<Result<Vec<_>>>()?;
        for (row, report) in rows.iter().zip(found) {
            plan.pending.push(report.is_none());
            let Some(report) = report else { continue };
            let (seq, memo) = (report.receipt.seq, &report.request.memo);
            let conflict =
                |what| row.error(format!("request {seq} has this reference and another {what}"));
            ensure!(operation_of(&report) == Some(plan.operation(row)?), conflict("operation"));
            // A request without a memo may be from a release that ignored that column.
            let is_retold = *memo != row.memo && table.has_memos();
            ensure!(!is_retold || memo.is_empty() || !row.has_own_reference, conflict("memo"));

            let is_derived = !row.has_own_reference;
            let reason = if is_retold && is_derived || sent.is_some_and(differs) {
                Some("from a file with another memo, title or ignored column")
            } else if sent.is_none() && is_derived && (columns.is_some() || title.is_some()) {
                Some("this user has no record of that file's title and other columns")
            } else {
                None
            };
            if let Some(reason) = reason {
                let reason = format_args!("it ran as request {seq}, but {reason}");
                doubts.entry(Doubt::OtherRemarks).or_default().add(row.line, reason);
            }
            plan.summary.record(row.line, &ReceiptReport { repeat: true, ..report })?;
            own.insert(seq);
        }
        bar.inc(rows.len() as u64);
    }
    Ok(own)
}

/// Doubts the rows whose payment an earlier import has made under another reference.
fn find_edits(plan: &mut Plan<'_>, own: &HashSet<u64>, doubts: &mut Doubts) -> Result<()> {
    let (client, table) = (plan.client, plan.table);
    // For each payment that a pending row would make, the earlier imports' requests that made it.
    let (mut earlier, mut payers, mut has_derived) = (HashMap::new(), BTreeMap::new(), false);
    for row in plan.pending_rows().filter(|row| has_signed(plan, row.home())) {
        earlier.insert(digest(&plan.operation(&row)?), Vec::new());
        payers.insert(key(row.home()), row.home());
        has_derived |= !row.has_own_reference;
    }
    let mut referenced = match has_derived && table.scope == DERIVED {
        true => referenced_before(plan, |payment| earlier.contains_key(payment))?,
        false => HashMap::new(),
    };
    let scope = table.scope.parse()?;
    for report in
        payers.into_values().flat_map(|home| client.unchecked_receipts(home, Some(&scope)))
    {
        let report = report?;
        let made = operation_of(&report).and_then(|operation| earlier.get_mut(&digest(&operation)));
        let counts = report.outcome["result"] == "ok" && !own.contains(&report.receipt.seq);
        if let (Some(made), true) = (made, counts) {
            // Under --skip-doubtful this receipt keeps a row from being paid, so it has to hold.
            client.check(&report)?;
            made.push(report.receipt.seq);
        }
    }

    doubt_pending(plan, doubts, Doubt::Edited, |plan, row| {
        let payment = digest(&plan.operation(row)?);
        if let Some(seq) = earlier.get_mut(&payment).and_then(Vec::pop) {
            return Ok(Some(format!("an earlier import made the same payment, as request {seq}")));
        }
        let times =
            referenced.get_mut(&payment).filter(|times| **times > 0 && !row.has_own_reference);
        Ok(times.map(|times| {
            *times -= 1;
            "this user has imported the same payment before, with a reference".to_owned()
        }))
    })
}

/// Doubts the rows whose receipts the service may have lost.
fn find_losses(plan: &mut Plan<'_>, doubts: &mut Doubts) -> Result<()> {
    let client = plan.client;
    doubt_pending(plan, doubts, Doubt::Unanswered, |plan, row| {
        let (home, next) = (row.home(), next_nonce(plan, row.home()));
        let Some(nonce) = plan.bindings.nonce(home, &row.reference).filter(|&nonce| nonce < next)
        else {
            return Ok(None);
        };
        let reason =
            "it was signed from here before, and the service shows no receipt for its nonce";
        Ok(client.receipt_by_nonce(home, nonce)?.is_none().then(|| reason.to_owned()))
    })?;
    if !client.was_taken_over() || plan.settings.new_since_takeover {
        return Ok(());
    }
    let mut has_lost = HashMap::<Key, bool>::new();
    doubt_pending(plan, doubts, Doubt::Takeover, |plan, row| {
        let home = row.home();
        let is_lost = match has_lost.entry(key(home)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                *new.insert(has_signed(plan, home) && client.receipt_by_nonce(home, 0)?.is_none())
            }
        };
        let reason = "a takeover has lost its payer's earlier receipts, so it may have run";
        Ok(is_lost.then(|| reason.to_owned()))
    })
}

/// Takes out of the pending rows each one for which `reason` gives a doubt.
fn doubt_pending(
    plan: &mut Plan<'_>,
    doubts: &mut Doubts,
    doubt: Doubt,
    mut reason: impl FnMut(&Plan<'_>, &Row) -> Result<Option<String>>,
) -> Result<()> {
    for (place, row) in plan.table.rows().enumerate() {
        if plan.pending[place]
            && let Some(reason) = reason(plan, &row)?
        {
            doubts.entry(doubt).or_default().add(row.line, reason);
            plan.pending[place] = false;
            plan.summary.skipped.insert(row.line);
        }
    }
    Ok(())
}

fn next_nonce(plan: &Plan<'_>, home: F) -> u64 {
    plan.homes.get(&key(home)).map_or(0, |home| home.next_nonce)
}

fn has_signed(plan: &Plan<'_>, home: F) -> bool {
    next_nonce(plan, home) > 0
}

fn operation_of(report: &ReceiptReport) -> Option<Operation> {
    serde_json::from_str(report.request.operation.get()).ok()
}

fn digest(operation: &Operation) -> Digest {
    let json = serde_json::to_vec(operation).expect("an operation is JSON");
    let hash = Transcript::new("sumac/import/payment").bytes(json).finish().0;
    Bytes(std::array::from_fn(|i| hash[i]))
}
