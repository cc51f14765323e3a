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
    trace::Entry,
    verifier::{Report, TraceError, Trust},
};

use crate::{
    source::{self, MAX_SMALL_BYTES, Source, TrustArguments},
    verdict::{Level, Verdict},
};

/// Verifies one trace. If it is a bank's, each epoch that holds is added to `network`.
pub fn check(
    input: impl BufRead,
    trust: &Trust,
    registry: &Registry,
    network: &mut Network,
) -> Result<Report, TraceError> {
    let mut bank = None;
    source::follow(input, trust, registry, None, &mut |_, entry, _| match (entry, bank) {
        (Entry::Genesis(genesis), _) if genesis.charter.app == Payments::NAME => {
            network.add_bank(genesis.service);
            bank = Some(genesis.service);
        }
        (Entry::Epoch(epoch), Some(bank)) => network.add_epoch(bank, epoch),
        _ => {}
    })
}

/// What the banks' lists showed, in one line.
pub fn describe(tally: &Tally) -> String {
    let Tally { debited, credited, returned, refunded, settled, in_flight, .. } = tally;
    format!(
        "notes: {debited} debited, {credited} credited, {returned} returned, {refunded} refunded, \
         {settled} settled; {in_flight} in flight"
    )
}

/// The verdict on all of `traces`. `judge` gives that on one whose entries all hold.
pub(crate) fn verify(
    traces: &[String],
    trust: &TrustArguments,
    registry: &Registry,
    judge: impl Fn(&Report) -> Verdict,
) -> Result<Verdict, Verdict> {
    let (trusts, mut network, mut services) = (trust.read_each()?, Network::default(), Vec::new());
    let pinned = |trust: &Trust| trust.pins.as_ref().map(|pins| pins.service);
    let mut one = |trace: &String| -> Result<Verdict, Verdict> {
        let (service, input) = open(trace, &mut services)?;
        // Another service's pins make the trace invalid, as they would alone.
        let trust =
            trusts.iter().find(|trust| pinned(trust) == Some(service)).unwrap_or(&trusts[0]);
        Ok(judge(&check(input, trust, registry, &mut network)?))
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

    let found = |level: &Level| each.iter().chain(&together).any(|v| v.level == *level);
    let worst = [Level::Invalid, Level::Unreadable, Level::Incomplete].into_iter().find(found);
    let summary: Vec<_> = together.iter().map(|verdict| verdict.message.as_str()).collect();
    let mut message = summary.join("; ");
    for (trace, Verdict { result, message: said, .. }) in traces.iter().zip(&each) {
        message += &format!("\n  {trace} is {result}: {said}");
    }
    Ok(Verdict { details, ..Verdict::new(worst.unwrap_or(Level::Valid), message) })
}

/// A trace, and the service that its first line names, which joins `services`.
fn open(trace: &str, services: &mut Vec<Element>) -> Result<(Element, impl BufRead + use<>)> {
    let (mut input, mut line) = (Source(trace).trace(0)?, Vec::new());
    (&mut input).take(MAX_SMALL_BYTES).read_until(b'\n', &mut line)?;
    let Ok(Entry::Genesis(genesis)) = serde_json::from_slice(&line) else {
        bail!("its first line is not a genesis entry");
    };
    let service = genesis.service;
    ensure!(!services.contains(&service), "it is a second trace of the service {service}");
    services.push(service);
    Ok((service, Cursor::new(line).chain(input)))
}
