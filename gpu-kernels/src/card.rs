//! An open card, its streams, and the events that time them.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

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
        Ok(Self(Arc::new(Shared {
            device,
            stream,
            allocated_bytes: 0.into(),
            peak_bytes: 0.into(),
        })))
    }

    /// What the card is.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits for all the work that has been queued.
    pub fn wait(&self) -> Result<(), Error> {
        self.0.stream.wait()
    }

    /// The memory that no process is using.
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

// SAFETY: CUDA streams may be used from any thread, several at once, and each call selects the
// stream's device for its own thread.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn new(device: &Device) -> Result<Self, Error> {
        let mut handle = null_mut();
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

struct Event {
    device: i32,
    handle: ffi::Handle,
}

// SAFETY: CUDA events may be used from any thread.
unsafe impl Send for Event {}

impl Event {
    fn new(card: &Card) -> Result<Self, Error> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { ffi::sumac_event_create(card.id(), &mut handle) }.check()?;
        Ok(Self { device: card.id(), handle })
    }

    fn record(&mut self, stream: &Stream) -> Result<(), Error> {
        // SAFETY: the stream and the event are live.
        unsafe { ffi::sumac_event_record(stream.0, self.handle) }.check()
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live, and is not used again.
        let _ = unsafe { ffi::sumac_event_destroy(self.device, self.handle) };
    }
}

/// Marks a stretch of a stream's work, to wait for it and learn how long the card took.
pub(crate) struct Stopwatch {
    start: Event,
    end: Event,
}

impl Stopwatch {
    pub fn new(card: &Card) -> Result<Self, Error> {
        Ok(Self { start: Event::new(card)?, end: Event::new(card)? })
    }

    pub fn start(&mut self, stream: &Stream) -> Result<(), Error> {
        self.start.record(stream)
    }

    pub fn stop(&mut self, stream: &Stream) -> Result<(), Error> {
        self.end.record(stream)
    }

    /// Sleeps until the card passes the stop mark. Later work on the stream is not waited for.
    pub fn wait(&self) -> Result<Duration, Error> {
        let (Self { start, end }, mut milliseconds) = (self, 0.0);
        // SAFETY: both events are live, and the pointer is to a live float.
        unsafe { ffi::sumac_event_wait(end.device, start.handle, end.handle, &mut milliseconds) }
            .check()?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}
