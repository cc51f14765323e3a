//! Running the steps that a request forces.

use sumac_circuits::{
    execute::{Call, Execution, Position, execute},
    slot::Record,
};
use sumac_protocol::{F, encoding::elements};

use super::{AnyApp, Invalid, Lookup, Parsed, Terms, group::value_of};

/// Runs the step whose fields are `due`, in the chain that the request `cause` began. Nothing is
/// written. An error is a bug in the app.
pub fn execute_forced(
    app: &dyn AnyApp,
    position: Position<'_>,
    (cause, due): (&dyn Parsed, &[F]),
    mut read: impl FnMut(F) -> Option<Record>,
    entry: &mut Lookup<'_>,
) -> Result<(Box<dyn Parsed>, Call, Execution), Invalid> {
    let unnamed = || Invalid(format!("{} has no operation for a step that it forces", app.name()));
    let operation = cause.forced(due).ok_or_else(unnamed)?;
    let message = Terms { nonce: position.seq, ..Terms::default() }.message(operation.encode()?)?;
    if message.operation != due {
        return Err(unnamed());
    }
    let hints = elements(&operation.hints(&mut |key| value_of(app, read(key)), entry));
    let call = Call { message, signature: None, hints };
    let execution = execute(app, position, &call, read);
    Ok((operation, call, execution))
}
