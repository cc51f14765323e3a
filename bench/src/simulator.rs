//! Traces of any length, without a prover: see [`sumac_testkit::forgery`].

pub mod published;

use std::io::Write;

use anyhow::Result;
use rayon::prelude::*;
use sumac_protocol::{
    F,
    commitment::{BEFORE_FIRST_KEY, ZERO},
    encoding::{Element, elements},
    keys::{KeySet, Role},
    log::Frontier,
    operator::Operator,
    receipt_tree::ReceiptTree,
    service::Mode,
    trace::{
        self, Attestation, Batch, BatchStatement, Chunk, ChunkStatement, Combination, End, Entry,
        Epoch, Genesis,
    },
};
use sumac_prover_daemon::folder::Folder;
use sumac_testkit::{
    forgery::{ForgingKey as Key, random},
    test_key,
};

use crate::{Workload, service::scratch};

/// The size that every circuit is said to have. A verifier's work does not depend on it.
pub const LOG_SIZE: u8 = 22;

/// The public inputs of Ψ_req and of Ψ_audit.
const REQUEST_INPUTS: usize = 5;
const AUDIT_INPUTS: usize = 4;

/// What each epoch of a trace holds. It has one proof for each of its two trees as well.
#[derive(Clone, Copy)]
pub struct Shape {
    pub batches: usize,
    pub chunks: usize,
    /// The requests in a batch.
    pub slots: usize,
    /// Whether a batch lists its receipts' leaves.
    pub leaves: bool,
}

impl Shape {
    /// The inputs of a combination: enough for a tree of one node.
    fn width(&self) -> usize {
        1 + self.batches + self.chunks
    }
}

/// Writes a complete trace of `epochs` epochs, holding one at a time.
pub fn write_trace(shape: Shape, epochs: u64, mut output: impl Write) -> Result<()> {
    let simulator = Simulator::new(shape)?;
    let Simulator { genesis, operator, .. } = &simulator;
    let mut write = |entry| -> Result<()> {
        serde_json::to_writer(&mut output, &entry)?;
        Ok(writeln!(output)?)
    };
    let (mut log, mut state) = (Frontier::default(), genesis.state());
    log.push(genesis.leaf());
    write(Entry::Genesis(Box::new(genesis.clone())))?;
    for number in 1..=epochs {
        let mut epoch = simulator.epoch(number, state);
        state = epoch.state[0].sum.0;
        let checkpoint = trace::append(&mut log, epoch.statement().leaf());
        epoch.checkpoint = checkpoint.sign(genesis.service.0, operator);
        write(Entry::Epoch(epoch))?;
    }
    write(Entry::End(End::sign(genesis.service.0, &log, epochs, operator)))?;
    Ok(output.flush()?)
}

struct Simulator {
    shape: Shape,
    genesis: Genesis,
    operator: Operator,
    request: Key,
    audit: Key,
    combine: Key,
}

impl Simulator {
    fn new(shape: Shape) -> Result<Self> {
        let Forger { set: keys, keys: [request, audit, combine] } =
            Forger::new([shape.slots, 1, shape.width()]);
        let temporary = scratch()?;
        let folder = Folder::new(temporary.path());
        let genesis = folder.create(keys, test_key("admin").public(), None, Vec::new())?;
        let operator = Operator::from_seed(folder.secret("operator.key")?.expose());
        Ok(Self { shape, genesis, operator, request, audit, combine })
    }

    fn epoch(&self, number: u64, state: F) -> Epoch {
        let Shape { batches, chunks, .. } = self.shape;
        let before = (number as usize - 1) * batches;
        let batches: Vec<_> =
            (before..before + batches).into_par_iter().map(|i| self.batch(i)).collect();

        let mut previous = *BEFORE_FIRST_KEY;
        let chunk = |_| {
            let [last_key, all, live] = [(); 3].map(|()| Element(random()));
            let statement = ChunkStatement { last_key, all, live };
            let inputs = statement.inputs(std::mem::replace(&mut previous, last_key.0));
            Chunk { statement, proof: self.audit.prove(&inputs) }
        };
        let chunks: Vec<_> = (0..chunks).map(chunk).collect();

        let deltas = batches.iter().map(|batch| batch.statement.delta.0);
        let finals = chunks.iter().map(|chunk| chunk.statement.all.0);
        let balance = self.tree([state].into_iter().chain(deltas).chain(finals).collect(), *ZERO);
        let state =
            self.tree(chunks.iter().map(|chunk| chunk.statement.live.0).collect(), random());
        Epoch {
            number,
            sealed_at: number,
            batches,
            chunks,
            changes: Vec::new(),
            balance,
            state,
            checkpoint: String::new(),
        }
    }

    fn batch(&self, index: usize) -> Batch {
        let Shape { slots, leaves, .. } = self.shape;
        let leaves: Option<Vec<_>> = leaves.then(|| (0..slots).map(|_| random()).collect());
        let root = leaves.as_ref().map_or_else(random, |all| ReceiptTree::new(all, slots).root());
        let statement = BatchStatement {
            size: LOG_SIZE,
            first: (index * slots + 1) as u64,
            count: slots as u32,
            receipts: Element(root),
            delta: Element(random()),
            data: Vec::new(),
        };
        let proof = self.request.prove(&statement.inputs(self.genesis.service.0, &[]));
        Batch { statement, proof, leaves: leaves.map(|leaves| elements(&leaves)) }
    }

    fn tree(&self, mut inputs: Vec<F>, sum: F) -> Vec<Combination> {
        inputs.resize(self.shape.width(), *ZERO);
        inputs.push(sum);
        vec![Combination { sum: Element(sum), proof: self.combine.prove(&inputs) }]
    }
}

/// A ledger's verifying keys, and the secrets to prove anything under them.
pub struct Forger {
    pub set: KeySet,
    keys: [Key; 3],
}

impl Forger {
    /// Keys for Ψ_req, Ψ_audit and Ψ_combine of these capacities.
    pub fn new(capacities: [usize; 3]) -> Self {
        let keys = [REQUEST_INPUTS, AUDIT_INPUTS, capacities[2] + 1].map(Key::new);
        let roles = [Role::Request, Role::Audit, Role::Combine];
        let circuits =
            (0..3).map(|i| keys[i].published(roles[i], LOG_SIZE, capacities[i])).collect();
        let app = Workload::Transfer.app();
        let (app, version) = (app.name().to_owned(), app.version());
        Self { set: KeySet { app, version, mode: Mode::Private, circuits }, keys }
    }

    /// A proof under the key at this position in the set.
    pub fn prove(&self, key: usize, inputs: &[F]) -> Attestation {
        self.keys[key].prove(inputs)
    }
}
