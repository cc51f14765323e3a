//! Reading several banks' traces to match their notes. See "The payment network" in `docs/protocol.md`.

use std::io::{BufRead, Cursor, Read};

use anyhow::{Result, bail, ensure};
use sumac_apps::payments::{Network, Payments, Tally};
use sumac_framework::app::App;
use sumac_host::text::MAX_SMALL_BYTES;
use sumac_protocol::{encoding::Element, trace::Entry, verifier::Bookmark};

use crate::{Cited, Verdict};

/// Adds a verified entry to `network`, if the trace is a bank's.
pub fn note(network: &mut Network, Bookmark { genesis, .. }: &Bookmark, entry: &Entry) {
    match entry {
        _ if genesis.charter.app != Payments::NAME => {}
        Entry::Epoch(epoch) => network.add_epoch(genesis.service, epoch),
        _ => network.add_bank(genesis.service),
    }
}

/// Returns a finding for each other bank that a trace cites, for when that trace is verified alone.
pub fn missing_banks(cited: &Cited) -> Vec<Verdict> {
    let missing = |bank| {
        format!("the trace of bank {bank} is missing, and this bank has taken notes from there")
    };
    cited.banks.iter().map(missing).map(Verdict::incomplete).collect()
}

/// Describes in one line how many notes the banks have handled.
pub fn describe(tally: &Tally) -> String {
    let Tally { debited, credited, returned, refunded, settled, in_flight, .. } = tally;
    format!(
        "notes: {debited} debited, {credited} credited, {returned} returned, {refunded} refunded, \
         {settled} settled; {in_flight} in flight"
    )
}

/// Returns the service that a trace's first line names, and the whole trace. Adds the service to
/// `services`, and fails if it is there already.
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
