//! The prover: it asks a back end for the sums, randomises them into a proof, and verifies that.

mod known_answer;
mod two_rounds;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use blstrs::{Bls12, G1Affine};
use groth16::PreparedVerifyingKey;
use parking_lot::{Mutex, RwLock};
use sumac_gpu_kernels::Sums;

use crate::backend::{Backend, Usage};
use crate::secret::Secret;
use crate::{BackendError, Device, F, Proof, ProvingKey, Unsatisfied, VerifyingKey, Witness};
use crate::{key::Early, require};

/// Why a proof could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProveError {
    /// The prover has no key at this index.
    #[error("there is no key {0}")]
    NoSuchKey(usize),
    /// The witness is wrong. No retry can help.
    #[error("the witness does not satisfy the circuit: {0}")]
    Unsatisfied(#[from] Unsatisfied),
    /// The key is for proofs in two rounds and the call for one, or the other way round.
    #[error("key {0} is for proofs in another number of rounds")]
    OtherRounds(usize),
    /// The witness satisfies the circuit, but the commitment is not to its early values under this `κ`.
    /// No retry can help: the first round has to be made again.
    #[error("the commitment is not to the witness's early values")]
    WrongCommitment,
    /// The device is at fault. Call [`Prover::recover`] and try again.
    #[error(transparent)]
    Backend(#[from] BackendError),
}

/// Proves on one device, with its keys resident there. Threads may share it.
///
/// Its calls hold a lock while they wait for rayon, so make them from threads outside that pool.
pub struct Prover {
    device: Device,
    keys: Vec<Arc<ProvingKey>>,
    verifiers: Vec<PreparedVerifyingKey<Bls12>>,
    lanes: usize,
    /// The back end, or why the last attempt to rebuild it failed.
    backend: RwLock<Result<Box<dyn Backend>, BackendError>>,
    /// How many times the back end has been rebuilt.
    generation: AtomicU64,
    history: Mutex<History>,
}

/// What the device has used, across rebuilds.
#[derive(Default)]
struct History {
    before_rebuild: Usage,
    latest: Usage,
}

impl Prover {
    /// Makes `keys` resident on `device`, and runs a known-answer test there.
    pub fn new(device: &Device, keys: &[Arc<ProvingKey>]) -> Result<Self, BackendError> {
        let backend = known_answer::open_tested(device, keys)?;
        let verifier = |key: &Arc<ProvingKey>| groth16::prepare_verifying_key(key.verifying_key());
        Ok(Self {
            device: device.clone(),
            keys: keys.to_vec(),
            verifiers: keys.iter().map(verifier).collect(),
            lanes: backend.lanes(),
            backend: RwLock::new(Ok(backend)),
            generation: AtomicU64::new(0),
            history: Mutex::default(),
        })
    }

    /// The device that this prover uses.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// How many threads should call [`prove`](Self::prove) at once to keep the device busy.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// Proves `witness` under the plain key at index `key`. A proof is returned only if it verifies.
    pub fn prove(&self, key: usize, witness: &Witness) -> Result<Proof, ProveError> {
        let proving_key = self.keys.get(key).ok_or(ProveError::NoSuchKey(key))?;
        require(proving_key.eta().is_none(), ProveError::OtherRounds(key))?;
        let proof = randomise(self.sums(key, witness)?, proving_key.verifying_key());
        if in_subgroups(&proof)
            && groth16::verify_proof(&self.verifiers[key], &proof, witness.inputs()).is_ok()
        {
            return Ok(proof);
        }
        // Checking the witness is too slow to do first, and now tells whose fault this is.
        proving_key.r1cs().check(witness)?;
        Err(BackendError::WrongResult.into())
    }

    /// Makes a proof's first round under the key at index `key`: `D = Σ early[j]·Lⱼ + κ·δ₁`. The values
    /// are in the order of [`R1cs::early`](crate::R1cs::early).
    ///
    /// `kappa` hides them, so it must be secret, and never serve for other values. Nothing short of
    /// computing `D` again can check it: a wrong one shows only in
    /// [`prove_committed`](Self::prove_committed).
    pub fn commit(&self, key: usize, early: &[F], kappa: F) -> Result<G1Affine, ProveError> {
        let (proving_key, Early { query, .. }) = self.two_round_key(key)?;
        let (expected, found) = (query.bases.len(), early.len());
        require(expected == found, Unsatisfied::EarlyCount { expected, found })?;
        let sum = self.backend.read().as_ref().map_err(Clone::clone)?.early_sum(key, early)?;
        let commitment = proving_key.hide(sum, kappa);
        require(in_subgroup(&commitment), BackendError::WrongResult)?;
        Ok(commitment)
    }

    /// Makes the second round of the proof that began with `commitment`, under the same key and `kappa`.
    /// A proof is returned only if it verifies together with `commitment`.
    pub fn prove_committed(
        &self,
        key: usize,
        witness: &Witness,
        kappa: F,
        commitment: G1Affine,
    ) -> Result<Proof, ProveError> {
        let (proving_key, early) = self.two_round_key(key)?;
        let (r1cs, verifying_key) = (proving_key.r1cs(), proving_key.verifying_key());
        let sums = two_rounds::offset(self.sums(key, witness)?, early, kappa);
        let proof = randomise(sums, verifying_key);
        if in_subgroups(&proof)
            && in_subgroup(&commitment)
            && two_rounds::holds(verifying_key, early, &proof, &commitment, witness.inputs())
        {
            return Ok(proof);
        }
        r1cs.check(witness)?;
        let recomputed = proving_key.commitment(&r1cs.early_values(witness)?, kappa);
        require(recomputed == Some(commitment), ProveError::WrongCommitment)?;
        Err(BackendError::WrongResult.into())
    }

    fn two_round_key(&self, key: usize) -> Result<(&ProvingKey, &Early), ProveError> {
        let proving_key = self.keys.get(key).ok_or(ProveError::NoSuchKey(key))?;
        Ok((proving_key, proving_key.early.as_ref().ok_or(ProveError::OtherRounds(key))?))
    }

    /// Asks the back end for the sums under the key at index `key`, which must be in range.
    fn sums(&self, key: usize, witness: &Witness) -> Result<Sums, ProveError> {
        self.keys[key].r1cs().check_shape(witness)?;
        Ok(self.backend.read().as_ref().map_err(Clone::clone)?.sums(key, witness)?)
    }

    /// Closes the back end, opens it afresh and repeats the known-answer test.
    ///
    /// It waits for proofs that are on the device, and new ones wait for it. Lanes that call it
    /// together share one rebuild. After a failure, `prove` fails until a later call succeeds.
    pub fn recover(&self) -> Result<(), BackendError> {
        let generation = self.generation.load(Ordering::SeqCst);
        let mut backend = self.backend.write();
        if backend.is_ok() && self.generation.load(Ordering::SeqCst) != generation {
            return Ok(());
        }
        // The old back end goes first: a card may not have room for two.
        if let Ok(old) = std::mem::replace(&mut *backend, Err(BackendError::Fault("closed".into())))
        {
            let mut history = self.history.lock();
            history.observe(old.usage());
            history.before_rebuild = history.latest.clone();
        }
        *backend = known_answer::open_tested(&self.device, &self.keys);
        self.generation.fetch_add(1, Ordering::SeqCst);
        backend.as_ref().map(drop).map_err(Clone::clone)
    }

    /// What the device has used so far. During a rebuild, it returns the last figures and does not wait.
    pub fn usage(&self) -> Usage {
        let backend = self.backend.try_read();
        let mut history = self.history.lock();
        if let Some(Ok(backend)) = backend.as_deref() {
            history.observe(backend.usage());
        }
        history.latest.clone()
    }
}

impl History {
    fn observe(&mut self, since_rebuild: Usage) {
        self.latest = since_rebuild;
        self.latest.busy += self.before_rebuild.busy;
        self.latest.stages += self.before_rebuild.stages;
        self.latest.memory_bytes = self.latest.memory_bytes.max(self.before_rebuild.memory_bytes);
    }
}

/// Turns the sums into a zero-knowledge proof.
///
/// With `r = s = 0` the proof is `A = α + a`, `B = β + b`, `C = hl`. For fresh `r₁ ≠ 0` and `r₂`,
///
/// ```text
/// A' = A / r₁      B' = r₁·(B + r₂·δ)      C' = C + r₂·A
/// ```
///
/// adds `r₂·e(A, δ)` to both sides of the verifier's equation. `A'` and `B'` are uniform and
/// independent, and they determine `C'`, exactly as in a proof made with random `r` and `s`.
fn randomise(sums: Sums, key: &VerifyingKey) -> Proof {
    let (a, b) = (sums.a + key.alpha_g1, sums.b + key.beta_g2);
    let (r1, r2) = (Secret::random(), Secret::random());
    Proof {
        a: (a * r1.inverse().expose()).into(),
        b: ((b + key.delta_g2 * r2.expose()) * r1.expose()).into(),
        c: (sums.hl + a * r2.expose()).into(),
    }
}

/// The pairing ignores a component of small order in G1, but whoever decodes the proof will not.
fn in_subgroups(Proof { a, b, c }: &Proof) -> bool {
    in_subgroup(a) && in_subgroup(c) && (b.is_on_curve() & b.is_torsion_free()).into()
}

fn in_subgroup(point: &G1Affine) -> bool {
    (point.is_on_curve() & point.is_torsion_free()).into()
}
