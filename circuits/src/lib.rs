//! Sumac's three circuits, and the values and slots that an app's rules are written with. The crate
//! holds constraints, and the code that fills them with values. See docs/protocol.md#the-circuits.
//!
//! Every rule is written once, against [`api`], and can be run in three ways, called *readings*:
//! [`execute`] runs an app natively, [`circuit::constraints`] gives the constraints, and
//! [`circuit::witness`] gives the witness.

pub mod api;
pub mod circuit;
pub mod execute;
pub mod gadgets;
pub mod memory;
pub mod request;
pub mod sizes;
pub mod slot;
