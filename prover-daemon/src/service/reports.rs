//! Reading back what a service has done: receipts with their evidence, batches, epochs, the trace.

use std::{io::Write, sync::Arc};

use sumac_framework::app::{Page, Parsed, Registry};
use sumac_protocol::{
    F,
    encoding::{elements, scalars},
    keys::Protocol,
    log,
    memory::{epoch_sum::audit::TreeAudit, set_hash::changes::Changes},
    name::Name,
    receipt::{InBatch, InEpoch, Receipt, Status},
    receipt_tree::ReceiptTree,
    service::Mode,
    trace::Epoch,
};
use sumac_storage::{Seal, StoreError, Table};
use sumac_wire::{BatchReport, Code, EpochReport, Problem, ReceiptReport, Reported};

use super::{
    Service,
    journal::UNREADABLE,
    stored::{Cut, Found, StoredBatch, StoredEpoch, Tables, nonce_key, nonces_of, reference_key},
    trace,
};
use crate::{StartError, folder::Folder};

/// A page of receipts ends once it has this much JSON.
const PAGE_BYTES: usize = 4 << 20;

const MISSING: StoreError = StoreError::Damaged("a closed epoch or one of its batches is missing");

/// Writes the trace of a service whose daemon is not running. If the service may sign no end mark, it
/// fails with the reason after the last epoch.
pub fn export(
    folder: &Folder,
    registry: &Registry,
    compact: bool,
    mut output: impl Write,
) -> Result<(), StartError> {
    let service = Arc::new(Service::open(folder, registry)?);
    for piece in trace::pieces(&service, compact, 0) {
        output.write_all(&piece?)?;
    }
    output.flush()?;
    Ok(service.store.require_trusted()?)
}

impl Service {
    /// The report on a request that is durable, without looking for proofs.
    pub fn executed(
        &self,
        seq: u64,
        id: F,
        response: &[F],
        request: Reported,
        operation: &dyn Parsed,
    ) -> Result<ReceiptReport, Problem> {
        let salt = self.blinder.salt(seq, id);
        let receipt = Receipt::sign(self.identity.id, seq, id, response, salt, &self.operator);
        let outcome = operation.outcome(response, &self.state())?;
        let (status, batch, repeat, archived) = (Status::Executed, None, false, false);
        Ok(ReceiptReport { status, outcome, receipt, request, batch, repeat, archived })
    }

    /// The report on a request, read from the journal, without looking for proofs.
    pub fn receipt(&self, seq: u64) -> Result<ReceiptReport, Problem> {
        if seq <= self.inherited() {
            return Err(Code::NotFound.because(format!("an earlier operator ran request {seq}")));
        }
        let entry = self.entry(seq)?;
        let request = entry.reported()?;
        let operation = self.app.parse(request.operation.get()).map_err(|_| UNREADABLE)?;
        let report =
            self.executed(seq, entry.id.0, &scalars(&entry.response), request, &*operation)?;
        Ok(ReceiptReport { archived: self.is_pruned(seq), ..report })
    }

    /// The report on a request that is durable, with what evidence there is.
    pub fn report(&self, seq: u64) -> Result<ReceiptReport, Problem> {
        let report = self.receipt(seq)?;
        let batch = self.evidence(seq)?;
        let status = match &batch {
            None => Status::Executed,
            Some(InBatch { epoch: None, .. }) => Status::Proven,
            Some(_) => Status::Final,
        };
        Ok(ReceiptReport { status, batch, ..report })
    }

    /// A page of a home's receipts: by nonce, or by reference those whose references have `prefix`.
    /// A cursor is the last nonce or reference sent.
    pub fn history(
        &self,
        home: F,
        prefix: Option<&Name>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ReceiptReport>, Problem> {
        let key_of = |cursor: &str| match prefix {
            Some(_) => cursor.parse().ok().map(|reference| reference_key(home, &reference)),
            None => cursor.parse().ok().map(|nonce| nonce_key(home, nonce)),
        };
        let range = prefix.map_or_else(|| nonces_of(home), |prefix| reference_key(home, prefix));
        let start = match cursor.map(key_of) {
            None => range.clone(),
            Some(Some(last)) if last.starts_with(&range) => [&last[..], &[0]].concat(),
            Some(_) => Err(Code::Malformed.because("the cursor is not the `next` of this list"))?,
        };
        let (mut items, mut bytes) = (Vec::<ReceiptReport>::new(), 0);
        for entry in self.store.reading(None).scan(Table::Index, &range, &start, false) {
            let (_, value) = entry?;
            if let Some(last) = items.last().filter(|_| items.len() == limit || bytes > PAGE_BYTES)
            {
                let reference = last.request.reference.as_ref().filter(|_| prefix.is_some());
                let next = reference.map_or(last.request.nonce.to_string(), Name::to_string);
                return Ok(Page { items, next: Some(next) });
            }
            let report = self.receipt(Found::decode(&value)?.seq)?;
            bytes += serde_json::to_vec(&report).expect("a report is JSON").len();
            items.push(report);
        }
        Ok(Page { items, next: None })
    }

    /// The batch that holds a request, if it has been cut. If it has a proof, it has its receipt tree.
    pub fn batch_of(&self, seq: u64) -> Result<Option<StoredBatch>, StoreError> {
        let shown = self.shown();
        let batch = self.store.up_to::<StoredBatch>(Table::Batches, seq)?;
        let batch = batch.filter(|batch| seq <= batch.cut.last()).map(shown);
        batch.map(|batch| self.store.with_receipts(batch)).transpose()
    }

    /// Returns a function that takes from a batch any proof that may not be served yet. Under protocol 2
    /// a new attempt can replace such a proof, so call this before the batch is read.
    fn shown(&self) -> impl Fn(StoredBatch) -> StoredBatch + use<> {
        let last = match self.keys.protocol() {
            Protocol::SetHash => u64::MAX,
            Protocol::EpochSum => self.history.read().bookmark.progress.requests,
        };
        move |StoredBatch { cut, proven }| StoredBatch {
            cut,
            proven: proven.filter(|_| cut.first <= last),
        }
    }

    fn evidence(&self, seq: u64) -> Result<Option<InBatch>, StoreError> {
        let Some(StoredBatch { cut, proven: Some(batch) }) = self.batch_of(seq)? else {
            return Ok(None);
        };
        let tree =
            ReceiptTree { levels: batch.levels.iter().map(|level| scalars(level)).collect() };
        let in_epoch = |StoredEpoch { statement, batches, log_path, checkpoint, .. }| {
            let (firsts, leaves): (Vec<_>, Vec<_>) = batches.into_iter().unzip();
            let index = firsts.binary_search(&cut.first).map_err(|_| MISSING)?;
            let (batch_path, index) = (log::inclusion_path(&leaves, index), index as u64);
            Ok::<_, StoreError>(InEpoch { statement, index, batch_path, log_path, checkpoint })
        };
        Ok(Some(InBatch {
            statement: batch.statement,
            proof: batch.proof,
            path: elements(&tree.path((seq - cut.first) as usize)),
            epoch: self.epoch(cut.epoch)?.map(in_epoch).transpose()?,
        }))
    }

    /// The batches that start after the request `after`.
    pub fn batches(&self, after: u64, limit: usize) -> Result<Page<BatchReport>, StoreError> {
        let shown = self.shown();
        let batches = self.store.batches_from(after.saturating_add(1)).take(limit + 1);
        let reports = batches.map(|batch| batch.map(|batch| batch_report(shown(batch), true)));
        Ok(Page::new(reports.collect::<Result<_, _>>()?, limit, |batch| batch.first.to_string()))
    }

    /// The sealed epochs after the epoch `after`.
    pub fn epochs(&self, after: u64, limit: usize) -> Result<Page<EpochReport>, StoreError> {
        let after = after.max(self.inheritance.map_or(0, |before| before.epochs_unseen));
        let numbers = (after.saturating_add(1)..=self.store.durable().1).take(limit + 1);
        let reports = numbers.filter_map(|number| self.epoch_report(number).transpose());
        Ok(Page::new(reports.collect::<Result<_, _>>()?, limit, |epoch| epoch.number.to_string()))
    }

    /// A sealed epoch, without its entry.
    pub fn epoch_report(&self, number: u64) -> Result<Option<EpochReport>, StoreError> {
        let Some(Seal { last, sealed_at, .. }) = self.store.seal_of(number)? else {
            return Ok(None);
        };
        let first = self.store.seal_of(number - 1)?.map_or(0, |seal| seal.last) + 1;
        let closed = self.marks(|marks| number <= marks.epochs_closed);
        Ok(Some(EpochReport { number, first, last, sealed_at, closed, entry: None }))
    }

    /// A closed epoch as the trace holds it.
    pub fn epoch_entry(&self, number: u64, compact: bool) -> Result<Option<Epoch>, StoreError> {
        let Some(epoch) = self.epoch(number)? else { return self.store.followed(number, compact) };
        let StoredEpoch { statement, chunks, balance, state, checkpoint, .. } = epoch;
        let batches = self.store.batches_from(epoch.first).take(epoch.batches.len());
        let batches = batches.map(|batch| {
            let batch = if compact { batch? } else { self.store.with_receipts(batch?)? };
            Ok(batch.proven.ok_or(MISSING)?.into_entry(compact))
        });
        let batches = batches.collect::<Result<_, StoreError>>()?;
        let (sealed_at, changes) = (statement.sealed_at, self.changes(number, chunks.len())?);
        let tree = self.tree_audit(number)?;
        Ok(Some(Epoch {
            number,
            sealed_at,
            batches,
            chunks,
            changes,
            balance,
            state,
            tree,
            checkpoint,
        }))
    }

    /// The audit of a closed epoch's tree. A service of protocol 1 has none.
    pub fn tree_audit(&self, epoch: u64) -> Result<Option<TreeAudit>, StoreError> {
        (self.keys.protocol() == Protocol::EpochSum).then(|| self.store.audit(epoch)).transpose()
    }

    /// The Δ of each of an epoch's chunks, all of which are proved. A private service has none.
    pub fn changes(&self, epoch: u64, chunks: usize) -> Result<Vec<Changes>, StoreError> {
        self.store.changes(epoch, if self.keys.mode == Mode::Published { chunks } else { 0 })
    }
}

pub(crate) fn batch_report(batch: StoredBatch, compact: bool) -> BatchReport {
    let Cut { epoch, first, count, size } = batch.cut;
    BatchReport { epoch, first, count, size, proven: batch.proven.map(|b| b.into_entry(compact)) }
}
