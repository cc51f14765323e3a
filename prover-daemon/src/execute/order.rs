//! Giving a request, or the legs of a group, a place in the order: plan, lock, check, order.

use sumac_circuits::execute::{self, Call, Execution};
use sumac_framework::app::{Parsed, execute_all, execute_forced};
use sumac_protocol::F;
use sumac_storage::{JournalPosition, KeyGuard, StoreError};

use super::{
    Executor, Placed, Request,
    error::{Cause, RequestError, blame},
    frame::Frame,
    read_set::ReadSet,
};

impl Executor {
    /// Places all of `requests` at consecutive sequence numbers, or none. They have been admitted.
    pub(super) fn place(&self, requests: Vec<Request>) -> Result<Vec<Placed>, RequestError> {
        let calls: Vec<_> = requests.iter().map(Request::call).collect();
        let mut reads = self.plan(&requests, &calls)?;
        let locks = reads.lock()?;
        if let Some(earlier) = self.check(&requests, &mut reads)? {
            return Ok(earlier.into_iter().map(Placed::Before).collect());
        }
        self.order(requests, &calls, reads, locks)
    }

    /// Runs the requests on whatever is stored, only to learn which records they read.
    fn plan(&self, requests: &[Request], calls: &[Call]) -> Result<ReadSet<'_>, StoreError> {
        let mut reads = ReadSet::new(self, self.service.store.position());
        for request in requests {
            reads.get(request.message.home)?;
        }
        self.run(requests, calls, &mut reads)?;
        Ok(reads)
    }

    /// Runs the requests at the next sequence numbers, and queues their writes with those of the steps
    /// that they force. Nothing else is ordered meanwhile.
    fn order(
        &self,
        requests: Vec<Request>,
        calls: &[Call],
        mut reads: ReadSet<'_>,
        locks: KeyGuard<'_>,
    ) -> Result<Vec<Placed>, RequestError> {
        let (legs, mut responses) = (requests.len(), Vec::new());
        let first = self.service.store.append(locks, |position| {
            self.can_run_at(&requests, position)?;
            reads.advance(position);
            let (mut frame, mut due) = (Frame::new(&self.service), None);
            let runs = self.run(&requests, calls, &mut reads)?;
            for (index, (request, (call, execution))) in requests.iter().zip(runs).enumerate() {
                responses.push(execution.response.clone());
                due = execution.due.clone().map(|due| (&*request.operation, due));
                let is_last = index + 1 == legs;
                frame.push(request, (call, execution), is_last).map_err(blame(index, legs))?;
            }
            if let Some((cause, due)) = due {
                self.force(&mut frame, cause, due, &mut reads)?;
            }
            reads.finish(&frame.commits);
            Ok::<_, RequestError>(frame.commits)
        })?;
        let placed = |((seq, request), response)| Placed::Now(seq, Box::new(request), response);
        Ok((first..).zip(requests).zip(responses).map(placed).collect())
    }

    /// Checks that the requests can have the places from `position` on, and a batch to be proved in.
    fn can_run_at(
        &self,
        requests: &[Request],
        position: JournalPosition,
    ) -> Result<(), RequestError> {
        let (legs, slots) = (requests.len(), self.service.largest_batch());
        if legs > slots as usize {
            return Err(Cause::GroupTooLong { legs, slots }.into());
        }
        for (index, (request, seq)) in requests.iter().zip(position.seq..).enumerate() {
            if seq > request.message.valid_until {
                return Err(blame(index, legs)(Cause::Expired(seq)));
            }
        }
        self.has_room(position)
    }

    /// Adds the step that is `due` after the request `cause`, and those that it forces in turn.
    fn force(
        &self,
        frame: &mut Frame<'_>,
        cause: &dyn Parsed,
        mut due: Vec<F>,
        reads: &mut ReadSet<'_>,
    ) -> Result<(), RequestError> {
        let (app, first, mut applied) = (self.service.app, reads.position().seq, 0);
        let most = app.shape().max_forced;
        for _ in 0..most {
            for (seq, commit) in (first..).zip(&frame.commits).skip(applied) {
                reads.apply(seq, commit);
            }
            applied = frame.commits.len();

            let at = self.at(first + applied as u64);
            let run = reads.serve(|read| {
                frame.serve_index(|entry| execute_forced(app, at, (cause, &due), read, entry))
            })??;
            let (operation, call, execution) = run.map_err(|bug| Cause::Unprovable(bug.0))?;
            let next = execution.due.clone();
            frame.push_forced(&*operation, (call, execution))?;
            let Some(next) = next else { return Ok(()) };
            due = next;
        }
        Err(Cause::Unprovable(format!("it would force more than {most} steps")).into())
    }

    pub(super) fn at(&self, seq: u64) -> execute::Position<'static> {
        execute::Position { seq, service: self.service.identity, carry: &[] }
    }

    /// Runs the requests from the position of `reads` on. Nothing is written.
    fn run(
        &self,
        requests: &[Request],
        calls: &[Call],
        reads: &mut ReadSet<'_>,
    ) -> Result<Vec<(Call, Execution)>, StoreError> {
        let (app, at) = (self.service.app, self.at(reads.position().seq));
        reads.serve(|read| {
            Frame::new(&self.service).serve_index(|entry| {
                execute_all(app, at, calls, read, |leg, read| {
                    requests[leg].operation.hints(read, entry)
                })
            })
        })?
    }
}
