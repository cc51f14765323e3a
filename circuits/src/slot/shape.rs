//! The widths that an app declares. See docs/protocol.md#the-circuits.

/// The widths that an app's circuits are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of bits in a record's key.
    pub key_bits: usize,
    /// The number of fields in a record. A home record starts with its owner and its nonce window.
    pub value_fields: usize,
    /// The number of fields in an operation.
    pub operation_fields: usize,
    /// The number of fields that each slot passes to the next.
    pub carry_fields: usize,
    /// The number of public inputs that the app adds to a batch.
    pub batch_inputs: usize,
    /// The most steps that one request may force: see [`super::Slot::force_next`]. The app's rules must respect
    /// this limit, because a request that would force more is not admitted.
    pub max_forced: usize,
    /// The source location of this declaration, for the panic message if the app violates it.
    pub at: &'static std::panic::Location<'static>,
}

impl Shape {
    /// The shape of an app that carries nothing, forces nothing and has no inputs of its own.
    #[track_caller]
    pub const fn new(key_bits: usize, value_fields: usize, operation_fields: usize) -> Self {
        let at = std::panic::Location::caller();
        Self {
            key_bits,
            value_fields,
            operation_fields,
            carry_fields: 0,
            batch_inputs: 0,
            max_forced: 0,
            at,
        }
    }
}
