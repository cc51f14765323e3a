//! The epochs of a published service, with true changes and simulated proofs, at real circuit sizes.

use anyhow::{Result, anyhow};
use rayon::prelude::*;
use sumac_framework::app::AnyApp;
use sumac_keys::Sizes;
use sumac_protocol::{
    F,
    changes::{Change, Changes},
    commitment::{BEFORE_FIRST_KEY, ZERO},
    encoding::{Bytes, Element},
    keys::{CircuitKey, KeySet},
    log::Frontier,
    operator::Operator,
    service::Charter,
    trace::{self, Batch, BatchStatement, Chunk, ChunkStatement, Combination, Epoch, Genesis},
};
use sumac_testkit::test_key;

use super::{AUDIT_INPUTS, Key, REQUEST_INPUTS, random};

/// An operator whose batches are all of its largest size.
pub struct Publisher {
    app: &'static dyn AnyApp,
    genesis: Genesis,
    operator: Operator,
    /// Those of Ψ_req, Ψ_audit and Ψ_combine.
    keys: Vec<Key>,
    log: Frontier,
    requests: u64,
    state: F,
}

impl Publisher {
    pub fn new(app: &'static dyn AnyApp, sizes: &Sizes) -> Result<Self> {
        let largest = sizes.request.iter().max().copied().into_iter().collect();
        let blanks = Sizes { request: largest, ..*sizes }.circuits(app)?;
        let inputs =
            [REQUEST_INPUTS + app.shape().batch_inputs, AUDIT_INPUTS + 3, blanks[2].1.capacity + 1];
        let keys = Vec::from(inputs.map(Key::new));
        let circuits = blanks
            .iter()
            .zip(&keys)
            .map(|(&(size, blank), key)| key.published(blank.role, size, blank.capacity));
        let (name, version, mode) = (app.name().to_owned(), app.version(), sizes.mode);
        let set = KeySet { app: name.clone(), version, mode, circuits: circuits.collect() };

        let operator = Operator::from_seed(&[1; 32]);
        let charter = Charter {
            app: name,
            version,
            mode,
            admin: test_key("admin").public(),
            parameters: Vec::new(),
            operator: operator.public(),
            random: Bytes::random(),
        };
        let (genesis, mut log) =
            (Genesis::sign(charter, set, None, &operator), Frontier::default());
        log.push(genesis.leaf());
        Ok(Self { app, genesis, operator, keys, log, requests: 0, state: *ZERO })
    }

    pub fn genesis(&self) -> &Genesis {
        &self.genesis
    }

    /// The next epoch: `requests` requests, which change all of the state and leave `records`.
    pub fn epoch(&mut self, requests: u64, records: &[Change]) -> Result<Epoch> {
        let (first, end) = (self.requests + 1, self.requests + 1 + requests);
        let starts: Vec<_> = (first..end).step_by(self.capacity(0)).collect();
        let batches = starts.into_par_iter().map(|first| self.batch(first, end - first));
        let batches = batches.collect::<Result<Vec<_>>>()?;

        let (mut chunks, mut changes, mut previous) = (Vec::new(), Vec::new(), *BEFORE_FIRST_KEY);
        for records in records.chunks(self.capacity(1)) {
            let [last_key, all, live] = [(); 3].map(|()| Element(random()));
            let (statement, fields) =
                (ChunkStatement { last_key, all, live }, self.app.shape().value_fields);
            let mut inputs = statement.inputs(std::mem::replace(&mut previous, last_key.0));
            let list = Changes::pack(fields, records);
            inputs.extend(list.inputs(fields, &inputs, first)?);
            chunks.push(Chunk { statement, proof: self.keys[1].prove(&inputs) });
            changes.push(list);
        }

        let deltas = batches.iter().map(|batch| batch.statement.delta.0);
        let finals = chunks.iter().map(|chunk| chunk.statement.all.0);
        let balance =
            self.tree([self.state].into_iter().chain(deltas).chain(finals).collect(), *ZERO);
        (self.requests, self.state) = (end - 1, random());
        let state =
            self.tree(chunks.iter().map(|chunk| chunk.statement.live.0).collect(), self.state);

        let (number, sealed_at, checkpoint) = (self.log.size(), 0, String::new());
        let epoch =
            Epoch { number, sealed_at, batches, chunks, changes, balance, state, checkpoint };
        let checkpoint = trace::append(&mut self.log, epoch.statement().leaf());
        Ok(Epoch { checkpoint: checkpoint.sign(self.genesis.service.0, &self.operator), ..epoch })
    }

    fn batch(&self, first: u64, left: u64) -> Result<Batch> {
        let CircuitKey { size, capacity, .. } = self.genesis.keys.circuits[0];
        let statement = BatchStatement {
            size,
            first,
            count: left.min(capacity.into()) as u32,
            receipts: Element(random()),
            delta: Element(random()),
            data: Vec::new(),
        };
        let own = self.app.inputs(&statement).map_err(|reason| anyhow!(reason))?;
        let proof = self.keys[0].prove(&statement.inputs(self.genesis.service.0, &own));
        Ok(Batch { statement, proof, leaves: None })
    }

    fn tree(&self, mut level: Vec<F>, root: F) -> Vec<Combination> {
        let (width, mut nodes) = (self.capacity(2), Vec::new());
        loop {
            let (start, is_root) = (nodes.len(), level.len() <= width);
            for terms in level.chunks(width) {
                let (mut inputs, sum) = (terms.to_vec(), if is_root { root } else { random() });
                inputs.resize(width, *ZERO);
                inputs.push(sum);
                nodes.push(Combination { sum: Element(sum), proof: self.keys[2].prove(&inputs) });
            }
            if is_root {
                return nodes;
            }
            level = nodes[start..].iter().map(|node| node.sum.0).collect();
        }
    }

    fn capacity(&self, circuit: usize) -> usize {
        self.genesis.keys.circuits[circuit].capacity as usize
    }
}
