//! The faults that the kit finds in an app, each with its source line.

use std::fmt;

use sumac_circuits::api::Source;

use crate::RoundFault;

/// A fault and its source location. It prints like a compiler message, even from `unwrap`.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {fault}")]
#[allow(missing_docs)]
pub struct Finding {
    pub at: Source,
    pub fault: Fault,
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A kind of fault. The first three are reasons not to admit a request, and the rest are bugs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Fault {
    #[error("the request is malformed: {0}")]
    Malformed(String),
    #[error("the request is not signed by the owner of its home record")]
    WrongSigner,
    #[error("the request breaks the rule \"{0}\"")]
    Rule(&'static str),
    #[error("the app declares {declared} operation fields here, and `encode` returns {found}")]
    Miscounted { declared: usize, found: usize },
    #[error(
        "this accesses the same key as {first}: switch one off with `lock_if`, or `require` that \
         the keys differ"
    )]
    KeyTwice { first: Source },
    #[error("this is assumed to have {width} bits, and has more: it has wrapped, or is unchecked")]
    FalseAssumption { width: usize },
    #[error(
        "this is assumed to have {width} bits, and a signer can give it more through operation \
         field {field}: range-check that with `to_uint`"
    )]
    UncheckedField { field: usize, width: usize },
    #[error("the hint \"{0}\" is unconstrained: with another value, another result can be proved")]
    FreeHint(&'static str),
    #[error(
        "padding, whose fields are all zero, breaks the rule \"{0}\": state it with `Slot::require`"
    )]
    Padding(&'static str),
    #[error("here or just after, the constraints depend on a value: use `select`, and not `if`")]
    DependsOnValue,
    #[error("the request leaves something in the carry, so no batch could end after it")]
    Carry,
    #[error("the steps that it forces cannot run: {0}")]
    Forced(String),
    #[error("`outcome` cannot read what `step` returned: {0}")]
    Outcome(String),
    #[error("its circuit for protocol 2 is unsound: {0}")]
    Rounds(RoundFault),
}

impl Fault {
    pub(super) fn at(self, at: Source) -> Finding {
        Finding { at, fault: self }
    }
}
