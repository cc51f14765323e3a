//! The verifier of protocol 2, against an operator who has the setup's secrets.
//!
//! Such an operator can prove any statement, so every proof here holds for the inputs that it was made
//! for, and only the rule under test stands between a cheat and a valid trace. The appliance's tests
//! have the operator whose proofs are real.

mod epochs;
mod evidence;
mod keys;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use ff::Field;
use group::Group;
use sumac_protocol::{
    F,
    encoding::{Bytes, Element},
    keys::{CircuitKey, KeySet, Role},
    log::Frontier,
    memory::epoch_sum::{
        audit::AuditStatement,
        terms::{Challenges, bind},
        tree::FIRST_STATE,
    },
    operator::Operator,
    proof::{Attestation, Commitment, Proof, Share, VerifyingKey},
    receipt::Receipt,
    receipt_tree::ReceiptTree,
    service::{Charter, Mode, NothingPublished},
    signature::SecretKey,
    trace::{self, AuditProof, Batch, BatchStatement, Epoch, Genesis, TreeAudit},
    verifier::{Check, Fault, Progress, Rejection, Trust, Verifier},
};

use crate::elements;

/// The secrets `α`, `β` and `γ` of every key. A forger chooses `δ` and `η`.
const COMMON_SECRETS: [u64; 3] = [2, 3, 5];

/// The slots of every circuit.
const CAPACITY: usize = 2;

/// An operator, with a service on keys whose secrets it knows.
struct Forger {
    delta: F,
    /// A forger without this secret has keys of protocol 1.
    eta: Option<F>,
    genesis: Genesis,
}

fn operator() -> Operator {
    Operator::from_seed(&[2; 32])
}

fn g1(logarithm: F) -> G1Projective {
    G1Projective::generator() * logarithm
}

fn g2(logarithm: F) -> Bytes<96> {
    Bytes(G2Affine::from(G2Projective::generator() * logarithm).to_compressed())
}

/// The logarithms of the points that weigh the constant 1 and the inputs of one circuit.
fn input_weights(role: Role, size: u8) -> Vec<F> {
    let inputs = match role {
        Role::Request => 7,
        Role::Node => 6,
        _ => 3,
    };
    elements(100 * role as u64 + u64::from(size)).take(inputs + 1).collect()
}

fn key_set(delta: F, eta: Option<F>) -> KeySet {
    let [alpha, beta, gamma] = COMMON_SECRETS.map(F::from);
    let compressed = |logarithm| Bytes(G1Affine::from(g1(logarithm)).to_compressed());
    let circuit = |&(role, size): &(Role, u8)| {
        let ic = input_weights(role, size).into_iter().map(compressed).collect();
        let (alpha, [beta, gamma, delta]) = (compressed(alpha), [beta, gamma, delta].map(g2));
        let key = VerifyingKey { alpha, beta, gamma, delta, eta: eta.map(g2), ic };
        CircuitKey { role, size, capacity: CAPACITY as u32, key }
    };
    let circuits = match eta {
        Some(_) => &[(Role::Request, 14), (Role::Node, 14), (Role::Node, 18), (Role::Leaf, 14)][..],
        None => &[(Role::Request, 14), (Role::Audit, 14), (Role::Combine, 12)],
    };
    let circuits = circuits.iter().map(circuit).collect();
    KeySet { app: "test".to_owned(), version: 1, mode: Mode::Private, circuits }
}

fn genesis(keys: KeySet, random: u8) -> Genesis {
    let charter = Charter {
        app: keys.app.clone(),
        version: keys.version,
        mode: keys.mode,
        admin: SecretKey::from_seed(&[1; 32]).public(),
        parameters: Vec::new(),
        operator: operator().public(),
        random: Bytes([random; 32]),
    };
    Genesis::sign(charter, keys, None, &operator())
}

/// The state that the epoch `number` leaves.
fn state(number: u64) -> F {
    if number == 0 { FIRST_STATE } else { F::from(1000 + number) }
}

fn tree(epoch: &mut Epoch) -> &mut TreeAudit {
    epoch.tree.as_mut().unwrap()
}

fn share(proof: &mut Attestation) -> &mut Share {
    proof.share.as_mut().unwrap()
}

impl Default for Forger {
    fn default() -> Self {
        Self::new(F::from(7), Some(F::from(11)))
    }
}

impl Forger {
    fn new(delta: F, eta: Option<F>) -> Self {
        Self { delta, eta, genesis: genesis(key_set(delta, eta), 0) }
    }

    fn receipt(&self, seq: u64) -> Receipt {
        Receipt::sign(self.genesis.id(), seq, F::from(seq), &[], F::ONE, &operator())
    }

    fn receipt_tree(&self, seq: u64) -> ReceiptTree {
        ReceiptTree::new(&[self.receipt(seq).leaf.0], CAPACITY)
    }

    /// What a statement says to fix `proof`'s commitment and the key of this role and size.
    fn binding(&self, role: Role, size: u8, proof: &Attestation) -> Element {
        let mut pins = self.genesis.keys.pins().into_iter();
        let pin = pins.find(|pin| (pin.role, pin.size) == (role, size)).unwrap();
        bind(pin.fingerprint, proof.share.unwrap().commitment)
    }

    /// The epoch `number`, with no proofs yet: two batches of one request, two node proofs of different
    /// sizes, and two leaf proofs. Its sums cancel, and its commitments come from `attempt`.
    fn draft(&self, number: u64, attempt: u64) -> Epoch {
        let random: Vec<F> = elements(100 * number + attempt).take(12).collect();
        let proof = |index: usize| {
            let commitment = Commitment::new(&g1(random[6 + index]).into());
            let sum = Element(random[index] - random[(index + 1) % 6]);
            let (groth16, share) = (Proof(Bytes([0; 192])), Some(Share { commitment, sum }));
            Attestation { groth16, share, backend: "forger".to_owned() }
        };
        let batch = |index: usize| {
            let (first, proof) = (2 * number - 1 + index as u64, proof(index));
            let receipts = Element(self.receipt_tree(first).root());
            let (delta, data) = (self.binding(Role::Request, 14, &proof), Vec::new());
            let statement = BatchStatement { size: 14, first, count: 1, receipts, delta, data };
            Batch { statement, proof, leaves: None }
        };
        let audit = |role, size, index| {
            let binding = self.binding(role, size, &proof(index));
            AuditProof { statement: AuditStatement { size, binding }, proof: proof(index) }
        };
        let tree = Some(TreeAudit {
            nodes: vec![audit(Role::Node, 18, 2), audit(Role::Node, 14, 3)],
            leaves: vec![audit(Role::Leaf, 14, 4), audit(Role::Leaf, 14, 5)],
            before: Element(state(number - 1)),
            after: Element(state(number)),
        });
        Epoch { number, batches: vec![batch(0), batch(1)], tree, ..Epoch::default() }
    }

    /// Picks `A` and `B`, and solves the verification equation for `C`.
    fn forge(&self, role: Role, size: u8, inputs: &[F], proof: &mut Attestation) {
        let ([alpha, beta, gamma], a, b) = (COMMON_SECRETS.map(F::from), F::from(13), F::from(17));
        let weights = input_weights(role, size);
        assert_eq!(weights.len(), inputs.len() + 1);
        let public = weights[0] + inputs.iter().zip(&weights[1..]).map(|(x, w)| x * w).sum::<F>();
        let early = share(proof).commitment.point().unwrap() * self.eta.unwrap();
        let c = (g1(a * b - alpha * beta - gamma * public) - early) * self.delta.invert().unwrap();
        let b = G2Projective::generator() * b;
        proof.groth16 = Proof::new(&g1(a).into(), &b.into(), &c.into());
    }

    /// Forges every proof under `challenges`, with the inputs that `node_inputs` gives each node proof.
    fn prove_as(
        &self,
        mut epoch: Epoch,
        challenges: Challenges,
        node_inputs: impl Fn(usize) -> [F; 3],
    ) -> Epoch {
        let forge = |role, size, hashed: &[F], proof: &mut Attestation| {
            self.forge(role, size, &challenges.inputs(hashed, share(proof).sum.0), proof);
        };
        for Batch { statement, proof, .. } in &mut epoch.batches {
            forge(Role::Request, 14, &statement.hashed_inputs(self.genesis.id(), &[]), proof);
        }
        for TreeAudit { nodes, leaves, .. } in epoch.tree.iter_mut() {
            for (index, AuditProof { statement, proof }) in nodes.iter_mut().enumerate() {
                forge(Role::Node, statement.size, &node_inputs(index), proof);
            }
            for AuditProof { statement, proof } in leaves {
                forge(Role::Leaf, statement.size, &[], proof);
            }
        }
        epoch
    }

    fn challenges(&self, epoch: &Epoch) -> Challenges {
        Challenges::draw(self.genesis.id(), epoch.statement().leaf())
    }

    /// Forges every proof under `challenges`, for the inputs that an honest prover would have.
    fn prove_under(&self, epoch: Epoch, challenges: Challenges) -> Epoch {
        let states = epoch.tree.as_ref().map(|tree| [tree.before.0, tree.after.0]);
        let [before, after] = states.unwrap_or_default();
        self.prove_as(epoch, challenges, |index| [before, after, F::from(u64::from(index == 0))])
    }

    fn prove(&self, epoch: Epoch) -> Epoch {
        let challenges = self.challenges(&epoch);
        self.prove_under(epoch, challenges)
    }

    /// The first epoch, proved after `cheat` has changed its draft.
    fn prove_after(&self, cheat: impl FnOnce(&mut Epoch)) -> Epoch {
        let mut draft = self.draft(1, 0);
        cheat(&mut draft);
        self.prove(draft)
    }

    fn verifier(&self) -> Verifier<'static> {
        Verifier::new(&self.genesis, &Trust::operator_keys_unchecked(), &NothingPublished).unwrap()
    }

    /// The checkpoint over `log` and then `epoch`.
    fn checkpoint(&self, mut log: Frontier, epoch: &Epoch) -> String {
        trace::append(&mut log, epoch.statement().leaf()).sign(self.genesis.id(), &operator())
    }

    /// Signs the epochs as they are, and verifies them.
    fn verify(&self, epochs: &[Epoch]) -> Result<Progress, (Check, Fault)> {
        let mut verifier = self.verifier();
        for epoch in epochs {
            let checkpoint = self.checkpoint(verifier.progress().log.clone(), epoch);
            let verified = verifier.verify_epoch(&Epoch { checkpoint, ..epoch.clone() });
            verified.map_err(|Rejection { check, fault, .. }| (check, fault))?;
        }
        Ok(verifier.progress().clone())
    }

    #[track_caller]
    fn rejection(&self, epoch: Epoch) -> (Check, Fault) {
        self.verify(&[epoch]).unwrap_err()
    }
}

/// Moves `D` by `A` and `B` by `η`, which anyone can do, and which keeps the proof's equation true.
fn shift(proof: &mut Attestation, key: &VerifyingKey) {
    let (a, b, c) = proof.groth16.points().unwrap();
    let eta = G2Affine::from_compressed(&key.eta.unwrap().0).unwrap();
    proof.groth16 = Proof::new(&a, &(G2Projective::from(b) + eta).into(), &c);
    let commitment = &mut share(proof).commitment;
    *commitment = Commitment::new(&(G1Projective::from(a) + commitment.point().unwrap()).into());
}
