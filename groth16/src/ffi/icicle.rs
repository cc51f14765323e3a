//! ICICLE's C interface, loaded at run time. The layouts are those of its version 4.0 headers.
//!
//! Every number crosses as canonical little-endian bytes, never in Montgomery form.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::BackendError;

/// In the order of loading: each needs the symbols of those before it.
pub(crate) const LIBRARIES: [&str; 3] =
    ["libicicle_device.so", "libicicle_field_bls12_381.so", "libicicle_curve_bls12_381.so"];

/// The size of an element of Fp.
pub(crate) const FP_BYTES: usize = 48;

/// An element of the scalar field.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(crate) struct Scalar(pub [u8; 32]);

/// Homogeneous `x`, `y` and `z`, end to end. A point of G1 fills the first half.
#[repr(C, align(16))]
pub(crate) struct Projective(pub [u8; 6 * FP_BYTES]);

/// A group, numbered by the degree of its coordinates over Fp.
#[derive(Clone, Copy)]
pub(crate) enum Group {
    G1 = 1,
    G2 = 2,
}

/// The two transforms that the quotient needs.
#[derive(Clone, Copy)]
pub(crate) enum Transform {
    /// From coefficients in bit-reversed order to values in natural order.
    Evaluate,
    /// The inverse.
    Interpolate,
}

#[repr(C)]
struct RawDevice {
    kind: [u8; 64],
    id: c_int,
}

#[derive(Default)]
#[repr(C)]
struct MsmConfig {
    stream: usize,
    precompute_factor: c_int,
    c: c_int,
    bitsize: c_int,
    batch_size: c_int,
    are_points_shared_in_batch: bool,
    are_scalars_on_device: bool,
    are_scalars_montgomery_form: bool,
    are_points_on_device: bool,
    are_points_montgomery_form: bool,
    are_results_on_device: bool,
    is_async: bool,
    ext: usize,
}

#[derive(Default)]
#[repr(C)]
struct NttConfig {
    stream: usize,
    coset_gen: [u8; 32],
    batch_size: c_int,
    columns_batch: bool,
    ordering: c_int,
    are_inputs_on_device: bool,
    are_outputs_on_device: bool,
    is_async: bool,
    ext: usize,
}

#[derive(Default)]
#[repr(C)]
struct DomainConfig {
    stream: usize,
    is_async: bool,
    ext: usize,
}

type Msm =
    unsafe extern "C" fn(*const Scalar, *const c_void, c_int, &MsmConfig, &mut Projective) -> c_int;

/// An installation's entry points.
pub(crate) struct Api {
    load_backend: unsafe extern "C" fn(*const c_char, bool) -> c_int,
    registered_devices: unsafe extern "C" fn(*mut u8, usize) -> c_int,
    set_device: unsafe extern "C" fn(&RawDevice) -> c_int,
    device_count: unsafe extern "C" fn(&mut c_int) -> c_int,
    malloc: unsafe extern "C" fn(&mut *mut c_void, usize) -> c_int,
    free: unsafe extern "C" fn(*mut c_void) -> c_int,
    copy_to_device: unsafe extern "C" fn(*mut c_void, *const u8, usize) -> c_int,
    init_domain: unsafe extern "C" fn(&Scalar, &DomainConfig) -> c_int,
    release_domain: unsafe extern "C" fn() -> c_int,
    ntt: unsafe extern "C" fn(*const Scalar, c_int, c_int, &NttConfig, *mut Scalar) -> c_int,
    msm_g1: Msm,
    msm_g2: Msm,
}

impl Api {
    /// Loads the three libraries from `folder`. Once they are accepted they are never unloaded,
    /// because ICICLE keeps threads and registries that point into them.
    pub fn load(folder: &Path) -> Result<&'static Self, String> {
        let open = |name: &str| {
            // SAFETY: loading runs the library's own code, which the operator chose to trust.
            unsafe { Library::open(Some(folder.join(name)), RTLD_NOW | RTLD_GLOBAL) }
                .map_err(|error| format!("cannot load {name}: {error}"))
        };
        let libraries = [open(LIBRARIES[0])?, open(LIBRARIES[1])?, open(LIBRARIES[2])?];
        macro_rules! symbol {
            ($library:literal, $name:literal) => {{
                // SAFETY: the field that this fills has the type that ICICLE declares for the name.
                let symbol = unsafe { libraries[$library].get($name.as_bytes()) };
                *symbol.map_err(|_| format!("{} has no function {}", LIBRARIES[$library], $name))?
            }};
        }
        let api = Self {
            load_backend: symbol!(0, "icicle_load_backend"),
            registered_devices: symbol!(0, "icicle_get_registered_devices"),
            set_device: symbol!(0, "icicle_set_device"),
            device_count: symbol!(0, "icicle_get_device_count"),
            malloc: symbol!(0, "icicle_malloc"),
            free: symbol!(0, "icicle_free"),
            copy_to_device: symbol!(0, "icicle_copy_to_device"),
            init_domain: symbol!(1, "bls12_381_ntt_init_domain"),
            release_domain: symbol!(1, "bls12_381_ntt_release_domain"),
            ntt: symbol!(1, "bls12_381_ntt"),
            msm_g1: symbol!(2, "bls12_381_msm"),
            msm_g2: symbol!(2, "bls12_381_g2_msm"),
        };
        std::mem::forget(libraries);
        Ok(Box::leak(Box::new(api)))
    }

    /// Loads the device plug-ins under `folder`. Success means only that the folder was read: the
    /// evidence that one loaded is a new entry in [`device_kinds`](Self::device_kinds).
    pub fn load_plugins(&self, folder: &Path) -> Result<(), BackendError> {
        let path = CString::new(folder.as_os_str().as_bytes())
            .map_err(|error| BackendError::Fault(error.to_string()))?;
        // SAFETY: the path ends in a NUL and outlives the call.
        check("loading plug-ins", unsafe { (self.load_backend)(path.as_ptr(), true) })
    }

    /// The kinds of device that are registered, such as `CPU` and `CUDA`.
    pub fn device_kinds(&self) -> Result<Vec<String>, BackendError> {
        let mut list = [0; 256];
        // SAFETY: ICICLE writes at most the length that it is given.
        check("listing devices", unsafe {
            (self.registered_devices)(list.as_mut_ptr(), list.len())
        })?;
        Ok(text(&list).split_terminator(',').map(str::to_owned).collect())
    }

    /// Every device of a kind, which must be registered: ICICLE throws on any other.
    pub fn devices(&'static self, kind: &str) -> Result<Vec<Device>, BackendError> {
        let mut name = [0; 64];
        name[..63].iter_mut().zip(kind.bytes()).for_each(|(slot, byte)| *slot = byte);
        let device =
            |id| Device { api: self, raw: RawDevice { kind: name, id }, log_domain: 0.into() };
        device(0).enter()?;
        let mut count = 0;
        // SAFETY: the one argument is a reference.
        check("counting devices", unsafe { (self.device_count)(&mut count) })?;
        Ok((0..count).map(device).collect())
    }
}

/// One of ICICLE's devices. There must be only one value for each, as it guards the NTT domain.
pub(crate) struct Device {
    api: &'static Api,
    raw: RawDevice,
    /// The size of the device's one table of twiddles; 0 if it has none.
    log_domain: parking_lot::Mutex<u32>,
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ICICLE's {} device {}", text(&self.raw.kind), self.raw.id)
    }
}

impl Device {
    /// ICICLE's current device belongs to the thread, so every operation starts by setting it.
    fn enter(&self) -> Result<&Api, BackendError> {
        // SAFETY: the one argument is a reference, and the name in it ends in a NUL.
        check("selecting the device", unsafe { (self.api.set_device)(&self.raw) })?;
        Ok(self.api)
    }

    /// Copies affine points, each `x` then `y`, to the device.
    pub fn upload(&'static self, group: Group, points: &[u8]) -> Result<Bases, BackendError> {
        let count = points.len() / (2 * FP_BYTES * group as usize);
        let mut bases = Bases { device: self, group, address: 0, count };
        if count > 0 {
            let (api, mut pointer) = (self.enter()?, null_mut());
            // SAFETY: the first argument is a reference.
            check("allocating", unsafe { (api.malloc)(&mut pointer, points.len()) })?;
            bases.address = pointer.expose_provenance();
            // SAFETY: source and destination both have this many bytes.
            check("uploading", unsafe {
                (api.copy_to_device)(pointer, points.as_ptr(), points.len())
            })?;
        }
        Ok(bases)
    }

    /// Transforms `values` over the coset `shift · ω^j`. Their number is a power of two, at least 2,
    /// and `root` is the `ω` of that order.
    pub fn ntt(
        &self,
        transform: Transform,
        root: &Scalar,
        shift: &Scalar,
        values: &[Scalar],
    ) -> Result<Vec<Scalar>, BackendError> {
        assert!(values.len() >= 2 && values.len().is_power_of_two());
        let (mut log_domain, api) = (self.log_domain.lock(), self.enter()?);
        // A table serves every smaller size. ICICLE ignores a second one unless the first is freed.
        if *log_domain < values.len().ilog2() {
            if std::mem::take(&mut *log_domain) > 0 {
                // SAFETY: the lock shows that no transform is using the table.
                check("freeing the NTT domain", unsafe { (api.release_domain)() })?;
            }
            // SAFETY: both arguments are references.
            check("making the NTT domain", unsafe {
                (api.init_domain)(root, &DomainConfig::default())
            })?;
            *log_domain = values.len().ilog2();
        }
        let (direction, ordering) = match transform {
            Transform::Evaluate => (0, 2),    // kForward, kRN
            Transform::Interpolate => (1, 1), // kInverse, kNR
        };
        let config =
            NttConfig { coset_gen: shift.0, batch_size: 1, ordering, ..Default::default() };
        let (size, mut output) = (length(values.len())?, vec![Scalar::default(); values.len()]);
        // SAFETY: both arrays are on the host and have `size` elements, which the table covers.
        check("an NTT", unsafe {
            (api.ntt)(values.as_ptr(), size, direction, &config, output.as_mut_ptr())
        })?;
        Ok(output)
    }
}

/// Affine points in a device's memory.
pub(crate) struct Bases {
    device: &'static Device,
    group: Group,
    /// Of the allocation; 0 if there is none.
    address: usize,
    count: usize,
}

impl Bases {
    /// `Σ scalars[i] · bases[i]`.
    pub fn msm(&self, scalars: &[Scalar]) -> Result<Projective, BackendError> {
        assert_eq!(scalars.len(), self.count, "one scalar for each base");
        let mut sum = Projective([0; 6 * FP_BYTES]);
        if self.count > 0 {
            let api = self.device.enter()?;
            let msm = match self.group {
                Group::G1 => api.msm_g1,
                Group::G2 => api.msm_g2,
            };
            let config = MsmConfig {
                precompute_factor: 1,
                batch_size: 1,
                are_points_shared_in_batch: true,
                are_points_on_device: true,
                ..Default::default()
            };
            let count = length(self.count)?;
            // SAFETY: both arrays have `count` elements, and `sum` has room for either group.
            check("an MSM", unsafe {
                msm(scalars.as_ptr(), self.pointer(), count, &config, &mut sum)
            })?;
        }
        Ok(sum)
    }

    fn pointer(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

impl Drop for Bases {
    fn drop(&mut self) {
        if self.address != 0
            && let Ok(api) = self.device.enter()
        {
            // SAFETY: this value owns the allocation, and every call that used it has returned.
            unsafe { (api.free)(self.pointer()) };
        }
    }
}

/// The C string at the start of `bytes`.
fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

fn length(count: usize) -> Result<c_int, BackendError> {
    count
        .try_into()
        .map_err(|_| BackendError::Fault(format!("ICICLE cannot take {count} elements")))
}

/// Interprets an `eIcicleError`.
fn check(action: &str, code: c_int) -> Result<(), BackendError> {
    let message = |what: &str| format!("ICICLE reported {what} (code {code}) in {action}");
    match code {
        0 => Ok(()),
        2 | 4 => Err(BackendError::OutOfMemory(message("a failed allocation"))),
        1 => Err(BackendError::Fault(message("an invalid device"))),
        10 => Err(BackendError::Fault(message("an unimplemented function"))),
        13 => Err(BackendError::Fault(message("a failed licence check"))),
        _ => Err(BackendError::Fault(message("an error"))),
    }
}
