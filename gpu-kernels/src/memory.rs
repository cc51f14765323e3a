//! Card memory and pinned host memory, each freed when dropped.
//!
//! Freeing waits for the card, so a buffer may be dropped while a kernel that uses it is queued.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;

use blstrs::{G1Affine, G2Affine, Scalar};

use crate::card::Stream;
use crate::error::require;
use crate::timeline::Event;
use crate::{Card, Error, ffi};

/// A type that can be copied to a card and back.
///
/// # Safety
///
/// It must have no padding and no pointers, and every bit pattern must be a value of it.
pub unsafe trait Plain: Copy + Default + Send + Sync + 'static {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: each is an integer, or an array of them, however wrapped.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, u32, [u32; 2], Scalar, G1Affine, G2Affine);

fn bytes_of<T>(len: usize) -> Result<usize, Error> {
    len.checked_mul(size_of::<T>()).ok_or(Error::Invalid("the buffer's size overflows"))
}

/// An array in a card's memory.
pub struct Buffer<T> {
    card: Card,
    /// An address on the card, never dereferenced here. Null if `len` is 0.
    start: *mut T,
    len: usize,
}

// SAFETY: the address means the same to every thread, and the host never reads through it.
unsafe impl<T: Plain> Send for Buffer<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Plain> Sync for Buffer<T> {}

impl<T: Plain> Buffer<T> {
    /// Allocates room for `len` values, which are arbitrary until written.
    pub fn new(card: &Card, len: usize) -> Result<Self, Error> {
        let (bytes, mut start) = (bytes_of::<T>(len)?, null_mut());
        if bytes > 0 {
            // SAFETY: the pointer is to a live pointer.
            unsafe { ffi::sumac_allocate(card.id(), bytes, &mut start) }.check()?;
        }
        card.count_allocation(bytes);
        Ok(Self { card: card.clone(), start: start.cast(), len })
    }

    /// Copies `values` into a new buffer on `card`.
    pub fn from_slice(card: &Card, values: &[T]) -> Result<Self, Error> {
        let buffer = Self::new(card, values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// The number of values that the buffer holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the buffer holds no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Overwrites the first values, after the work already queued.
    pub fn write(&self, values: &[T]) -> Result<(), Error> {
        require(values.len() <= self.len, "the buffer is too short")?;
        let (stream, from) = (self.card.stream().handle(), values.as_ptr().cast());
        // SAFETY: both sides hold that many bytes, and `values` outlives the wait.
        unsafe { ffi::sumac_copy(stream, self.start.cast(), from, size_of_val(values)) }.check()?;
        self.card.wait()
    }

    /// Copies the values to the host, after the work already queued.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let mut values = vec![T::default(); self.len];
        let (stream, bytes) = (self.card.stream().handle(), size_of_val(values.as_slice()));
        // SAFETY: both sides hold that many bytes, any of which make a `T`, and `values` outlives
        // the wait.
        unsafe { ffi::sumac_copy(stream, values.as_mut_ptr().cast(), self.start.cast(), bytes) }
            .check()?;
        self.card.wait()?;
        Ok(values)
    }

    /// Part of the buffer. Panics if `range` is out of bounds.
    pub(crate) fn span(&self, Range { start, end }: Range<usize>) -> Span<'_, T> {
        assert!(start <= end && end <= self.len, "{start}..{end} is outside 0..{}", self.len);
        Span { buffer: self, start, len: end - start }
    }

    pub(crate) fn whole(&self) -> Span<'_, T> {
        self.span(0..self.len)
    }

    /// The whole buffer, if it was made on `card`, whose stream orders the uses of it.
    pub(crate) fn span_on(&self, card: &Card) -> Result<Span<'_, T>, Error> {
        require(self.card.is(card), "the buffer belongs to another card")?;
        Ok(self.whole())
    }

    pub(crate) fn address(&self) -> *mut T {
        self.start
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if !self.start.is_null() {
            // SAFETY: the memory came from `sumac_allocate`, and is not used again. This fails only
            // on a lost card, whose memory returns when the process ends.
            let _ = unsafe { ffi::sumac_free(self.card.id(), self.start.cast()) };
        }
        self.card.count_free(self.len * size_of::<T>());
    }
}

/// Consecutive values of a [`Buffer`], for a kernel to read or write.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a, T> {
    buffer: &'a Buffer<T>,
    start: usize,
    len: usize,
}

impl<T> Span<'_, T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn address(&self) -> *mut T {
        self.buffer.start.wrapping_add(self.start)
    }

    pub fn region(&self) -> ffi::Region {
        ffi::Region { start: self.address().cast(), bytes: self.len * size_of::<T>() }
    }
}

/// Host memory that the card reaches directly. No reference to its contents is ever made, because
/// the card may be using them.
pub(crate) struct Pinned {
    card: Card,
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: the memory is owned, and any thread may use or free it.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(card: &Card, bytes: usize) -> Result<Self, Error> {
        let mut start = null_mut();
        // SAFETY: the pointer is to a live pointer.
        unsafe { ffi::sumac_allocate_pinned(card.id(), bytes.max(1), &mut start) }.check()?;
        Ok(Self { card: card.clone(), start, bytes })
    }

    pub fn address(&self) -> *mut c_void {
        self.start
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory came from `sumac_allocate_pinned`, and is not used again.
        let _ = unsafe { ffi::sumac_free_pinned(self.card.id(), self.start) };
    }
}

/// A buffer that is filled through pinned memory on a stream of its own, while the card computes.
pub(crate) struct Inbox<T> {
    buffer: Buffer<T>,
    staging: Pinned,
    stream: Stream,
    arrived: Event,
}

impl<T: Plain> Inbox<T> {
    pub fn new(card: &Card, len: usize) -> Result<Self, Error> {
        Ok(Self {
            buffer: Buffer::new(card, len)?,
            staging: Pinned::new(card, bytes_of::<T>(len)?)?,
            stream: Stream::new(card.device())?,
            arrived: Event::new(card)?,
        })
    }

    /// Copies `values` to the card. Kernels that read the previous values must have finished.
    pub fn receive(&mut self, values: &[T]) -> Result<Span<'_, T>, Error> {
        let (staging, bytes) = (self.staging.start, size_of_val(values));
        require(bytes <= self.staging.bytes, "the buffer is too short")?;
        // SAFETY: the staging memory holds that many bytes, and the last copy from it was waited
        // for below or, if it failed, by the call that failed.
        unsafe { staging.copy_from_nonoverlapping(values.as_ptr().cast(), bytes) };

        // SAFETY: both sides hold that many bytes, and are freed only after waiting for the card.
        unsafe { ffi::sumac_copy(self.stream.handle(), self.buffer.start.cast(), staging, bytes) }
            .check()?;
        self.arrived.record(&self.stream)?;
        self.arrived.wait()?;
        Ok(self.buffer.span(0..values.len()))
    }
}
