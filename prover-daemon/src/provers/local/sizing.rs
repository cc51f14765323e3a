//! How many threads make witnesses.

use std::{sync::Arc, thread};

use sumac_groth16::{F, ProvingKey};

use crate::memory::{WITNESS_DIVISOR, memory_bytes};

/// Witness threads leave one core in this many to execution, which costs about half as much CPU
/// time as the witnesses of the same requests.
const EXECUTION_DIVISOR: usize = 3;

/// The number of witness threads that feed GPUs with proofs under `keys`, on this host.
pub(super) fn witness_threads(keys: &[Arc<ProvingKey>]) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let variables = keys.iter().map(|key| key.r1cs().variables()).max().unwrap_or(0);
    fitting(cores, memory_bytes(), (variables * size_of::<F>()) as u64)
}

/// A thread that is ahead of the devices waits, and so costs only the witness that it holds.
fn fitting(cores: usize, memory_bytes: Option<u64>, witness_bytes: u64) -> usize {
    let room = memory_bytes.and_then(|bytes| (bytes / WITNESS_DIVISOR).checked_div(witness_bytes));
    let room = room.map_or(usize::MAX, |witnesses| witnesses as usize);
    (cores - cores / EXECUTION_DIVISOR).min(room).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn witnesses_get_two_thirds_of_the_cores_and_a_quarter_of_the_memory() {
        // Cores, GiB of memory, and threads, for witnesses of 128 MiB.
        let cases = [
            (1, Some(64), 1),
            (2, Some(64), 2),
            (16, Some(128), 11),
            (96, Some(512), 64),
            (96, Some(16), 32),
            (96, Some(0), 1),
            (96, None, 64),
        ];
        for (cores, gibibytes, threads) in cases {
            let memory = gibibytes.map(|gibibytes: u64| gibibytes << 30);
            assert_eq!(fitting(cores, memory, 128 << 20), threads, "{cores} cores, {memory:?}");
        }
    }
}
