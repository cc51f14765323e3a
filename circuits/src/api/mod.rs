//! The values that circuits and apps compute with: [`Num`], [`Bit`] and [`Uint`].
//!
//! Each carries the field element that it stands for, so code reads like arithmetic. Sums and
//! constant multiples are free. A product costs one constraint, and so does each named *rule*.
//!
//! Code may read [`Num::value`] only to compute a hint. The constraints must not depend on a value,
//! which `sumac-testkit` checks. See docs/protocol.md#the-circuits.
//!
//! Costs are given for protocol 1. In a circuit of two rounds the same calls check ranges by lookup.
//! See docs/protocol-2.md#lookups.

/// Panics unless the condition holds, with a message that begins with the app's file and line.
macro_rules! misuse_unless {
    ($condition:expr, $($message:tt)+) => {
        assert!($condition, "{}: {}", std::panic::Location::caller(), format_args!($($message)+))
    };
}
pub(crate) use misuse_unless;

mod agenda;
mod bit;
mod form;
mod fractions;
mod limbs;
mod num;
mod system;
pub(crate) mod terms;
mod uint;

pub use bit::{Bit, OneHot, first_of};
pub use form::{Form, Variable};
pub use num::{Num, Operand};
pub use system::{Assignment, Assumption, Cs, Origin, Sink, Source, Unsatisfied};
pub use system::{Reading, Run, run};
pub(crate) use terms::{Early, Table};
pub use uint::{Bits, Uint};
