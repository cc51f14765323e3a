//! `verify` over several traces: each one as if alone, and then the banks' notes against each other.

use std::io::{BufRead, Cursor, Read};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use sumac_circuits::{
    app::{App, Registry},
    apps::payments::{Network, Payments, Tally},
};
use sumac_protocol::{
    encoding::Element,
    trace::{Entry, Genesis},
    verifier::{Report, TraceError, Trust},
};

use crate::{
    cited::Cited,
    examine::{Standing, examine},
    reading::Reading,
    source::{self, MAX_SMALL_BYTES},
    verdict::{Level, Verdict},
    verify::Audit,
};

/// Verifies one trace. If it is a bank's, each epoch that holds is added to `network`.
pub fn check(
    input: impl BufRead,
    trust: &Trust,
    registry: &Registry,
    network: &mut Network,
) -> Result<Report, TraceError> {
    source::follow(input, trust, registry, None, &mut |verifier, entry, _| {
        add(network, &verifier.bookmark().genesis, entry);
    })
}

/// Adds an entry that holds to `network`, if it is a bank's.
pub fn note(network: &mut Network, standing: &Standing, entry: &Entry) {
    add(network, &standing.bookmark.genesis, entry);
}

fn add(network: &mut Network, genesis: &Genesis, entry: &Entry) {
    match entry {
        _ if genesis.charter.app != Payments::NAME => {}
        Entry::Epoch(epoch) => network.add_epoch(genesis.service, epoch),
        _ => network.add_bank(genesis.service),
    }
}

/// What is left to check of a bank's trace that is verified alone.
pub(crate) fn missing_banks(cited: &Cited) -> Vec<Verdict> {
    let missing = |bank| {
        format!("the trace of bank {bank} is missing, and this bank has taken notes from there")
    };
    cited.banks.iter().map(missing).map(Verdict::incomplete).collect()
}

/// What is trusted of `service`, whose trace is one of `traces`. If each trace has a pin file, another
/// service's pins make it invalid, as they would alone. If there are fewer, its own are missing.
pub(crate) fn trust_for(trusts: &[Trust], traces: usize, service: Element) -> Trust {
    match trusts.iter().find(|trust| pinned(trust) == Some(service)) {
        Some(own) => own.clone(),
        None if trusts.len() < traces => Trust { pins: None, ..trusts[0].clone() },
        None => trusts[0].clone(),
    }
}

fn pinned(trust: &Trust) -> Option<Element> {
    trust.pins.as_ref().map(|pins| pins.service)
}

/// What the banks' lists showed, in one line.
pub fn describe(tally: &Tally) -> String {
    let Tally { debited, credited, returned, refunded, settled, in_flight, .. } = tally;
    format!(
        "notes: {debited} debited, {credited} credited, {returned} returned, {refunded} refunded, \
         {settled} settled; {in_flight} in flight"
    )
}

/// The verdict on all of `traces`.
pub(crate) fn verify(audit: &Audit<'_>, traces: &[String], trusts: &[Trust]) -> Verdict {
    let (mut network, mut services) = (Network::default(), Vec::new());
    let mut one = |trace: &String| -> Result<Verdict, Verdict> {
        let mut reading = Reading::begin(trace, true)?;
        let (service, input) = open(reading.open(None)?, &mut services)?;
        let trust = &trust_for(trusts, traces.len(), service);
        let examined = examine(input, trust, audit.registry, None, &mut |standing, entry| {
            reading.observe(standing);
            note(&mut network, standing, entry);
        })?;
        audit.judge(&reading, &examined, trust, Vec::new())
    };
    let each: Vec<_> = traces.iter().map(|trace| one(trace).unwrap_or_else(|v| v)).collect();

    let mut together = Vec::new();
    let absent = trusts.iter().filter_map(pinned).filter(|service| !services.contains(service));
    let missing = |service| format!("the trace of the pinned service {service} is missing");
    together.extend(absent.map(|service| Verdict::new(Level::Incomplete, missing(service))));
    let mut details = json!({ "traces": each.iter().map(Verdict::to_json).collect::<Value>() });
    match network.check() {
        Ok(tally) => {
            together.extend(tally.gaps.iter().map(|gap| Verdict::new(Level::Incomplete, gap)));
            together.push(Verdict::new(Level::Valid, describe(&tally)));
            details["notes"] = json!(tally);
        }
        Err(breach) => {
            together.push(Verdict::new(Level::Invalid, &breach));
            let (bank, epoch, note) = (breach.bank, breach.epoch, breach.listing.note);
            details["breach"] = json!({ "bank": bank, "epoch": epoch, "note": note });
        }
    }

    let summary: Vec<_> = together.iter().map(|verdict| verdict.message.as_str()).collect();
    let mut message = summary.join("; ");
    for (trace, verdict) in traces.iter().zip(&each) {
        message += &format!("\n  {trace} is {verdict}");
    }
    Verdict { details, ..Verdict::new(Level::worst(each.iter().chain(&together)), message) }
}

/// A trace, and the service that its first line names, which joins `services`.
pub(crate) fn open<R: BufRead>(
    mut input: R,
    services: &mut Vec<Element>,
) -> Result<(Element, impl BufRead + use<R>)> {
    let mut line = Vec::new();
    (&mut input).take(MAX_SMALL_BYTES).read_until(b'\n', &mut line)?;
    let Ok(Entry::Genesis(genesis)) = serde_json::from_slice(&line) else {
        bail!("its first line is not a genesis entry");
    };
    let service = genesis.service;
    ensure!(!services.contains(&service), "it is a second trace of the service {service}");
    services.push(service);
    Ok((service, Cursor::new(line).chain(input)))
}
