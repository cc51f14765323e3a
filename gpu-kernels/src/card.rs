//! An open card, and its streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Device, Error, Unavailable, devices, ffi};

/// An open card. Clones share it.
///
/// Every kernel is queued on one stream, so work runs in the order in which it was asked for, and
/// two kernels never touch a buffer at once.
#[derive(Clone)]
pub struct Card(Arc<Shared>);

struct Shared {
    device: Device,
    stream: Stream,
    allocated_bytes: AtomicU64,
    peak_bytes: AtomicU64,
}

impl Card {
    /// Opens the card with this [`Device::ordinal`], and touches no other.
    pub fn open(ordinal: usize) -> Result<Self, Error> {
        let found = devices()?.into_iter().find(|device| device.ordinal == ordinal);
        let device = found.ok_or(Unavailable::NoDevice)?;
        let stream = Stream::new(&device)?;
        let (allocated_bytes, peak_bytes) = Default::default();
        Ok(Self(Arc::new(Shared { device, stream, allocated_bytes, peak_bytes })))
    }

    /// The card's name and properties.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits for all the work that has been queued.
    pub fn wait(&self) -> Result<(), Error> {
        self.0.stream.wait()
    }

    /// Asks CUDA how many bytes of the card's memory no process is using.
    pub fn free_bytes(&self) -> Result<u64, Error> {
        let mut bytes = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { ffi::sumac_free_bytes(self.id(), &mut bytes) }.check()?;
        Ok(bytes as u64)
    }

    /// The most memory that this card's buffers have held at once. CUDA's own is not counted.
    pub fn peak_bytes(&self) -> u64 {
        self.0.peak_bytes.load(Relaxed)
    }

    pub(crate) fn id(&self) -> i32 {
        self.0.device.ordinal as i32
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.0.stream
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn count_allocation(&self, bytes: usize) {
        let before = self.0.allocated_bytes.fetch_add(bytes as u64, Relaxed);
        self.0.peak_bytes.fetch_max(before + bytes as u64, Relaxed);
    }

    pub(crate) fn count_free(&self, bytes: usize) {
        self.0.allocated_bytes.fetch_sub(bytes as u64, Relaxed);
    }
}

/// A queue of work on a card.
pub(crate) struct Stream(ffi::Handle);

impl Stream {
    pub fn new(device: &Device) -> Result<Self, Error> {
        let mut handle = ffi::Handle::default();
        // SAFETY: the pointer is to a live handle.
        unsafe { ffi::sumac_stream_create(device.ordinal as i32, &mut handle) }.check()?;
        Ok(Self(handle))
    }

    pub fn handle(&self) -> ffi::Handle {
        self.0
    }

    pub fn wait(&self) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { ffi::sumac_stream_wait(self.0) }.check()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and is not used again. CUDA lets queued work finish.
        let _ = unsafe { ffi::sumac_stream_destroy(self.0) };
    }
}
