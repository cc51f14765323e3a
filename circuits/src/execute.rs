//! Runs a request natively against a store. See docs/protocol.md#records-and-accesses.

use serde::{Deserialize, Serialize};
use sumac_protocol::{
    F,
    encoding::{Element, elements},
    field::low_u128,
    request::Message,
    service::Identity,
    signature::Signature,
};

use crate::{
    api::{Assumption, Bit, Num, Reading, Source, run},
    slot::{Context, Due, Record, Shape, Slot, Transition},
};

/// A request, ready to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The message that the signature covers.
    pub message: Message,
    /// The signature, unless the app's rules force the step.
    pub signature: Option<Signature>,
    /// The hints that `App::hints` computed.
    pub hints: Vec<Element>,
}

impl Call {
    /// Returns the operation's fields if this call is a forced step of an app with this shape.
    pub fn forced_operation(&self, shape: Shape) -> Option<&[F]> {
        (shape.max_forced > 0 && self.signature.is_none()).then_some(&self.message.operation)
    }
}

/// A request that has run, with everything needed to make its slot's witness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The request, with its signature and hints.
    pub call: Call,
    /// What the store returned to each access.
    pub reads: Vec<Option<Record>>,
}

/// What one access did to a record. All fields are zero where the record is absent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Change {
    pub key: F,
    /// The time of the record that was read, if one was stored.
    pub time: Option<u64>,
    pub before: Vec<F>,
    pub after: Vec<F>,
    /// The source location of the call that locked the record.
    pub at: Source,
}

/// The result of running one request natively.
pub struct Execution {
    /// The request's sequence number.
    pub seq: u64,
    /// What the store returned to each access.
    pub reads: Vec<Option<Record>>,
    /// Each key that the request accessed, with the value that it wrote there.
    pub writes: Vec<(F, Vec<Element>)>,
    /// Each key that the request accessed, with its values before and after.
    pub changes: Vec<Change>,
    /// The app's response.
    pub response: Vec<F>,
    /// The values that the step emitted for `App::finish`.
    pub emitted: Vec<F>,
    /// The key whose signature the slot needs, if it needs one.
    pub signer: Option<F>,
    /// The carry that the slot passes to the next. A batch can end here only if the carry is all zero.
    pub carry: Vec<F>,
    /// The fields of the operation that has to run next, if the step forces one.
    pub due: Option<Vec<F>>,
    /// Why the request could not be proved, and so must not be admitted.
    pub flaw: Option<Flaw>,
    /// The source location of the first rule that the request broke, if any.
    pub broken_at: Option<Source>,
    /// The first width that the app assumed and that did not hold. This indicates a bug in the app.
    pub false_assumption: Option<Assumption>,
}

/// Why a request could not be proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Flaw {
    #[error("it breaks the rule \"{0}\"")]
    Rule(&'static str),
    #[error("it accesses one key twice")]
    KeyTwice,
}

/// Where in a service's history a request runs.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    /// The request's sequence number.
    pub seq: u64,
    /// The identity of the service that runs the request.
    pub service: Identity,
    /// The carry from the previous slot. An empty slice stands for zeros.
    pub carry: &'a [F],
}

/// Runs a request and checks every rule of its slot except the signature. Nothing is written. A call
/// without a signature is assumed to be the forced step that is due.
pub fn execute(
    app: &dyn Transition,
    position: Position<'_>,
    call: &Call,
    mut read: impl FnMut(F) -> Option<Record>,
) -> Execution {
    execute_on(app, position, call, |key| key.and_then(&mut read))
}

/// Runs a step again, on the records that it read the first time.
pub fn replay(app: &dyn Transition, position: Position<'_>, step: &Step) -> Execution {
    let mut reads = step.reads.iter();
    execute_on(app, position, &step.call, |_| reads.next().cloned().flatten())
}

/// Runs a request, calling `read` for every access. A disabled access passes no key.
fn execute_on(
    app: &dyn Transition,
    position: Position<'_>,
    call: &Call,
    mut read: impl FnMut(Option<F>) -> Option<Record>,
) -> Execution {
    let mut reads = Vec::new();
    let run = run(Reading::Native, |cs| {
        let carried = |i: usize| cs.constant(position.carry.get(i).copied().unwrap_or_default());
        let context = Context {
            active: Bit::constant(cs, true),
            seq: cs.constant(position.seq),
            service: cs.constant(position.service.id.0),
            admin: cs.constant(position.service.admin),
            carry: (0..app.shape().carry_fields).map(carried).collect(),
            due: Due::claimed(cs, app.shape(), call.forced_operation(app.shape())),
        };
        let mut reader = |key: Option<F>| {
            let record = read(key);
            reads.push(record.clone());
            record
        };
        let effects = Slot::run(app, context, Some(&call.message), &call.hints, &mut reader);
        let accesses = effects.accesses.iter().zip(&effects.locked_at);
        let enabled = accesses.filter(|(access, _)| access.enabled.value());
        Execution {
            seq: position.seq,
            reads: Vec::new(),
            changes: enabled
                .clone()
                .map(|(a, &at)| Change {
                    key: a.key.value(),
                    time: a.stored.value().then(|| low_u128(a.time.value()) as u64),
                    before: values(&a.old),
                    after: values(&a.new),
                    at,
                })
                .collect(),
            emitted: values(&effects.emitted),
            writes: enabled.map(|(a, _)| (a.key.value(), elements(&values(&a.new)))).collect(),
            response: values(&effects.response),
            signer: effects.signed.value().then_some(effects.signer.value()),
            carry: values(&effects.carry),
            due: effects.due.as_ref().and_then(Due::value),
            flaw: None,
            broken_at: None,
            false_assumption: None,
        }
    });
    let writes = &run.output.writes;
    let twice = (0..writes.len()).any(|i| writes[..i].iter().any(|(key, _)| *key == writes[i].0));
    let flaw = run.broken.map(|rule| Flaw::Rule(rule.0)).or(twice.then_some(Flaw::KeyTwice));
    let (broken_at, false_assumption) = (run.broken_at, run.false_assumption);
    Execution { reads, flaw, broken_at, false_assumption, ..run.output }
}

pub(crate) fn values(nums: &[Num<'_>]) -> Vec<F> {
    nums.iter().map(|num| num.value()).collect()
}
