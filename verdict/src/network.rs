//! Reading the traces of several banks, so that their notes can be matched against each other.

use std::io::{BufRead, Cursor, Read};

use anyhow::{Result, bail, ensure};
use sumac_apps::payments::{Network, Payments, Tally};
use sumac_framework::app::{App, Registry};
use sumac_host::text::MAX_SMALL_BYTES;
use sumac_protocol::{
    encoding::Element,
    trace::{Entry, Genesis},
    verifier::{Report, TraceError, Trust},
};

use crate::{Cited, Standing, Verdict, source};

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
pub fn missing_banks(cited: &Cited) -> Vec<Verdict> {
    let missing = |bank| {
        format!("the trace of bank {bank} is missing, and this bank has taken notes from there")
    };
    cited.banks.iter().map(missing).map(Verdict::incomplete).collect()
}

/// What the banks' lists showed, in one line.
pub fn describe(tally: &Tally) -> String {
    let Tally { debited, credited, returned, refunded, settled, in_flight, .. } = tally;
    format!(
        "notes: {debited} debited, {credited} credited, {returned} returned, {refunded} refunded, \
         {settled} settled; {in_flight} in flight"
    )
}

/// A trace, and the service that its first line names, which joins `services`.
pub fn open<R: BufRead>(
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
