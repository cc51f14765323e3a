//! A proof's time on a card, by stage.

use serde::{Deserialize, Serialize};
use sumac_groth16::{Stage, StageTimes};

use crate::report::{Table, number};

/// The mean time of a proof in each stage, by the card's own clock. Empty without a card.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stages(Vec<Mean>);

#[derive(Clone, Serialize, Deserialize)]
struct Mean {
    stage: String,
    seconds: f64,
}

impl Stages {
    /// The means over the proofs that some devices made between two readings of each.
    pub fn between(before: &[StageTimes], after: &[StageTimes]) -> Self {
        let rise = |of: &dyn Fn(&StageTimes) -> f64| {
            after.iter().map(of).sum::<f64>() - before.iter().map(of).sum::<f64>()
        };
        let proofs = rise(&|times| times.proofs() as f64);
        let mean = |stage: Stage| Mean {
            stage: stage.name().to_owned(),
            seconds: rise(&|times| times.of(stage).as_secs_f64()) / proofs,
        };
        Self(if proofs > 0.0 { Stage::ALL.map(mean).into() } else { Vec::new() })
    }

    /// The table of the times for a proof of `what`, unless there are none.
    pub fn table(&self, what: &str) -> Option<String> {
        let total = self.0.iter().map(|mean| mean.seconds).reduce(|a, b| a + b)?;
        let stages = self.0.iter().map(|mean| (&*mean.stage, mean.seconds));
        let table = Table::new(stages.chain([("in all", total)]), what, |&(stage, _)| stage)
            .column("a proof on the card, ms", |(_, seconds)| number(1e3 * seconds))
            .column("share", |(_, seconds)| format!("{:.0}%", 100.0 * seconds / total));
        Some(table.to_string())
    }
}
