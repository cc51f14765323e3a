//! A token service that has no circuits: its epochs say what they are told to, under forged proofs.
//! The contract does the same work for them as for real ones, at any size.

use sumac_apps::token::{Crossing, Token};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    changes::{Change, Changes},
    commitment::{BEFORE_FIRST_KEY, ZERO},
    encoding::{Bytes, Element, elements},
    keys::{KeySet, Role},
    operator::Operator,
    service::{Charter, Mode},
    trace::{Batch, BatchStatement, Chunk, ChunkStatement, Combination, Epoch, Genesis},
};
use sumac_testkit::{
    forgery::{ForgingKey, random},
    test_key,
};

use crate::Anchor;

/// The size that every circuit is said to have.
const SIZE: u8 = 22;

/// The public inputs of the token's Ψ_req, and of a published Ψ_audit.
const INPUTS: usize = 7;

/// A service, and how far its history has come. A copy goes on to another history.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Simulator {
    pub genesis: Genesis,
    pub epochs: u64,
    pub requests: u64,
    pub state: F,
    keys: std::sync::Arc<[ForgingKey; 3]>,
    width: usize,
}

impl Simulator {
    /// One whose Ψ_req, Ψ_audit and Ψ_combine have these capacities.
    pub fn new(anchor: &Anchor, capacities: [usize; 3]) -> Self {
        let keys = [INPUTS, INPUTS, capacities[2] + 1].map(ForgingKey::new);
        let roles = [Role::Request, Role::Audit, Role::Combine];
        let circuits = (0..3).map(|i| keys[i].published(roles[i], SIZE, capacities[i])).collect();
        let (app, version, mode) = (Token::NAME.to_owned(), Token::VERSION, Mode::Published);
        let operator = Operator::from_seed(&Bytes::random().0);
        let charter = Charter {
            app: app.clone(),
            version,
            mode,
            admin: test_key("admin").public(),
            parameters: anchor.parameters(),
            operator: operator.public(),
            random: Bytes::random(),
        };
        let genesis =
            Genesis::sign(charter, KeySet { app, version, mode, circuits }, None, &operator);
        Self {
            genesis,
            epochs: 0,
            requests: 0,
            state: *ZERO,
            keys: keys.into(),
            width: capacities[2],
        }
    }

    /// The next epoch. Each batch is a count and a list, and each chunk its changed records.
    pub fn epoch(&mut self, batches: &[(u32, Vec<Crossing>)], chunks: &[Vec<Change>]) -> Epoch {
        let changes =
            chunks.iter().map(|records| Changes::pack(Token::SHAPE.value_fields, records));
        self.epoch_of(batches, changes.collect())
    }

    /// The same with each chunk's changes as they are packed.
    pub fn epoch_of(&mut self, batches: &[(u32, Vec<Crossing>)], changes: Vec<Changes>) -> Epoch {
        let (first, mut previous) = (self.requests + 1, *BEFORE_FIRST_KEY);
        let batches: Vec<_> =
            batches.iter().map(|(count, list)| self.batch(*count, list)).collect();
        let chunk = |changes: &Changes| {
            let [last_key, all, live] = [(); 3].map(|()| Element(random()));
            let statement = ChunkStatement { last_key, all, live };
            let inputs = statement.inputs(std::mem::replace(&mut previous, last_key.0));
            let own = changes.inputs(Token::SHAPE.value_fields, &inputs, first).unwrap_or_default();
            Chunk { statement, proof: self.keys[1].prove(&[&inputs[..], &own].concat()) }
        };
        let chunks: Vec<_> = changes.iter().map(chunk).collect();

        let deltas = batches.iter().map(|batch| batch.statement.delta.0);
        let finals = chunks.iter().map(|chunk| chunk.statement.all.0);
        let balance =
            self.tree([self.state].into_iter().chain(deltas).chain(finals).collect(), *ZERO);
        (self.epochs, self.state) = (self.epochs + 1, random());
        let state =
            self.tree(chunks.iter().map(|chunk| chunk.statement.live.0).collect(), self.state);
        let (number, checkpoint) = (self.epochs, String::new());
        Epoch { number, sealed_at: number, batches, chunks, changes, balance, state, checkpoint }
    }

    fn batch(&mut self, count: u32, list: &[Crossing]) -> Batch {
        let data = elements(&list.iter().flat_map(Crossing::words).collect::<Vec<_>>());
        let (first, receipts, delta) = (self.requests + 1, Element(random()), Element(random()));
        let statement = BatchStatement { size: SIZE, first, count, receipts, delta, data };
        self.requests += u64::from(count);
        let own = Token::inputs(&statement).expect("a list that fits its batch");
        let proof = self.keys[0].prove(&statement.inputs(self.genesis.service.0, &own));
        Batch { statement, proof, leaves: None }
    }

    /// The nodes of a tree over `level` that is said to have this root.
    pub fn tree(&self, mut level: Vec<F>, root: F) -> Vec<Combination> {
        let mut nodes = Vec::new();
        loop {
            let (start, is_root) = (nodes.len(), level.len() <= self.width);
            for terms in level.chunks(self.width) {
                let (mut inputs, sum) = (terms.to_vec(), if is_root { root } else { random() });
                inputs.resize(self.width, *ZERO);
                inputs.push(sum);
                nodes.push(Combination { sum: Element(sum), proof: self.keys[2].prove(&inputs) });
            }
            if is_root {
                return nodes;
            }
            level = nodes[start..].iter().map(|node| node.sum.0).collect();
        }
    }
}
