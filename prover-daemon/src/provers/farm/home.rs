//! The daemon's own CPU, which computes a commitment when no worker can be believed about it.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::{Duration, Instant},
};

use sumac_groth16::ProvingKey;
use sumac_protocol::proof::Commitment;

use super::{
    Task,
    board::{Board, HomeError, ROOM_CHECK, TwoRounds},
};
use crate::provers::keyring::Keyring;

/// How long the proving keys stay in memory after their last use. A farm's daemon otherwise needs none.
const KEEP_KEYS: Duration = Duration::from_secs(600);

/// Computes the commitments that the board leaves to the daemon, until the daemon stops.
pub(super) fn run(board: &Board, keyring: &Keyring) {
    let (mut cpu, mut last_use) = (Cpu { keyring, loaded: BTreeMap::new() }, Instant::now());
    while board.stop.sleep(ROOM_CHECK) {
        while !board.stop.is_set()
            && board.commit_at_home(|key, task, rounds| cpu.commit(key, task, rounds))
        {
            last_use = Instant::now();
        }
        if last_use.elapsed() >= KEEP_KEYS {
            cpu.loaded.clear();
        }
    }
}

struct Cpu<'a> {
    keyring: &'a Keyring,
    /// The proving keys that have been read, by their positions in the keyring.
    loaded: BTreeMap<usize, ProvingKey>,
}

impl Cpu<'_> {
    fn commit(
        &mut self,
        position: usize,
        task: &[u8],
        rounds: TwoRounds,
    ) -> Result<Commitment, HomeError> {
        let key = &self.keyring.keys[position];
        let proving_key = match self.loaded.entry(position) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let read = sumac_keys::load_file(key.file.clone(), &key.circuit);
                entry.insert(read.map_err(HomeError::Key)?)
            }
        };
        let task = Task::decode(task).map_err(|error| HomeError::Unfit(error.to_string()))?;
        let opening = (rounds.open)(&task, key).map_err(HomeError::Unfit)?;
        let commitment = opening.commit_on_cpu(proving_key);
        commitment.ok_or_else(|| HomeError::Unfit("the key has other early variables".to_owned()))
    }
}
