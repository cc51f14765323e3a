//! The ICICLE back end: an operator's own installation does the NTTs and the sums.
//!
//! Bases stay on the device. The sparse products and the pointwise steps run on the CPU.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use blstrs::{G1Affine, G1Projective, G2Affine};
use ff::{Field, PrimeField};
use parking_lot::Mutex;
use rayon::prelude::*;
use sumac_gpu_kernels::Sums;

use super::{Backend, Usage};
use crate::ffi::field::{Coordinate, fp_from_le_bytes, fp_to_le_bytes};
use crate::ffi::icicle::{
    Api, Bases, Device, FP_BYTES, Group, LIBRARIES, Projective, Scalar, Transform,
};
use crate::{BackendError, F, ProvingKey, Witness, cpu::root_of_unity, ffi::Point};

/// The installation that this process has loaded. Its symbols are global, so there is only one.
static LOADED: Mutex<Option<Installation>> = Mutex::new(None);

struct Installation {
    folder: PathBuf,
    api: &'static Api,
    /// Empty until a search has succeeded.
    devices: &'static [Device],
}

/// The devices of the installation at `path`, at least one; or a clause that says why not.
pub(crate) fn devices(path: &Path) -> Result<&'static [Device], String> {
    // An absolute path keeps the dynamic loader from searching anywhere else.
    let root =
        path.canonicalize().map_err(|error| format!("cannot open {}: {error}", path.display()))?;
    let folder = if root.join(LIBRARIES[0]).exists() || !root.join("lib").is_dir() {
        root
    } else {
        root.join("lib")
    };
    if let Some(missing) = LIBRARIES.iter().find(|name| !folder.join(name).is_file()) {
        return Err(format!("there is no {missing} in {}", folder.display()));
    }
    let mut loaded = LOADED.lock();
    let installation = match &mut *loaded {
        Some(installation) => installation,
        none => {
            let api = Api::load(&folder)?;
            none.insert(Installation { folder: folder.clone(), api, devices: &[] })
        }
    };
    if installation.folder != folder {
        let other = installation.folder.display();
        return Err(format!("another installation is already loaded, from {other}"));
    }
    if installation.devices.is_empty() {
        installation.devices = discover(installation.api, &folder.join("backend"))?;
    }
    Ok(installation.devices)
}

/// An installation with plug-ins is meant for an accelerator, and never falls back to its CPU device.
fn discover(api: &'static Api, plugins: &Path) -> Result<&'static [Device], String> {
    let accelerated = plugins.is_dir();
    if accelerated {
        api.load_plugins(plugins).map_err(|error| error.to_string())?;
    }
    let kinds = api.device_kinds().map_err(|error| error.to_string())?;
    let Some(kind) = kinds.iter().filter(|kind| (*kind != "CPU") == accelerated).min() else {
        return Err(if accelerated {
            format!(
                "no plug-in in {} could be loaded; is the GPU driver installed?",
                plugins.display()
            )
        } else {
            "it has neither a CPU device nor a `backend` folder".into()
        });
    };
    let devices = api.devices(kind).map_err(|error| error.to_string())?.leak();
    if devices.is_empty() {
        return Err(format!("it found no {kind} device"));
    }
    Ok(devices)
}

struct Icicle {
    device: &'static Device,
    keys: Vec<Resident>,
    /// Held during each call to the device.
    turn: Mutex<()>,
    busy: Mutex<Duration>,
}

struct Resident {
    key: Arc<ProvingKey>,
    a: Bases,
    b: Bases,
    hl: Bases,
    early: Bases,
}

/// Uploads the bases of `keys`.
pub(crate) fn open(
    device: &'static Device,
    keys: &[Arc<ProvingKey>],
) -> Result<Box<dyn Backend>, BackendError> {
    let upload = |key: &Arc<ProvingKey>| {
        Ok(Resident {
            key: key.clone(),
            a: device.upload(Group::G1, &encode_points(&key.a.bases))?,
            b: device.upload(Group::G2, &encode_points(&key.b.bases))?,
            hl: device.upload(Group::G1, &encode_points(&key.hl.bases))?,
            early: device.upload(Group::G1, &encode_points(key.early().bases))?,
        })
    };
    let keys = keys.iter().map(upload).collect::<Result<_, BackendError>>()?;
    Ok(Box::new(Icicle { device, keys, turn: Mutex::default(), busy: Mutex::default() }))
}

impl Icicle {
    /// Makes one call to the device. Callers take turns, so that their time is counted once.
    fn timed<T>(&self, call: impl FnOnce() -> T) -> T {
        let _turn = self.turn.lock();
        let started = Instant::now();
        let result = call();
        *self.busy.lock() += started.elapsed();
        result
    }

    /// The six transforms of the CPU's `Domain::quotient`, which has the algebra.
    fn quotient(&self, products: [Vec<F>; 3]) -> Result<Vec<F>, BackendError> {
        let (n, g) = (products[0].len(), F::MULTIPLICATIVE_GENERATOR);
        if n == 1 {
            return Ok(Vec::new());
        }
        // ICICLE's own roots of unity are other ones, so it is given the key's.
        let root = Scalar(root_of_unity(n.ilog2()).to_bytes_le());
        let ntt = |transform, shift: F, values: &[Scalar]| {
            self.timed(|| self.device.ntt(transform, &root, &Scalar(shift.to_bytes_le()), values))
        };
        let interpolate = |shift, values: &[F]| ntt(Transform::Interpolate, shift, &encode(values));
        let on_coset =
            |values| decode(&ntt(Transform::Evaluate, g, &interpolate(F::ONE, values)?)?);

        let [a, b, c] = &products;
        let ab: Vec<F> = on_coset(a)?.par_iter().zip(on_coset(b)?).map(|(a, b)| a * b).collect();
        let (p, c) = (decode(&interpolate(g, &ab)?)?, decode(&interpolate(F::ONE, c)?)?);
        let factor =
            (g.pow_vartime([n as u64]) - F::ONE).invert().expect("g is outside the domain");
        Ok(p[..n - 1].par_iter().zip(c).map(|(p, c)| (p - c) * factor).collect())
    }

    fn msm<G: Point>(&self, bases: &Bases, scalars: &[F]) -> Result<G::Curve, BackendError> {
        let scalars = encode(scalars);
        Ok(decode_point::<G>(&self.timed(|| bases.msm(&scalars))?).to_curve())
    }
}

impl Backend for Icicle {
    fn sums(&self, key: usize, witness: &Witness) -> Result<Sums, BackendError> {
        let (Resident { key, a, b, hl, .. }, z) = (&self.keys[key], witness.assignment());
        let mut scalars = self.quotient(key.r1cs().products(z))?;
        scalars.extend(key.hl.scalars(z));
        Ok(Sums {
            a: self.msm::<G1Affine>(a, &key.a.scalars(z))?,
            b: self.msm::<G2Affine>(b, &key.b.scalars(z))?,
            hl: self.msm::<G1Affine>(hl, &scalars)?,
        })
    }

    fn early_sum(&self, key: usize, values: &[F]) -> Result<G1Projective, BackendError> {
        self.msm::<G1Affine>(&self.keys[key].early, values)
    }

    /// One caller's CPU steps overlap the other's calls to the device.
    fn lanes(&self) -> usize {
        2
    }

    /// ICICLE does not say what its calls allocate.
    fn usage(&self) -> Usage {
        Usage { busy: *self.busy.lock(), ..Usage::default() }
    }
}

fn encode(values: &[F]) -> Vec<Scalar> {
    values.par_iter().map(|value| Scalar(value.to_bytes_le())).collect()
}

fn decode(values: &[Scalar]) -> Result<Vec<F>, BackendError> {
    let decoded: Option<_> = values.par_iter().map(|value| F::from_repr_vartime(value.0)).collect();
    decoded.ok_or_else(|| BackendError::Fault("ICICLE returned a number outside the field".into()))
}

fn encode_points<G: Point>(points: &[G]) -> Vec<u8> {
    let parts =
        points.par_iter().flat_map_iter(|point| point.xy().into_iter().flat_map(Coordinate::parts));
    parts.map(fp_to_le_bytes).collect::<Vec<_>>().into_flattened()
}

/// ICICLE's `(x, y, z)` is the point `(x/z, y/z)`, not Jacobian as blst's is. For `z = 0` the
/// inverse is zero, which gives `(0, 0)`: the identity, as it should be.
fn decode_point<G: Point>(point: &Projective) -> G {
    let mut chunks = point.0.as_chunks::<FP_BYTES>().0.iter();
    let [x, y, z] = [(); 3].map(|()| {
        let mut coordinate = G::Coordinate::default();
        for (part, bytes) in coordinate.parts_mut().iter_mut().zip(&mut chunks) {
            *part = fp_from_le_bytes(bytes);
        }
        coordinate
    });
    let mut affine = G::identity();
    for (out, numerator) in affine.xy_mut().into_iter().zip([x, y]) {
        out.set_inverse(&z);
        out.multiply(&numerator);
    }
    affine
}
