//! An operator who runs random requests, and may lie to the last one of an epoch.

use std::collections::BTreeMap;

use ff::Field;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_circuits::{execute::Change, slot::Record};
use sumac_protocol::F;
use sumac_testkit::{Rehearsal, test_key};

use crate::epoch_sum::cells::{Cells, record};

/// A cheat can be harmless, as when it hides a key that has no record. Such an epoch is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cheat {
    ForgeARecord,
    HideARecord,
    ReadItsOwnWrite,
    RollARecordBack,
    KeepTwoRecords,
    DropAHiddenRecord,
    EraseALeaf,
    LeaveOutANode,
    RepeatALeafSlot,
}

impl Cheat {
    /// The cheats that need no tree.
    pub const OF_THE_STORE: [Self; 5] = [
        Self::ForgeARecord,
        Self::HideARecord,
        Self::ReadItsOwnWrite,
        Self::RollARecordBack,
        Self::KeepTwoRecords,
    ];

    pub const OF_THE_TREE: [Self; 4] =
        [Self::DropAHiddenRecord, Self::EraseALeaf, Self::LeaveOutANode, Self::RepeatALeafSlot];
}

pub struct Operator {
    pub rng: SmallRng,
    /// The cheat of the open epoch.
    pub cheat: Option<Cheat>,
    /// The record that each key had before its latest write.
    replaced: BTreeMap<F, Record>,
}

/// What an epoch's requests did.
pub struct Run {
    /// Each request's sequence number, and its accesses.
    pub accesses: Vec<(u64, Vec<Change>)>,
    pub last_key: F,
    /// A record that is not in the store, and that the audit is to hold beside the store's.
    pub second_record: Option<(F, Record)>,
}

impl Operator {
    pub fn new(seed: u64) -> Self {
        Self { rng: SmallRng::seed_from_u64(seed), cheat: None, replaced: BTreeMap::new() }
    }

    /// Runs the requests of one epoch. They touch few keys, so that they often meet.
    pub fn run<const BITS: usize>(&mut self, service: &mut Rehearsal<Cells<BITS>>) -> Run {
        let mut run = Run { accesses: Vec::new(), last_key: F::ZERO, second_record: None };
        for left in (0..self.rng.random_range(1..=5)).rev() {
            let cheat = self.cheat.filter(|_| left == 0);
            let key = F::from(10 * self.rng.random_range(1..=4));
            // A value of 0 deletes the record.
            let (value, writes) = (self.rng.random_range(0..3), self.rng.random_bool(0.7));
            let (seq, true_record) = (service.steps.len() as u64 + 1, service.records.remove(&key));
            let shown = match cheat {
                Some(Cheat::ForgeARecord) => Some(record(seq - 1, [7, 0])),
                Some(Cheat::ReadItsOwnWrite) => Some(record(seq, [value, 0])),
                Some(Cheat::RollARecordBack) => self.replaced.get(&key).cloned(),
                Some(Cheat::HideARecord | Cheat::KeepTwoRecords | Cheat::DropAHiddenRecord) => None,
                _ => true_record.clone(),
            };
            service.records.extend(shown.map(|record| (key, record)));

            let call = service.call_altered(&0, &test_key("admin"), |message| {
                message.operation = vec![key, value.into(), u64::from(writes).into(), F::ZERO];
            });
            run.accesses.push((seq, service.execute(&call).changes));
            run.last_key = key;
            service.force(call);

            // These two cheats balance only if the true record stays in the store.
            if let Some(Cheat::ReadItsOwnWrite | Cheat::KeepTwoRecords) = cheat {
                let written = service.records.remove(&key).map(|record| (key, record));
                run.second_record = written.filter(|_| cheat == Some(Cheat::KeepTwoRecords));
                service.records.extend(true_record.map(|record| (key, record)));
            } else {
                self.replaced.extend(true_record.map(|record| (key, record)));
            }
        }
        run
    }
}
