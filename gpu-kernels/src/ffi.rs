//! The functions of `cuda/`, and the structs that cross to them. Each side asserts their sizes.
//!
//! No function lets an exception out. One that fails has waited for all work on its card, so
//! nothing is left that reads or writes the memory it was given.

use std::ffi::{CStr, c_void};

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};

use crate::{Error, Unavailable};

// blstrs wraps blst's structs transparently, and sppark lays out its own the same way: Montgomery
// form, little-endian limbs, (0, 0) for the affine identity, and Jacobian projective points.
const _: () = {
    assert!(size_of::<Scalar>() == 32 && size_of::<blst::blst_fr>() == 32);
    assert!(size_of::<G1Affine>() == 2 * 48 && size_of::<G1Projective>() == 3 * 48);
    assert!(size_of::<G2Affine>() == 2 * 96 && size_of::<G2Projective>() == 3 * 96);
    assert!(align_of::<G1Projective>() == 8 && align_of::<G2Projective>() == 8);
    assert!(size_of::<Status>() == 256 && size_of::<Region>() == 16);
    assert!(size_of::<Installation>() == 12 && size_of::<Properties>() == 272);
    assert!(size_of::<Plan>() == 24 && size_of::<Forms>() == 40);
};

/// Ours, and no `cudaError_t`.
const NOT_COMPILED: i32 = -1;
const MEMORY_ALLOCATION: i32 = 2;
pub const STUB_LIBRARY: i32 = 34;
pub const INSUFFICIENT_DRIVER: i32 = 35;
pub const NO_DEVICE: i32 = 100;

/// A stream, an event or a set of twiddles, which only the other side looks into.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Handle(*mut c_void);

// SAFETY: CUDA streams and events may be used from any thread, several at once, and each call selects
// their device for its own thread. Twiddles are a table of card addresses that never changes.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

#[repr(C)]
#[must_use]
pub struct Status {
    code: i32,
    lost: i32,
    message: [u8; 248],
}

impl Status {
    pub fn check(self) -> Result<(), Error> {
        let message = || text(&self.message);
        match self.code {
            0 => Ok(()),
            NOT_COMPILED => Err(Unavailable::NotCompiled.into()),
            // Without room for a context, even waiting fails, but that is not for good.
            MEMORY_ALLOCATION => Err(Error::OutOfMemory(message())),
            code if self.lost != 0 => Err(Error::Lost { code, message: message() }),
            code => Err(Error::Failed { code, message: message() }),
        }
    }
}

/// The C string at the start of `bytes`.
pub fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

#[repr(C)]
#[derive(Default)]
pub struct Installation {
    pub driver_version: i32,
    pub runtime_version: i32,
    pub devices: i32,
}

#[repr(C)]
pub struct Properties {
    pub name: [u8; 256],
    pub memory_bytes: u64,
    pub architecture: u32,
    pub multiprocessors: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Region {
    pub start: *mut c_void,
    pub bytes: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Plan {
    pub points: u32,
    pub window_bits: u32,
    pub windows: u32,
    pub sets: u32,
    pub segments: u32,
    pub partition_bits: u32,
}

/// Our MSM is a sort, an accumulation and a reduction, which are queued in that order.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Step {
    DirectSort,
    PartitionedSort,
    SchoolbookAccumulation,
    KaratsubaAccumulation,
    SchoolbookReduction,
    KaratsubaReduction,
}

#[repr(C)]
pub struct Forms {
    pub starts: *const u32,
    pub terms: *const [u32; 2],
    pub coefficients: *const Scalar,
    pub schedule: *const u32,
    pub count: usize,
}

/// Declares the functions or, in a build without CUDA, defines each to say so.
macro_rules! exported {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?);)*) => {
        #[cfg(cuda)]
        unsafe extern "C" {
            $(pub fn $name($($argument: $type),*) -> Status;)*
        }
        $(
            #[cfg(not(cuda))]
            #[allow(clippy::too_many_arguments, reason = "these are the C signatures")]
            pub unsafe fn $name($(_: $type),*) -> Status {
                Status { code: NOT_COMPILED, lost: 0, message: [0; 248] }
            }
        )*
    };
}

exported! {
    // cuda/runtime.cu
    fn sumac_installation(out: *mut Installation);
    fn sumac_properties(device: i32, out: *mut Properties);
    fn sumac_free_bytes(device: i32, out: *mut usize);
    fn sumac_allocate(device: i32, bytes: usize, out: *mut *mut c_void);
    fn sumac_free(device: i32, memory: *mut c_void);
    fn sumac_allocate_pinned(device: i32, bytes: usize, out: *mut *mut c_void);
    fn sumac_free_pinned(device: i32, memory: *mut c_void);
    fn sumac_stream_create(device: i32, out: *mut Handle);
    fn sumac_stream_destroy(stream: Handle);
    fn sumac_stream_wait(stream: Handle);
    fn sumac_copy(stream: Handle, to: *mut c_void, from: *const c_void, bytes: usize);
    fn sumac_event_create(device: i32, out: *mut Handle);
    fn sumac_event_destroy(device: i32, event: Handle);
    fn sumac_event_record(stream: Handle, event: Handle);
    fn sumac_event_wait(device: i32, event: Handle);
    fn sumac_event_elapsed(device: i32, start: Handle, end: Handle, milliseconds: *mut f32);

    // cuda/sparse.cu
    fn sumac_evaluate_forms(
        stream: Handle, forms: Forms, witness: *const Scalar, values: *mut Scalar,
    );
    fn sumac_gather(
        stream: Handle, source: *const Scalar, indices: *const u32, count: usize,
        padded_count: usize, out: *mut Scalar,
    );

    // cuda/ntt.cu
    fn sumac_twiddle_bytes(out: *mut usize);
    fn sumac_twiddles_create(device: i32, memory: Region, out: *mut Handle);
    fn sumac_twiddles_destroy(twiddles: Handle);
    fn sumac_ntt(
        stream: Handle, twiddles: Handle, values: *mut Scalar, log_size: u32, inverse: bool,
    );
    fn sumac_quotient(
        stream: Handle, twiddles: Handle, abc: *mut Scalar, log_size: u32, scale: *const Scalar,
        h: *mut Scalar,
    );

    // cuda/msm/
    fn sumac_stock_scratch_bytes(group: u32, points: usize, multiprocessors: u32, out: *mut usize);
    fn sumac_stock_msm(
        stream: Handle, group: u32, bases: *const c_void, scalars: *const Scalar, points: usize,
        scratch: Region, jacobian_out: *mut c_void,
    );
    fn sumac_build_table(
        stream: Handle, group: u32, bases: *const c_void, points: u32, doublings: u32, rows: u32,
        table: *mut c_void,
    );
    fn sumac_msm_scratch_bytes(group: u32, plan: Plan, out: *mut usize);
    fn sumac_msm_queue(
        stream: Handle, group: u32, plan: Plan, step: Step, bases: *const c_void,
        table: *const c_void, scalars: *const Scalar, scratch: Region, sums_out: *mut c_void,
    );
    fn sumac_msm_finish(group: u32, plan: Plan, sums: *const c_void, jacobian_out: *mut c_void);

    // cuda/trials/
    fn sumac_trial_multiply(
        stream: Handle, multiprocessors: u32, pairs: *mut G1Affine, count: u32, rounds: u32,
        float_warps: u32, taken: *mut u32,
    );
    fn sumac_trial_batch_affine(
        stream: Handle, points: *const G1Affine, pairs: *const [u32; 2], threads: u32, batch: u32,
        sums: *mut G1Affine,
    );
}
