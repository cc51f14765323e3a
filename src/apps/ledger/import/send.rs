//! Signing a plan's rows and sending them, in order.

use std::collections::HashMap;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rayon::prelude::*;
use sumac_apps::ledger::{Operation, Verdict};
use sumac_auditor::progress::bar;
use sumac_framework::app::Terms;
use sumac_protocol::{F, signature::SecretKey};
use sumac_sdk::{Bindings, Client};
use sumac_wire::{Code, ReceiptReport};

use super::{
    Keys, Plan, Summary,
    plan::{Key, chunks, key},
    repeats,
};
use crate::apps::ledger::request::outcome;

/// A request to send. One without a reference opens an account, which cannot happen twice.
struct Item {
    line: u64,
    operation: Operation,
    terms: Terms,
    home: F,
    key: SecretKey,
}

/// Opens what the plan needs, and runs its pending rows.
pub fn send(plan: Plan<'_>, keys: &Keys) -> Result<Summary> {
    plan.check_keys(keys)?;
    let (client, mut summary) = (plan.client, plan.summary.clone());
    let rows = plan.pending.iter().filter(|pending| **pending).count();
    if rows == 0 {
        return Ok(summary);
    }
    repeats::remember(&plan)?;
    for asset in &plan.new_assets {
        let (owner, decimals) = (keys.wallet.asset(asset).public(), plan.decimals(asset));
        let create = Operation::CreateAsset { asset: asset.clone(), owner, decimals };
        let report = client.run(&create, Terms::default(), &keys.signer(&create)?)?;
        summary.opened += usize::from(outcome(&report)?.result == Verdict::Ok);
    }
    // Someone else may have created one meanwhile.
    for asset in &plan.new_assets {
        client.check_decimals(asset, plan.decimals(asset))?;
    }

    let openings = plan.new_accounts().map(|(line, asset, account)| {
        let owner = keys.wallet.account(&asset, &account).public();
        Ok((line, Operation::OpenAccount { asset, account, owner }, Terms::default()))
    });
    let payments =
        plan.pending_rows().map(|row| Ok((row.line, plan.operation(&row)?, row.terms())));
    let item = |unsigned: Result<(u64, Operation, Terms)>| {
        let (line, operation, terms) = unsigned?;
        let (home, key) = (client.home_of(&operation)?, keys.signer(&operation)?);
        Ok(Item { line, operation, terms, home, key })
    };
    let bindings = client.bindings(plan.pending_rows().map(|row| (row.home(), row.reference)))?;
    let bar = bar("importing", (plan.new_accounts().count() + rows) as u64);
    let mut sender = Sender { client, bindings, nonces: HashMap::new(), summary, bar };
    for unsigned in chunks(openings.chain(payments)) {
        sender.send(&unsigned.into_par_iter().map(item).collect::<Result<Vec<_>>>()?)?;
    }
    Ok(sender.summary)
}

struct Sender<'a> {
    client: &'a Client,
    bindings: Bindings,
    /// The next nonce of each home that no other signer has been seen to use.
    nonces: HashMap<Key, u64>,
    summary: Summary,
    bar: ProgressBar,
}

impl Sender<'_> {
    /// Sends in bulk what has never been signed. Any other item goes alone, because its nonce may
    /// change only on the evidence of a rival.
    fn send(&mut self, mut items: &[Item]) -> Result<()> {
        while !items.is_empty() {
            let fresh = items.iter().take_while(|item| !self.was_signed(item)).count();
            let mut done = self.send_in_bulk(&items[..fresh])?;
            if let Some(item) = items.get(done) {
                let report = self.client.run(&item.operation, item.terms.clone(), &item.key);
                self.record(item, &report.with_context(|| place(item))?)?;
                self.nonces.remove(&key(item.home));
                done += 1;
            }
            items = &items[done..];
        }
        Ok(())
    }

    fn was_signed(&self, item: &Item) -> bool {
        let reference = item.terms.reference.as_ref();
        reference.is_some_and(|reference| self.bindings.nonce(item.home, reference).is_some())
    }

    /// Returns how many of `items` ran before another signer took a nonce.
    fn send_in_bulk(&mut self, items: &[Item]) -> Result<usize> {
        let Some(first) = items.first() else { return Ok(0) };
        let client = self.client;
        let unknown = items.iter().filter(|item| !self.nonces.contains_key(&key(item.home)));
        let unknown: HashMap<_, _> = unknown.map(|item| (key(item.home), item)).collect();
        let ask = |(home, item): (Key, &Item)| {
            Ok((home, client.next_nonce(item.home, item.key.public())?))
        };
        self.nonces.extend(unknown.into_par_iter().map(ask).collect::<Result<Vec<_>>>()?);

        let mut take = |item: &Item| {
            let next = self.nonces.entry(key(item.home)).or_default();
            std::mem::replace(next, *next + 1)
        };
        let nonces: Vec<_> = items.iter().map(&mut take).collect();
        let sign = |(item, nonce): (&Item, u64)| {
            Ok(client.sign(&item.operation, Terms { nonce, ..item.terms.clone() }, &item.key)?)
        };
        let requests = items.par_iter().zip(nonces).map(sign).collect::<Result<Vec<_>>>()?;
        let waiting = |problem: &sumac_wire::Problem| self.bar.set_message(problem.title.clone());
        let results = client.submit_all_once(&requests, &mut self.bindings, waiting);
        let results = results.with_context(|| place(first))?;
        self.bar.set_message("");

        let mut done = 0;
        for (item, result) in items.iter().zip(results) {
            match result {
                Err(problem) if matches!(problem.code, Code::NonceUsed | Code::NonceTooOld) => {
                    break;
                }
                result => self.record(item, &result.with_context(|| place(item))?)?,
            }
            done += 1;
        }
        items[done..].iter().for_each(|item| _ = self.nonces.remove(&key(item.home)));
        Ok(done)
    }

    fn record(&mut self, item: &Item, report: &ReceiptReport) -> Result<()> {
        self.bar.inc(1);
        if item.terms.reference.is_some() {
            return self.summary.record(item.line, report);
        }
        self.summary.opened += usize::from(outcome(report)?.result == Verdict::Ok);
        Ok(())
    }
}

fn place(item: &Item) -> String {
    format!("line {} (it is safe to import the same file again)", item.line)
}
