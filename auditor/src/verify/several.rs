//! `verify` over several traces: each one as if alone, and then the banks' notes against each other.

use anyhow::anyhow;
use serde_json::{Value, json};
use sumac_apps::payments::Network;
use sumac_verdict::{
    Level, Reading, Verdict, examine,
    network::{describe, note, open},
};

use super::{Arguments, Audit};
use crate::arguments::{pinned, trust_for};

impl Audit<'_> {
    /// Returns the verdict on all the traces together.
    pub(super) fn several(&self) -> Result<Verdict, Verdict> {
        let Arguments { traces, trust, state, follow, .. } = self.arguments;
        if state.is_some() || follow.is_some() {
            return Err(anyhow!("--state and --follow take one trace").into());
        }
        let trusts = &trust.read_each()?;
        let (mut network, mut services) = (Network::default(), Vec::new());
        let mut one = |trace: &String| -> Result<Verdict, Verdict> {
            let mut reading = Reading::begin(trace, true)?;
            let (service, input) = open(reading.open(None)?, &mut services)?;
            let trust = &trust_for(trusts, traces.len(), service);
            let examined = examine(input, trust, self.registry, None, &mut |standing, entry| {
                reading.observe(standing);
                note(&mut network, &standing.bookmark, entry);
            })?;
            self.judge(&reading, &examined, trust, Vec::new())
        };
        let each: Vec<_> = traces.iter().map(|trace| one(trace).unwrap_or_else(|v| v)).collect();

        let mut together = Vec::new();
        let absent = trusts.iter().filter_map(pinned).filter(|service| !services.contains(service));
        let missing = |service| format!("the trace of the pinned service {service} is missing");
        together.extend(absent.map(missing).map(Verdict::incomplete));
        let mut details = json!({ "traces": each.iter().map(Verdict::to_json).collect::<Value>() });
        match network.check() {
            Ok(tally) => {
                together.extend(tally.gaps.iter().map(Verdict::incomplete));
                together.push(Verdict::new(Level::Valid, describe(&tally)));
                details["notes"] = json!(tally);
            }
            Err(breach) => {
                together.push(Verdict::invalid(&breach));
                let (bank, epoch, note) = (breach.bank, breach.epoch, breach.listing.note);
                details["breach"] = json!({ "bank": bank, "epoch": epoch, "note": note });
            }
        }

        let summary: Vec<_> = together.iter().map(|verdict| verdict.message.as_str()).collect();
        let mut message = summary.join("; ");
        for (trace, verdict) in traces.iter().zip(&each) {
            message += &format!("\n  {trace} is {verdict}");
        }
        let level = Level::worst(each.iter().chain(&together));
        Ok(Verdict { details, ..Verdict::new(level, message) })
    }
}
