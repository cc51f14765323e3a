//! No scalar that reveals a trapdoor is left in freed memory.
//!
//! This is a program of its own with one test, because it replaces the allocator.
#![allow(unsafe_code, reason = "only an allocator can see memory as it is freed")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ff::{Field, PrimeField};
use sumac_groth16::ceremony::write_rehearsal;
use sumac_groth16::synthetic::{DenseCircuit, FractionCircuit};
use sumac_groth16::{F, R1cs, SetupError, Trapdoor, setup};

const LOG_DOMAIN: u32 = 6;

/// The words to look for, sorted.
static TELLTALES: OnceLock<Vec<u64>> = OnceLock::new();
/// How many times one of them has been freed.
static FOUND: AtomicUsize = AtomicUsize::new(0);

/// Searches each block as it is freed. The default `realloc` frees too, so growth is covered.
struct Searching;

#[global_allocator]
static ALLOCATOR: Searching = Searching;

// SAFETY: every block comes from the system's allocator, and returns to it.
unsafe impl GlobalAlloc for Searching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same. Zeroing hides what the block held before.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let Some(telltales) = TELLTALES.get() {
            // SAFETY: the block is still allocated, and the word lies within it.
            let word = |index| unsafe { block.cast::<[u8; 8]>().add(index).read_volatile() };
            let words = (0..layout.size() / 8).map(word).map(u64::from_ne_bytes);
            FOUND.fetch_add(
                words.filter(|word| telltales.binary_search(word).is_ok()).count(),
                SeqCst,
            );
        }
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The secrets, their inverses, and for each row the Lagrange value and the scalars of H.
fn revealing_scalars(secrets: [F; 5]) -> Vec<F> {
    let ([tau, .., delta], n) = (secrets, 1 << LOG_DOMAIN);
    let over = |value: F| value.invert().unwrap();
    let (t, omega) =
        (tau.pow_vartime([n]) - F::ONE, F::ROOT_OF_UNITY.pow_vartime([(1 << F::S) / n]));
    let mut scalars = [secrets, secrets.map(over)].concat();
    for j in 0..n {
        let (point, h) = (omega.pow_vartime([j]), t * tau.pow_vartime([j]));
        let lagrange = point * t * over(F::from(n) * (tau - point));
        scalars.extend([tau - point, over(tau - point), lagrange, h, h * over(delta)]);
    }
    scalars
}

/// The lowest word of a scalar in Montgomery form, and of its digits with either sign.
fn telltales(scalar: F) -> [u64; 3] {
    let lowest = |value: F| u64::from_le_bytes(value.to_bytes_le().as_chunks().0[0]);
    [blst::blst_fr::from(scalar).l[0], lowest(scalar), lowest(-scalar)]
}

#[test]
fn setup_and_a_rehearsal_free_no_secret_scalar_even_when_they_fail() {
    // These come before any secret exists, because their padding may copy stale words from the stack.
    rayon::broadcast(|_| ());
    let folder = tempfile::tempdir().unwrap();

    // These powers overflow the field many times, so their words look random.
    let secrets = [3, 5, 7, 11, 13].map(|small| F::from(small).pow_vartime([1001]));
    let eta = F::from(17).pow_vartime([1001]);
    let scalars = revealing_scalars(secrets).into_iter().chain([eta, eta.invert().unwrap()]);
    let mut words: Vec<u64> = scalars.flat_map(telltales).collect();
    words.sort_unstable();
    TELLTALES.set(words).unwrap();
    let make_key = |secrets| {
        let r1cs = R1cs::compile(DenseCircuit::filling(LOG_DOMAIN)).unwrap();
        setup(r1cs, &Trapdoor::from_scalars(secrets), &|_, _| ()).map(drop)
    };

    assert_eq!(make_key(secrets), Ok(()));
    assert_eq!(FOUND.load(SeqCst), 0, "after setup");

    let r1cs = FractionCircuit::new(20).compile();
    assert_eq!(r1cs.log_domain(), LOG_DOMAIN);
    setup(r1cs, &Trapdoor::from_scalars(secrets).with_eta(eta), &|_, _| ()).unwrap();
    assert_eq!(FOUND.load(SeqCst), 0, "after a setup for two rounds");

    assert_eq!(make_key([secrets[0]; 5]), Err(SetupError::GammaIsDelta));
    assert_eq!(FOUND.load(SeqCst), 0, "after a setup that failed");

    write_rehearsal(folder.path(), LOG_DOMAIN, &Trapdoor::from_scalars(secrets)).unwrap();
    assert_eq!(FOUND.load(SeqCst), 0, "after a rehearsal");

    drop(black_box(secrets.to_vec()));
    assert_eq!(FOUND.load(SeqCst), secrets.len(), "the search finds scalars that are not wiped");
}
