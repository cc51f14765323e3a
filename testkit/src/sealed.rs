//! An epoch of a [`Rehearsal`] as protocol 2's circuits, checked without making a proof.

use std::iter;

use ff::Field;
use sumac_circuits::{
    api::Unsatisfied,
    circuit::{BothRounds, FirstRound, witness},
    memory::epoch_sum::{
        layout::{self, Counts, Room},
        leaf::LeafCircuit,
        node::{NodeCircuit, States},
        update::{self, MemoryTree, Update},
    },
    request::{RequestCircuit, SummedBatch},
    sizes::accesses,
    slot::Record,
};
use sumac_framework::app::{App, Erased};
use sumac_protocol::{
    F,
    encoding::Bytes,
    keys::Role,
    memory::epoch_sum::{
        hiding::{Attempt, Hiding, Link, Masks},
        terms::Challenges,
        tree::StateOpening,
    },
    service::{Blinder, EpochNumber, ServiceId},
};

use crate::Rehearsal;

/// What protocol 2 keeps between a rehearsal's epochs. A test may tamper with any part.
#[derive(Clone)]
pub struct Sealer {
    /// The tree after the last sealed epoch.
    pub tree: MemoryTree,
    /// The opening of the state after the last sealed epoch, or `None` in the first state.
    pub opening: Option<StateOpening>,
    /// The open epoch's first sequence number.
    pub first: u64,
    /// The service's circuits. Every batch uses the first of the role [`Role::Request`].
    pub rooms: Vec<Room>,
}

/// The circuits of one epoch, in the order of their ring of masks.
pub struct Sealed {
    /// The epoch's requests.
    pub batches: Vec<SummedBatch<'static>>,
    /// The nodes that changed. The first proof opens the states.
    pub nodes: Vec<NodeCircuit>,
    /// The leaves that changed.
    pub leaves: Vec<LeafCircuit>,
    /// The secrets of each proof: the batches, then the nodes, then the leaves.
    pub hidings: Vec<Hiding>,
}

impl Sealer {
    /// The first state of a service of `A` that has these circuits.
    pub fn new<A: App>(rooms: Vec<Room>) -> Self {
        Self { tree: MemoryTree::new(A::SHAPE.value_fields), opening: None, first: 1, rooms }
    }

    /// Seals the open epoch as an honest operator does, and opens the next.
    pub fn seal<A: App>(&mut self, service: &mut Rehearsal<A>) -> Sealed {
        let update = self.plan(service);
        let sealed = self.circuits(service, &update);
        self.advance(service, &update);
        sealed
    }

    /// Plans the update that stores the records which the open epoch wrote.
    ///
    /// # Panics
    ///
    /// If one of those records cannot be in a tree.
    pub fn plan<A: App>(&self, service: &Rehearsal<A>) -> Update {
        let records = service.records.iter().filter(|(_, record)| record.time >= self.first);
        let touched: Vec<(F, Record)> =
            records.map(|(key, record)| (*key, record.clone())).collect();
        let max_drops = self.counts(service).max_drops(touched.len());
        update::plan(&self.tree, A::SHAPE.value_fields, &touched, max_drops).expect("a whole tree")
    }

    /// Returns the open epoch's circuits, whose audit claims `update`, honest or not. Every batch is
    /// full except the last, so a group has to lie within one of them.
    ///
    /// # Panics
    ///
    /// If the service has no circuit for requests.
    pub fn circuits<A: App>(&self, service: &Rehearsal<A>, update: &Update) -> Sealed {
        let room = self.rooms.iter().find(|room| room.role == Role::Request);
        let Room { size, capacity, .. } = *room.expect("a circuit for requests");
        let batch = |first| SummedBatch {
            batch: RequestCircuit { size, ..service.batch(first, capacity) },
            masks: Masks::default(),
        };
        let batches = (self.first..=service.steps.len() as u64).step_by(capacity).map(batch);
        let (nodes, leaves) = self.audit(service, update);
        let mut sealed = Sealed { batches: batches.collect(), nodes, leaves, hidings: Vec::new() };
        let attempt = Attempt { epoch: EpochNumber(service.epoch), nonce: Bytes([0; 16]) };
        sealed.mask(&service.blinder, attempt);
        sealed
    }

    /// Applies `update` to the tree, and opens the next epoch.
    pub fn advance<A: App>(&mut self, service: &mut Rehearsal<A>, update: &Update) {
        self.tree.apply(update);
        self.opening = Some(opening_after(service, update));
        self.first = service.steps.len() as u64 + 1;
        service.next_epoch();
    }

    /// What is public about the open epoch.
    pub fn counts<A: App>(&self, service: &Rehearsal<A>) -> Counts {
        let requests_so_far = service.steps.len() as u64;
        Counts {
            accesses: accesses(Erased::<A>::APP),
            requests: requests_so_far + 1 - self.first,
            requests_so_far,
            preloaded: 0,
            is_confidential: A::CONFIDENTIAL,
        }
    }

    fn audit<A: App>(
        &self,
        service: &Rehearsal<A>,
        update: &Update,
    ) -> (Vec<NodeCircuit>, Vec<LeafCircuit>) {
        let states = States::new(self.opening, opening_after(service, update));
        let (counts, fields) = (self.counts(service), A::SHAPE.value_fields);
        let (mut nodes, mut leaves) = (Vec::new(), Vec::new());
        for part in layout::cut(&self.rooms, &counts, update.nodes.len(), update.leaves.len()) {
            let is_its = |room: &&Room| (room.role, room.size) == (part.role, part.size);
            let capacity = self.rooms.iter().find(is_its).map_or(0, |room| room.capacity);
            if part.role == Role::Node {
                let opens = nodes.is_empty();
                let states = if opens { states } else { states.without_openings() };
                let changes = update.nodes[part.slots].to_vec();
                let blank = NodeCircuit::blank(fields, part.size, capacity);
                nodes.push(NodeCircuit { states, opens, changes, ..blank });
            } else {
                let changes = update.leaves[part.slots].to_vec();
                let blank = LeafCircuit::blank(fields, part.size, capacity);
                leaves.push(LeafCircuit { changes, ..blank });
            }
        }
        (nodes, leaves)
    }
}

impl Sealed {
    /// Gives each proof its secrets for `attempt`. Call it again after adding or removing a proof.
    pub fn mask(&mut self, blinder: &Blinder, attempt: Attempt) {
        let span = |summed: &SummedBatch<'_>| (summed.batch.first, summed.batch.steps.len() as u64);
        let first = self.batches.first().map_or(1, |summed| summed.batch.first);
        let last = self.batches.last().map(span).map_or(0, |(first, count)| first + count - 1);
        let proofs = (self.nodes.len() + self.leaves.len()) as u64;

        let batches =
            self.batches.iter().map(span).map(|(at, count)| Link::around_batch(at, count));
        let audit = (0..proofs).map(|index| Link::around_audit(index, proofs, first, last));
        self.hidings =
            batches.chain(audit).map(|links| Hiding::derive(blinder, attempt, links)).collect();

        let masks = self.batches.iter_mut().map(|batch| &mut batch.masks);
        let masks = masks.chain(self.nodes.iter_mut().map(|node| &mut node.masks));
        let masks = masks.chain(self.leaves.iter_mut().map(|leaf| &mut leaf.masks));
        iter::zip(masks, &self.hidings).for_each(|(masks, hiding)| *masks = hiding.masks);
    }

    /// Makes each proof's witness under `challenges`, and returns each proof's sum.
    pub fn shares(&self, challenges: Challenges) -> Result<Vec<F>, Unsatisfied> {
        let batches = self.batches.iter().map(|batch| share(batch, challenges));
        let nodes = self.nodes.iter().map(|node| share(node, challenges));
        let leaves = self.leaves.iter().map(|leaf| share(leaf, challenges));
        batches.chain(nodes).chain(leaves).collect()
    }

    /// Whether the proofs' sums add up to zero, or else the first rule that a witness breaks. The
    /// challenges are [fixed](Self::challenges), so this says nothing of a prover who adapts to them.
    pub fn balances(&self) -> Result<bool, Unsatisfied> {
        Ok(self.shares(Self::challenges())?.into_iter().sum::<F>() == F::ZERO)
    }

    /// A pair of challenges that depends on nothing.
    pub fn challenges() -> Challenges {
        Challenges::draw(ServiceId(F::ZERO), Bytes([0; 32]))
    }
}

fn opening_after<A>(service: &Rehearsal<A>, update: &Update) -> StateOpening {
    StateOpening::after(&service.blinder, EpochNumber(service.epoch), update.new_root)
}

fn share(circuit: &impl FirstRound, challenges: Challenges) -> Result<F, Unsatisfied> {
    witness(&BothRounds { circuit, challenges }, 0).map(|(_, (_, sum))| sum)
}
