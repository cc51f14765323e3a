//! A service for a settler to work for, which closes an epoch as soon as it is sealed.

use std::cell::RefCell;

use sumac_apps::token::{Crossing, Kind, Operation};
use sumac_ethereum::{
    Bridge, Result,
    settler::{Host, Settler},
    testing::test_wallet,
};
use sumac_protocol::{memory::set_hash::changes::Change, trace::Epoch};
use sumac_testkit::Simulator;

use crate::world::*;

pub struct Service {
    pub simulator: RefCell<Simulator>,
    pub ran: RefCell<Vec<Crossing>>,
    pub epochs: RefCell<Vec<Epoch>>,
}

impl Service {
    pub fn of(world: &World) -> Self {
        let (ran, epochs) = Default::default();
        Self { simulator: world.service.clone().into(), ran, epochs }
    }

    /// Closes an epoch with the entries that have run since the last, and `more` batches.
    pub fn close(&self, more: usize) {
        let listed = |epoch: &Epoch| epoch.batches[0].statement.data.len() / 3;
        let taken: usize = self.epochs.borrow().iter().map(listed).sum();
        let mut batches = vec![(8, self.ran.borrow()[taken..].to_vec())];
        batches.resize(1 + more, (1, Vec::new()));
        self.close_with(&batches, &[vec![record(1)], vec![]]);
    }

    /// Closes an epoch with these batches and chunks.
    pub fn close_with(&self, batches: &[(u32, Vec<Crossing>)], chunks: &[Vec<Change>]) {
        let epoch = self.simulator.borrow_mut().token_epoch(batches, chunks);
        self.epochs.borrow_mut().push(epoch);
    }
}

impl Host for Service {
    fn entries(&self) -> Result<u64> {
        Ok(self.ran.borrow().len() as u64)
    }

    fn run(&self, entries: &[Operation]) -> Result<()> {
        for &entry in entries {
            let (index, crossing) = match entry {
                Operation::Deposit { index, account: address, amount, owner } => {
                    (index, Crossing { kind: Kind::Deposit, address, amount: amount.0, owner })
                }
                Operation::Exit { index, account: address } => {
                    (index, Crossing { address, ..crossing(Kind::Exit, "", 1) })
                }
                _ => panic!("{entry:?} is no entry"),
            };
            assert_eq!(index, self.entries()?);
            self.ran.borrow_mut().push(crossing);
        }
        Ok(())
    }

    fn seal(&self) -> Result<()> {
        self.close(0);
        Ok(())
    }

    fn closed(&self) -> u64 {
        self.epochs.borrow().len() as u64
    }

    fn epoch(&self, number: u64) -> Result<Option<Epoch>> {
        Ok(self.epochs.borrow().get(number as usize - 1).cloned())
    }
}

pub fn settler(world: &World, name: &str) -> Settler {
    settler_at(&world.bridge, name)
}

pub fn settler_at(bridge: &Bridge, name: &str) -> Settler {
    Settler::new(bridge.clone(), test_wallet(name), u128::from(100 * GWEI))
}

pub fn rounds(settler: &mut Settler, service: &Service, count: usize) {
    (0..count).for_each(|_| settler.round(service).unwrap());
}

pub fn settled(world: &World) -> u64 {
    world.bridge.position().unwrap().epochs
}

/// How many calls `name` has paid for, once none is found to have failed.
pub fn paid(world: &World, name: &str) -> usize {
    let mined = world.chain.mined(address(name));
    assert!(mined.iter().all(|mined| mined.succeeded));
    mined.iter().filter(|mined| mined.to.is_some()).count()
}

/// `begin`, `close`, `settle`, and one for each proof.
pub fn calls(epoch: &Epoch) -> usize {
    3 + epoch.batches.len() + epoch.chunks.len() + epoch.balance.len() + epoch.state.len()
}
