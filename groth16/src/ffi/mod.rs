//! The crate's only `unsafe` code: calls into C, and into instructions that not every CPU has.
#![allow(unsafe_code)]

pub(crate) mod field;
pub(crate) mod icicle;
#[cfg(target_arch = "x86_64")]
mod ifma;
mod point;

pub(crate) use point::Point;

/// Adds with AVX-512 IFMA if this CPU has it, and returns how many leading pairs are done.
/// The contract is that of [`add_distinct`](crate::cpu::add_distinct).
pub(crate) fn add_distinct_vectorised<G: Point>(sums: &mut [G], addends: &[G]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma") {
        // SAFETY: the function is safe but for the two features, which were just detected.
        return unsafe { ifma::add_distinct(sums, addends) };
    }
    let _ = (sums, addends);
    0
}

/// Asks the processor to bring `value` into its cache, and does not wait for that.
#[inline]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of::<T>()).step_by(64).chain([size_of::<T>() - 1]) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let byte = std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset);
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory and never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(byte) };
    }
    let _ = value;
}
