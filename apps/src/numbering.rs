//! Conversions between an app's enums, such as its codes and verdicts, and their numbers in a circuit.

use strum::VariantArray;
use sumac_protocol::F;

/// Implements the conversion of an enum to its discriminant. A circuit takes a code as a `usize`, and a
/// verdict as a `u64`.
macro_rules! into_number {
    ($enum:ty => $number:ty) => {
        impl From<$enum> for $number {
            fn from(variant: $enum) -> Self {
                variant as Self
            }
        }
    };
}
pub(crate) use into_number;

/// The verdict that a response's `status` stands for, if there is one.
pub(crate) fn verdict<V: VariantArray + Copy + Into<u64>>(status: F) -> Option<V> {
    V::VARIANTS.iter().copied().find(|&verdict| F::from(verdict.into()) == status)
}
