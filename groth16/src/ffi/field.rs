//! blst's arithmetic on the coordinates of points, which blstrs does not export.

use blst::*;

/// An element of Fp or Fp2, in Montgomery form and fully reduced.
///
/// The operations write in place: copying a result straight after blst has stored it stalls the
/// processor for about as long as a subtraction takes.
pub(crate) trait Coordinate: Copy + Default + Send + Sync {
    /// The element over Fp: `[c0]` or `[c0, c1]`.
    fn parts(&self) -> &[blst_fp];
    /// The same, to be written.
    fn parts_mut(&mut self) -> &mut [blst_fp];
    /// `self ← a − b`.
    fn set_difference(&mut self, a: &Self, b: &Self);
    /// `self ← a²`.
    fn set_square(&mut self, a: &Self);
    /// `self ← 1 / a`, or zero if `a` is.
    fn set_inverse(&mut self, a: &Self);
    /// `self ← self − a`.
    fn subtract(&mut self, a: &Self);
    /// `self ← self · a`.
    fn multiply(&mut self, a: &Self);
    /// `self ← −self`.
    fn negate(&mut self);
}

/// The canonical little-endian bytes of an element of Fp.
pub(crate) fn fp_to_le_bytes(value: &blst_fp) -> [u8; 48] {
    let mut bytes = [0; 48];
    // SAFETY: blst writes 48 bytes.
    unsafe { blst_lendian_from_fp(bytes.as_mut_ptr(), value) };
    bytes
}

/// The element of Fp that little-endian bytes are congruent to.
pub(crate) fn fp_from_le_bytes(bytes: &[u8; 48]) -> blst_fp {
    let mut value = blst_fp::default();
    // SAFETY: blst reads 48 bytes.
    unsafe { blst_fp_from_lendian(&mut value, bytes.as_ptr()) };
    value
}

macro_rules! operations {
    ($sub:ident, $mul:ident, $sqr:ident, $inverse:ident, $cneg:ident) => {
        #[inline]
        fn set_difference(&mut self, a: &Self, b: &Self) {
            // SAFETY: every pointer comes from a reference to the type that blst expects.
            unsafe { $sub(self, a, b) }
        }

        #[inline]
        fn set_square(&mut self, a: &Self) {
            // SAFETY: as in `set_difference`.
            unsafe { $sqr(self, a) }
        }

        #[inline]
        fn set_inverse(&mut self, a: &Self) {
            // SAFETY: as in `set_difference`.
            unsafe { $inverse(self, a) }
        }

        #[inline]
        fn subtract(&mut self, a: &Self) {
            let this = &raw mut *self;
            // SAFETY: the pointers come from references, and blst lets the output be an input.
            unsafe { $sub(this, this, a) }
        }

        #[inline]
        fn multiply(&mut self, a: &Self) {
            let this = &raw mut *self;
            // SAFETY: as in `subtract`.
            unsafe { $mul(this, this, a) }
        }

        #[inline]
        fn negate(&mut self) {
            let this = &raw mut *self;
            // SAFETY: as in `subtract`.
            unsafe { $cneg(this, this, true) }
        }
    };
}

impl Coordinate for blst_fp {
    #[inline]
    fn parts(&self) -> &[blst_fp] {
        std::slice::from_ref(self)
    }

    #[inline]
    fn parts_mut(&mut self) -> &mut [blst_fp] {
        std::slice::from_mut(self)
    }

    operations!(blst_fp_sub, blst_fp_mul, blst_fp_sqr, blst_fp_inverse, blst_fp_cneg);
}

impl Coordinate for blst_fp2 {
    #[inline]
    fn parts(&self) -> &[blst_fp] {
        &self.fp
    }

    #[inline]
    fn parts_mut(&mut self) -> &mut [blst_fp] {
        &mut self.fp
    }

    operations!(blst_fp2_sub, blst_fp2_mul, blst_fp2_sqr, blst_fp2_inverse, blst_fp2_cneg);
}
