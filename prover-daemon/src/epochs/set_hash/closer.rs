//! Closing sealed epochs, one after another: audit, combine, verify, sign.

use crossbeam_channel::unbounded;
use sumac_circuits::memory::set_hash::{
    audit::{AuditCircuit, ChunkOutput},
    combine::{self, CombineCircuit, Tree},
};
use sumac_protocol::{
    F,
    commitment::PointOpening,
    encoding::Element,
    keys::{CircuitKey, Role},
    service::{EpochNumber, Mode},
    trace::{Attestation, Chunk, Combination, Epoch},
};
use sumac_storage::{Key, Seal, Store, StoreError, Table};

use crate::{
    epochs::{
        Pool, close,
        stage::{Failure, wait_until, wait_while_paused},
        store::MISSING,
    },
    service::{
        Service,
        stored::{self, StoredChunk, StoredEpoch, Tables, changes_key, chunk_key},
    },
};

/// The most deleted records that one epoch removes from the disk. The rest do no harm there.
const MAX_REMOVALS: usize = 1 << 22;

pub(super) fn run(pool: &Pool) -> Result<(), Failure> {
    let service = &*pool.service;
    let preloaded = service.store.load(Table::Notes, b"preloaded")?.unwrap_or(PointOpening::ZERO);
    let mut state = service.inheritance.map_or(preloaded, |before| before.opening);
    if let Some(last) = service.store.up_to::<StoredEpoch>(Table::Epochs, u64::MAX)? {
        state = last.opening;
        finish(service, &service.store.seal_of(last.statement.number)?.ok_or(MISSING)?, &[])?;
    }
    loop {
        let (number, first) = service.marks(|marks| (marks.epochs_closed + 1, marks.finalised + 1));
        wait_until(service, |marks| !marks.paused && service.store.durable().1 >= number)?;
        let seal = service.store.seal_of(number)?.ok_or(MISSING)?;
        let closing = Closing { service, pool, first, seal };
        let (chunks, deleted) = closing.audit()?;
        wait_until(service, |marks| !marks.paused && marks.proven >= seal.last)?;
        state = closing.close(state, chunks)?;
        finish(service, &seal, &deleted)?;
    }
}

/// Announces an epoch that is stored, and frees what it no longer needs.
fn finish(service: &Service, seal: &Seal, deleted: &[Key]) -> Result<(), StoreError> {
    close::announce(service, seal)?;
    service.store.release(seal, deleted)
}

/// Stores a proved chunk. Its Δ is kept apart, for a closed epoch is read for each of its receipts.
fn store_chunk(
    store: &Store,
    (epoch, index): (u64, u64),
    output: &ChunkOutput,
    proof: Attestation,
) -> Result<(), StoreError> {
    let ChunkOutput { statement, all, live, ref changes } = *output;
    let chunk = StoredChunk { chunk: Chunk { statement, proof }, all, live };
    let mut entries = vec![(Table::Chunks, chunk_key(epoch, index), stored::encode(&chunk))];
    entries.extend(changes.clone().map(|list| (Table::Notes, changes_key(epoch, index), list.0)));
    store.put(&entries)
}

struct Closing<'a> {
    service: &'a Service,
    pool: &'a Pool,
    /// The epoch's first request.
    first: u64,
    seal: Seal,
}

impl Closing<'_> {
    /// Proves the chunks of the epoch's snapshot that have no proof yet. Returns all the chunks, and
    /// the keys of the deleted records.
    fn audit(&self) -> Result<(Vec<StoredChunk>, Vec<Key>), Failure> {
        let (Self { service, .. }, epoch) = (self, self.seal.epoch);
        let (key, shape) = (self.key(Role::Audit), service.app.shape());
        let snapshot = service.store.snapshot(epoch)?;
        let mut deleted = Vec::new();
        let mut stream = snapshot.records().flat_map(|entry| {
            let (key, record) = match entry {
                Ok(entry) => entry,
                Err(error) => return vec![Err(error)],
            };
            deleted.extend(
                (!record.outlives(u64::MAX) && deleted.len() < MAX_REMOVALS).then_some(key),
            );
            let convert =
                |record| Ok((stored::field(key)?.0, stored::record(&record, shape.value_fields)?));
            #[cfg(feature = "testing")]
            if let Some(filter) = &service.filter {
                return filter.audit(&key, record).into_iter().map(convert).collect();
            }
            vec![convert(record)]
        });

        let first = (service.keys.mode == Mode::Published).then_some(self.first);
        let ((done, proved), capacity) = (unbounded(), key.capacity as usize);
        let (mut index, mut queued, mut previous_key) = (0, 0, None);
        loop {
            let records = stream.by_ref().take(capacity).collect::<Result<Vec<(F, _)>, _>>()?;
            let Some(&(last_key, _)) = records.last() else { break };
            if service.store.get(Table::Chunks, &chunk_key(epoch, index))?.is_none() {
                wait_while_paused(service)?;
                let (blinder, done) = (service.blinder.clone(), done.clone());
                let circuit = AuditCircuit {
                    shape,
                    capacity,
                    blinder,
                    epoch: EpochNumber(epoch),
                    first,
                    index,
                    previous_key,
                    records,
                };
                let name = format!("chunk {index} of epoch {epoch}");
                self.pool.submit(name, key, circuit, 0, move |service, output, proof| {
                    store_chunk(&service.store, (epoch, index), output, proof)?;
                    done.send(()).map_err(|_| Failure::Stopped)
                })?;
                queued += 1;
            }
            (index, previous_key) = (index + 1, Some(last_key));
        }
        drop(stream);
        self.pool.collect(&proved, queued)?;

        let load =
            |index| service.store.load(Table::Chunks, &chunk_key(epoch, index))?.ok_or(MISSING);
        Ok(((0..index).map(load).collect::<Result<_, _>>()?, deleted))
    }

    /// Proves both trees, and stores the epoch if the verifier accepts it. Returns the new state.
    fn close(
        &self,
        state: PointOpening,
        chunks: Vec<StoredChunk>,
    ) -> Result<PointOpening, Failure> {
        let Self { service, seal, first, .. } = *self;
        let (mut batches, mut terms) = (Vec::new(), vec![state]);
        for batch in service.store.batches_from(first) {
            let batch = batch?;
            if batch.cut.first > seal.last {
                break;
            }
            let proven = batch.proven.ok_or(MISSING)?;
            terms.push(proven.delta);
            batches.push(proven.into_entry(true));
        }
        terms.extend(chunks.iter().map(|chunk| chunk.all));

        let capacity = self.key(Role::Combine).capacity as usize;
        let tree = |which, terms| {
            combine::tree(which, capacity, &service.blinder, EpochNumber(seal.epoch), terms)
        };
        let mut nodes = tree(Tree::Balance, terms);
        let balance_nodes = nodes.len();
        nodes.extend(tree(Tree::State, chunks.iter().map(|chunk| chunk.live).collect()));
        let opening = nodes[nodes.len() - 1].sum;
        let mut balance = self.combine(nodes)?;
        let state = balance.split_off(balance_nodes);

        let changes = service.changes(seal.epoch, chunks.len())?;
        let chunks = chunks.into_iter().map(|stored| stored.chunk).collect();
        let (number, sealed_at) = (seal.epoch, seal.sealed_at);
        let entry = Epoch {
            number,
            sealed_at,
            batches,
            chunks,
            changes,
            balance,
            state,
            ..Epoch::default()
        };
        close::verify(service, entry)?.store(Some(opening))?;
        Ok(opening)
    }

    /// Proves nodes. All their openings are known beforehand, so none waits for another.
    fn combine(&self, nodes: Vec<CombineCircuit>) -> Result<Vec<Combination>, Failure> {
        let ((done, proved), count) = (unbounded(), nodes.len());
        for (index, node) in nodes.into_iter().enumerate() {
            let (done, sum) = (done.clone(), Element(node.sum.commit()));
            let name = format!("sum {index} of epoch {}", self.seal.epoch);
            self.pool.submit(name, self.key(Role::Combine), node, 0, move |_, (), proof| {
                done.send((index, Combination { sum, proof })).map_err(|_| Failure::Stopped)
            })?;
        }
        let mut combinations = self.pool.collect(&proved, count)?;
        combinations.sort_by_key(|(index, _)| *index);
        Ok(combinations.into_iter().map(|(_, combination)| combination).collect())
    }

    fn key(&self, role: Role) -> &CircuitKey {
        self.service.circuits(role).next().expect("the verifier has accepted the set of keys")
    }
}
