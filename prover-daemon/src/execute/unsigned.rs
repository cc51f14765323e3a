//! Steps that nobody signs and no request forces, such as a deposit. Only the daemon starts one.

use sumac_circuits::execute::{Call, execute};
use sumac_framework::app::{Parsed, Terms};
use sumac_storage::KeyGuard;

use super::{
    Executor,
    error::{Cause, RequestError},
    frame::Frame,
    read_set::ReadSet,
};

impl Executor {
    /// Runs `operations` in order, and returns once they are durable. The app's rules have to keep
    /// one from running twice. A backlog does not hold them up, or clients could starve them.
    pub fn run_unsigned(&self, operations: &[Box<dyn Parsed>]) -> Result<(), RequestError> {
        let placed = operations.iter().try_for_each(|operation| self.place_unsigned(&**operation));
        let synced = self.service.store.sync_all();
        self.service.announce();
        synced?;
        placed
    }

    /// As in a forced step, the records are read under the ordering lock, and not under their own.
    fn place_unsigned(&self, operation: &dyn Parsed) -> Result<(), RequestError> {
        if let Some(reason) = self.service.halted() {
            return Err(Cause::Halted(reason).into());
        }
        let placed = self.service.store.append(KeyGuard::default(), |position| {
            let terms = Terms { nonce: position.seq, ..Terms::default() };
            let message = terms.message(operation.encode()?)?;
            let call = Call { message, signature: None, hints: Vec::new() };
            let (mut reads, at) = (ReadSet::new(self, position), self.at(position.seq));
            let execution = reads.serve(|read| execute(self.service.app, at, &call, read))?;
            let mut frame = Frame::new(&self.service);
            frame.push_forced(operation, (call, execution))?;
            reads.finish(&frame.commits);
            Ok(frame.commits)
        });
        placed.map(drop)
    }
}
