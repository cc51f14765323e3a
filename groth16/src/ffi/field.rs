//! Arithmetic on the coordinates of points, which blstrs does not export. Products are blst's.

use std::hint::select_unpredictable;

use blst::*;

/// The modulus `p`, in little-endian words.
const MODULUS: [u64; 6] = [
    0xb9feffffffffaaab,
    0x1eabfffeb153ffff,
    0x6730d2a0f6b0f624,
    0x64774b84f38512bf,
    0x4b1ba7b6434bacd7,
    0x1a0111ea397fe69a,
];

/// An element of Fp or Fp2, in Montgomery form and fully reduced.
///
/// The operations write in place: copying a result straight after blst has stored it stalls the
/// processor for about as long as a subtraction takes.
pub(crate) trait Coordinate: Copy + Default + Send + Sync {
    /// The element over Fp: `[c0]` or `[c0, c1]`.
    fn parts(&self) -> &[blst_fp];
    /// The element's parts over Fp, to be written.
    fn parts_mut(&mut self) -> &mut [blst_fp];
    /// `self ← a · b`.
    fn set_product(&mut self, a: &Self, b: &Self);
    /// `self ← a²`.
    fn set_square(&mut self, a: &Self);
    /// `self ← 1 / a`, or zero if `a` is.
    fn set_inverse(&mut self, a: &Self);
    /// `self ← self · a`.
    fn multiply(&mut self, a: &Self);

    /// `self ← a − b`.
    #[inline]
    fn set_difference(&mut self, a: &Self, b: &Self) {
        for (part, (a, b)) in self.parts_mut().iter_mut().zip(a.parts().iter().zip(b.parts())) {
            part.l = difference(&a.l, &b.l);
        }
    }

    /// `self ← self − a`.
    #[inline]
    fn subtract(&mut self, a: &Self) {
        for (part, a) in self.parts_mut().iter_mut().zip(a.parts()) {
            part.l = difference(&part.l, &a.l);
        }
    }

    /// `self ← −self`.
    #[inline]
    fn negate(&mut self) {
        self.parts_mut().iter_mut().for_each(|part| part.l = difference(&[0; 6], &part.l));
    }
}

/// `a − b mod p`, for `a` and `b` below `p`. A call into blst would cost more than the work.
#[inline(always)]
fn difference(a: &[u64; 6], b: &[u64; 6]) -> [u64; 6] {
    let (mut words, mut borrow, mut carry) = ([0; 6], false, false);
    for i in 0..6 {
        (words[i], borrow) = a[i].borrowing_sub(b[i], borrow);
    }
    // Half of all differences are negative, so a branch here would be mispredicted.
    let addend = select_unpredictable(borrow, &MODULUS, &[0; 6]);
    for i in 0..6 {
        (words[i], carry) = words[i].carrying_add(addend[i], carry);
    }
    words
}

/// Inverts non-zero values, with one inversion for them all.
///
/// In Fp2, `1/(a + b·u) = (a − b·u) / (a² + b²)`, so only the norms are inverted. That makes seven
/// products in Fp for each value, where three products in Fp2 are nine.
pub(crate) fn invert_all<C: Coordinate>(values: &mut [C]) {
    if C::default().parts().len() == 1 {
        return invert_all_in_fp(values, |value| &mut value.parts_mut()[0]);
    }
    let (mut norms, mut scratch) = (vec![blst_fp::default(); values.len()], blst_fp::default());
    for (norm, value) in norms.iter_mut().zip(&mut *values) {
        let [a, b] = value.parts_mut() else { unreachable!("Fp2 has two parts") };
        scratch.set_square(b);
        scratch.negate();
        b.negate();
        norm.set_square(a);
        norm.subtract(&scratch);
    }
    invert_all_in_fp(&mut norms, |norm| norm);
    for (value, inverse) in values.iter_mut().zip(&norms) {
        value.parts_mut().iter_mut().for_each(|part| part.multiply(inverse));
    }
}

/// Inverts the non-zero element of Fp in each value, for three products each: if `P_i` is the
/// product of the elements before `v_i`, then `1/v_i = P_i / P_{i+1}` and `1/P_i = v_i / P_{i+1}`.
fn invert_all_in_fp<T>(values: &mut [T], element: impl Fn(&mut T) -> &mut blst_fp) {
    let Some((first, rest)) = values.split_first_mut() else { return };
    let mut products = vec![*element(first); rest.len() + 1];
    for (i, value) in rest.iter_mut().enumerate() {
        let (before, after) = products.split_at_mut(i + 1);
        after[0].set_product(&before[i], element(value));
    }
    let mut slots = [blst_fp::default(); 2];
    let [mut inverse, mut next] = slots.each_mut();
    inverse.set_inverse(&products[rest.len()]);
    for (value, product) in rest.iter_mut().zip(&products).rev() {
        next.set_product(inverse, element(value));
        element(value).set_product(inverse, product);
        std::mem::swap(&mut inverse, &mut next);
    }
    *element(first) = *inverse;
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
    ($mul:ident, $sqr:ident, $inverse:ident) => {
        #[inline]
        fn set_product(&mut self, a: &Self, b: &Self) {
            // SAFETY: every pointer comes from a reference to the type that blst expects.
            unsafe { $mul(self, a, b) }
        }

        #[inline]
        fn set_square(&mut self, a: &Self) {
            // SAFETY: as in `set_product`.
            unsafe { $sqr(self, a) }
        }

        #[inline]
        fn set_inverse(&mut self, a: &Self) {
            // SAFETY: as in `set_product`.
            unsafe { $inverse(self, a) }
        }

        #[inline]
        fn multiply(&mut self, a: &Self) {
            let this = &raw mut *self;
            // SAFETY: the pointers come from references, and blst lets the output be an input.
            unsafe { $mul(this, this, a) }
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

    operations!(blst_fp_mul, blst_fp_sqr, blst_fp_inverse);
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

    operations!(blst_fp2_mul, blst_fp2_sqr, blst_fp2_inverse);
}
