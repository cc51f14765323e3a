//! The native reading: running a request against a store.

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
    app::{AnyApp, Shape},
    forced::Due,
    slot::{Context, Record, Slot},
};

/// A request, ready to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// What was signed.
    pub message: Message,
    /// The signature, unless the app's rules force the step.
    pub signature: Option<Signature>,
    /// What [`crate::app::App::hints`] planned.
    pub hints: Vec<Element>,
}

impl Call {
    /// Its operation's fields, if it is a forced step of an app with this shape.
    pub fn forced_operation(&self, shape: Shape) -> Option<&[F]> {
        (shape.max_forced > 0 && self.signature.is_none()).then_some(&self.message.operation)
    }
}

/// A request that has run, with all that the witness of its slot is made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The request.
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
    /// The call that locked it.
    pub at: Source,
}

/// What a request did.
pub struct Execution {
    /// Its sequence number.
    pub seq: u64,
    /// What the store returned to each access.
    pub reads: Vec<Option<Record>>,
    /// Each key that it accessed, with the value that it left there.
    pub writes: Vec<(F, Vec<Element>)>,
    /// The same, with the values that it found.
    pub changes: Vec<Change>,
    /// The app's response.
    pub response: Vec<F>,
    /// What it handed to [`crate::app::App::finish`].
    pub emitted: Vec<F>,
    /// The key whose signature the slot needs, if it needs one.
    pub signer: Option<F>,
    /// What the slot passes to the next. A batch can end here only if it is all zero.
    pub carry: Vec<F>,
    /// The fields of the operation that has to run next, if it forces one.
    pub due: Option<Vec<F>>,
    /// Why the request could not be proved, and so must not be admitted.
    pub flaw: Option<Flaw>,
    /// The call that made the rule which it breaks, if it breaks one.
    pub broken_at: Option<Source>,
    /// The first width that the app took on trust and that did not hold, which is a bug in the app.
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
    /// Its sequence number.
    pub seq: u64,
    /// The service.
    pub service: Identity,
    /// What the slot before passed on. Empty stands for zeros.
    pub carry: &'a [F],
}

/// Runs a request, and checks every rule of its slot but the signature. Nothing is written. A call
/// without a signature is taken to be what is due.
pub fn execute(
    app: &dyn AnyApp,
    position: Position<'_>,
    call: &Call,
    mut read: impl FnMut(F) -> Option<Record>,
) -> Execution {
    execute_on(app, position, call, |key| key.and_then(&mut read))
}

/// Runs a step again, on the records that it read the first time.
pub fn replay(app: &dyn AnyApp, position: Position<'_>, step: &Step) -> Execution {
    let mut reads = step.reads.iter();
    execute_on(app, position, &step.call, |_| reads.next().cloned().flatten())
}

/// `read` is asked for every access, with no key for one that is off.
fn execute_on(
    app: &dyn AnyApp,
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
            service: cs.constant(position.service.id),
            admin: cs.constant(position.service.admin),
            carry: (0..app.shape().carry_fields).map(carried).collect(),
            due: Due::claimed(cs, app.shape(), Some(call)),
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
