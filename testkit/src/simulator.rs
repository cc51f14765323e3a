//! A service that has no circuits: its epochs say what they are told to, under forged proofs.
//!
//! A verifier, a replica or a contract does the same work for them as for real epochs, at any size.

use std::{mem, sync::Arc};

use rayon::prelude::*;
use sumac_protocol::{
    F,
    commitment::{BEFORE_FIRST_KEY, ZERO},
    encoding::{Bytes, Element, elements},
    keys::Role,
    log::Frontier,
    memory::{
        epoch_sum::{
            audit::{AuditProof, AuditStatement, TreeAudit, node_inputs},
            terms::{Challenges, bind},
        },
        set_hash::changes::{Change, Changes},
    },
    operator::Operator,
    receipt_tree::ReceiptTree,
    service::{Charter, Mode},
    trace::{self, Batch, BatchStatement, Chunk, ChunkStatement, Combination, End, Epoch, Genesis},
};

use crate::{
    forgery::{Forger, LOG_SIZE, random},
    test_key,
};

/// A simulated service, and how far its history has come. A copy goes on to another history.
#[derive(Clone)]
pub struct Simulator {
    /// The first entry of the service's trace.
    pub genesis: Genesis,
    /// The number of epochs so far.
    pub epochs: u64,
    /// The commitment that the last epoch gave for the service's records.
    pub state: F,
    /// Whether each batch lists its receipts' leaves. At first none does.
    pub lists_leaves: bool,
    forger: Forger,
    operator: Arc<Operator>,
    log: Frontier,
    requests: u64,
}

impl Simulator {
    /// Founds a service under the keys of `forger`. Its charter holds `parameters`.
    pub fn new(forger: Forger, parameters: Vec<Element>) -> Self {
        let (keys, operator) = (forger.keys.clone(), Operator::from_seed(&Bytes::random().0));
        let charter = Charter {
            app: keys.app.clone(),
            version: keys.version,
            mode: keys.mode,
            admin: test_key("admin").public(),
            parameters,
            operator: operator.public(),
            random: Bytes::random(),
        };
        let genesis = Genesis::sign(charter, keys, None, &operator);
        let (operator, mut log, state) = (Arc::new(operator), Frontier::default(), genesis.state());
        log.push(genesis.leaf());
        let (epochs, requests, lists_leaves) = (0, 0, false);
        Self { genesis, epochs, state, lists_leaves, forger, operator, log, requests }
    }

    /// Closes an epoch of `requests` requests that publish no data, and whose changes are `records`.
    /// Every batch and every chunk is full, except the last.
    pub fn full_epoch(&mut self, requests: u64, records: &[Change]) -> Epoch {
        let (slots, fields) = (self.capacity(Role::Request), self.forger.app.shape().value_fields);
        let batch = |before: u64| ((requests - before).min(slots as u64) as u32, Vec::new());
        let batches: Vec<_> = (0..requests).step_by(slots).map(batch).collect();
        let chunks = records.chunks(self.capacity(Role::Audit));
        self.epoch(&batches, chunks.map(|records| Changes::pack(fields, records)).collect())
    }

    /// Closes an epoch. Each of `batches` is a count of requests and the data that they publish. The
    /// epoch has a chunk for each of `changes`, and shows those only if the service is published.
    ///
    /// # Panics
    ///
    /// If the app rejects a batch's data. Changes may be malformed, so that a test can send such ones.
    pub fn epoch(&mut self, batches: &[(u32, Vec<F>)], mut changes: Vec<Changes>) -> Epoch {
        let (first, mut numbered) = (self.requests + 1, Vec::new());
        for (count, data) in batches {
            numbered.push((self.requests + 1, *count, data));
            self.requests += u64::from(*count);
        }
        let batches = numbered.into_par_iter();
        let batches: Vec<_> =
            batches.map(|(at, count, data)| self.batch(at, count, data)).collect();
        let chunks = self.chunks(first, &changes);
        if self.genesis.keys.mode == Mode::Private {
            changes.clear();
        }

        let deltas = batches.iter().map(|batch| batch.statement.delta.0);
        let finals = chunks.iter().map(|chunk| chunk.statement.all.0);
        let live = chunks.iter().map(|chunk| chunk.statement.live.0).collect();
        let terms = [self.state].into_iter().chain(deltas).chain(finals).collect();
        (self.epochs, self.state) = (self.epochs + 1, random());
        let (balance, state) = (self.tree(terms, *ZERO), self.tree(live, self.state));

        let (number, sealed_at, checkpoint) = (self.epochs, self.epochs, String::new());
        let epoch = Epoch {
            number,
            sealed_at,
            batches,
            chunks,
            changes,
            balance,
            state,
            tree: None,
            checkpoint,
        };
        self.sign(epoch)
    }

    /// Closes an epoch of protocol 2, whose batches have these `counts` of requests. Its audit has this
    /// many proofs of `nodes` and of `leaves`. Every proof's sum is 0.
    ///
    /// # Panics
    ///
    /// If the keys are not protocol 2's, or if the app rejects a batch that publishes no data.
    pub fn summed_epoch(&mut self, counts: &[u32], nodes: usize, leaves: usize) -> Epoch {
        let mut epoch = self.committed_epoch(counts, nodes, leaves);
        let (id, forger) = (self.genesis.id(), &self.forger);
        let challenges = Challenges::draw(id, epoch.statement().leaf());
        let prove = |role, hashed: &[F]| forger.prove(role, &challenges.inputs(hashed, F::from(0)));
        epoch.batches.par_iter_mut().for_each(|Batch { statement, proof, .. }| {
            let own = forger.app.inputs(statement.publication()).expect("a batch with no data");
            *proof = prove(Role::Request, &statement.hashed_inputs(id, &own));
        });
        if let Some(TreeAudit { nodes, leaves, before, after }) = &mut epoch.tree {
            nodes.par_iter_mut().enumerate().for_each(|(index, part)| {
                part.proof = prove(Role::Node, &node_inputs(before.0, after.0, index == 0));
            });
            leaves.par_iter_mut().for_each(|part| part.proof = prove(Role::Leaf, &[]));
        }
        self.sign(epoch)
    }

    /// The statements of [`Self::summed_epoch`], with proofs that only hold their places.
    fn committed_epoch(&mut self, counts: &[u32], nodes: usize, leaves: usize) -> Epoch {
        let commitment = self.forger.commitment().expect("keys of protocol 2");
        let (pins, proof) = (self.forger.keys.pins(), self.forger.prove(Role::Leaf, &[]));
        let [delta, node, leaf] = [0, 1, 2].map(|index| bind(pins[index].fingerprint, commitment));
        let mut batches = Vec::new();
        for &count in counts {
            let (statement, leaves) = self.statement(self.requests + 1, count, &[]);
            let statement = BatchStatement { delta, ..statement };
            batches.push(Batch { statement, proof: proof.clone(), leaves });
            self.requests += u64::from(count);
        }
        let parts = |binding, count| {
            let statement = AuditStatement { size: LOG_SIZE, binding };
            vec![AuditProof { statement, proof: proof.clone() }; count]
        };
        let before = Element(mem::replace(&mut self.state, random()));
        let (nodes, leaves, after) = (parts(node, nodes), parts(leaf, leaves), Element(self.state));
        let tree = Some(TreeAudit { nodes, leaves, before, after });
        self.epochs += 1;
        let (number, sealed_at) = (self.epochs, self.epochs);
        let (chunks, changes, balance, state, checkpoint) = Default::default();
        Epoch { number, sealed_at, batches, chunks, changes, balance, state, tree, checkpoint }
    }

    /// Adds `epoch` to the log, and gives it its checkpoint.
    fn sign(&mut self, epoch: Epoch) -> Epoch {
        let checkpoint = trace::append(&mut self.log, epoch.statement().leaf());
        Epoch { checkpoint: checkpoint.sign(self.genesis.id(), &self.operator), ..epoch }
    }

    /// Signs the entry that ends the trace after the epochs so far.
    pub fn end(&self) -> End {
        End::sign(self.genesis.id(), &self.log, self.epochs, &self.operator)
    }

    /// Forges the nodes of a tree of sums that has the leaves `level`, and is said to have `root`.
    pub fn tree(&self, mut level: Vec<F>, root: F) -> Vec<Combination> {
        let (width, mut nodes) = (self.capacity(Role::Combine), Vec::new());
        loop {
            let (start, is_root) = (nodes.len(), level.len() <= width);
            for terms in level.chunks(width) {
                let (mut inputs, sum) = (terms.to_vec(), if is_root { root } else { random() });
                inputs.resize(width, *ZERO);
                inputs.push(sum);
                let proof = self.forger.prove(Role::Combine, &inputs);
                nodes.push(Combination { sum: Element(sum), proof });
            }
            if is_root {
                return nodes;
            }
            level = nodes[start..].iter().map(|node| node.sum.0).collect();
        }
    }

    /// A batch's statement, and its receipts' leaves if those are listed.
    fn statement(
        &self,
        first: u64,
        count: u32,
        data: &[F],
    ) -> (BatchStatement, Option<Vec<Element>>) {
        let leaves = self.lists_leaves.then(|| (0..count).map(|_| random()).collect::<Vec<_>>());
        let root = |leaves: &[F]| ReceiptTree::new(leaves, self.capacity(Role::Request)).root();
        let receipts = Element(leaves.as_deref().map_or_else(random, root));
        let (delta, data) = (Element(random()), elements(data));
        let statement = BatchStatement { size: LOG_SIZE, first, count, receipts, delta, data };
        (statement, leaves.as_deref().map(elements))
    }

    fn batch(&self, first: u64, count: u32, data: &[F]) -> Batch {
        let (statement, leaves) = self.statement(first, count, data);
        let own =
            self.forger.app.inputs(statement.publication()).expect("data that fits its batch");
        let inputs = statement.inputs(self.genesis.id(), &own);
        let proof = self.forger.prove(Role::Request, &inputs);
        Batch { statement, proof, leaves }
    }

    /// Forges the audit of an epoch whose first request is `first`.
    fn chunks(&self, first: u64, changes: &[Changes]) -> Vec<Chunk> {
        let (fields, mut previous) = (self.forger.app.shape().value_fields, *BEFORE_FIRST_KEY);
        let chunk = |changes: &Changes| {
            let [last_key, all, live] = [(); 3].map(|()| Element(random()));
            let statement = ChunkStatement { last_key, all, live };
            let mut inputs = statement.inputs(mem::replace(&mut previous, last_key.0));
            if self.genesis.keys.mode == Mode::Published {
                inputs.extend(changes.inputs(fields, &inputs, first).unwrap_or_default());
            }
            Chunk { statement, proof: self.forger.prove(Role::Audit, &inputs) }
        };
        changes.iter().map(chunk).collect()
    }

    fn capacity(&self, role: Role) -> usize {
        self.forger.keys.circuits[self.forger.index_of(role)].capacity as usize
    }
}
