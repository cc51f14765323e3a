//! A per-thread cache of recent Poseidon hashes. See docs/protocol.md#poseidon.
//!
//! An executor runs a request twice on one thread: first to learn its keys, and then under the
//! ordering lock. A hash of the request's own fields is the same both times, so the second run finds the
//! hash here and does not make other requests wait.

use std::{cell::RefCell, collections::VecDeque};

use crate::{
    F,
    poseidon::{self, Domain},
};

/// The number of cached hashes, which is enough for two in each leg of the longest group.
const KEPT: usize = 16;

thread_local! {
    /// The cached `(domain, inputs, hash)` entries, newest first.
    static RECENT: RefCell<VecDeque<(Domain, Vec<F>, F)>> = const { RefCell::new(VecDeque::new()) };
}

/// Returns [`poseidon::hash`] of `inputs`, from the cache if this thread computed it recently.
pub fn hash(domain: Domain, inputs: &[F]) -> F {
    RECENT.with_borrow_mut(|recent| {
        let known = recent.iter().find(|known| known.0 == domain && known.1 == inputs);
        if let Some(&(.., hash)) = known {
            return hash;
        }
        let hash = poseidon::hash(domain, inputs);
        recent.truncate(KEPT - 1);
        recent.push_front((domain, inputs.to_vec(), hash));
        hash
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_recalled_only_for_its_own_domain_and_inputs() {
        for number in (0..2 * KEPT as u64).chain([0, 0, 1]) {
            let inputs = [F::from(7), F::from(number)];
            for (domain, length) in [(Domain::LEAF, 2), (Domain::NODE, 2), (Domain::LEAF, 1)] {
                let inputs = &inputs[..length];
                assert_eq!(hash(domain, inputs), poseidon::hash(domain, inputs));
            }
        }
        assert_eq!(RECENT.with_borrow(VecDeque::len), KEPT);
    }
}
