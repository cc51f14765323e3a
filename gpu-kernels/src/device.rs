//! Finding the cards, or the exact reason why there is none. This opens none of them.

use crate::{ARCHITECTURES, Error, Unavailable, ffi};

/// A card that this build has code for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// CUDA's number for the card, among those that `CUDA_VISIBLE_DEVICES` leaves.
    pub ordinal: usize,
    /// The product's name.
    pub name: String,
    /// The card's compute capability, where 90 means sm_90.
    pub architecture: u32,
    /// The number of streaming multiprocessors on the card.
    pub multiprocessors: u32,
    /// The card's total memory, in use or free.
    pub memory_bytes: u64,
}

/// Returns the usable cards, at least one, or the reason why there is none.
pub fn devices() -> Result<Vec<Device>, Unavailable> {
    let mut installation = ffi::Installation::default();
    // SAFETY: the pointer is to a live struct of the declared layout.
    let status = unsafe { ffi::sumac_installation(&mut installation) };
    status.check().map_err(|error| explain(error, &installation))?;

    let described = (0..installation.devices).map(describe).collect::<Result<Vec<_>, _>>();
    let all = described.map_err(|error| explain(error, &installation))?;
    let (usable, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|device| runs_on(ARCHITECTURES, device.architecture));
    match others.into_iter().next() {
        _ if !usable.is_empty() => Ok(usable),
        Some(Device { name, architecture, .. }) => {
            Err(Unavailable::Architecture { name, architecture })
        }
        None => Err(Unavailable::NoDevice),
    }
}

fn describe(ordinal: i32) -> Result<Device, Error> {
    let mut found =
        ffi::Properties { name: [0; 256], memory_bytes: 0, architecture: 0, multiprocessors: 0 };
    // SAFETY: the pointer is to a live struct of the declared layout.
    unsafe { ffi::sumac_properties(ordinal, &mut found) }.check()?;
    Ok(Device {
        ordinal: ordinal as usize,
        name: ffi::text(&found.name),
        architecture: found.architecture,
        multiprocessors: found.multiprocessors,
        memory_bytes: found.memory_bytes,
    })
}

/// CUDA gives one error for a missing driver and an old one; the driver's version tells which.
fn explain(error: Error, installation: &ffi::Installation) -> Unavailable {
    let (driver, runtime) = (installation.driver_version, installation.runtime_version);
    match error {
        Error::Unavailable(why) => why,
        Error::Failed { code: ffi::NO_DEVICE, .. } => Unavailable::NoDevice,
        Error::Failed { code: ffi::STUB_LIBRARY, .. } => Unavailable::NoDriver,
        Error::Failed { code: ffi::INSUFFICIENT_DRIVER, .. } => match driver {
            0 => Unavailable::NoDriver,
            _ => Unavailable::DriverTooOld { driver, runtime },
        },
        other => Unavailable::Driver(other.to_string()),
    }
}

/// Machine code runs on later cards of its own generation, and PTX on any later card.
fn runs_on(built: &[u32], card: u32) -> bool {
    let machine_code = built.iter().any(|&target| target / 10 == card / 10 && target <= card);
    machine_code || built.last().is_some_and(|&ptx| ptx <= card)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_on_its_own_generation_and_ptx_on_later_ones() {
        for card in [80, 86, 89, 90, 100, 120] {
            assert!(runs_on(&[80, 89, 90], card), "sm_{card}");
        }
        assert!(!runs_on(&[80, 89, 90], 75));
        assert!(!runs_on(&[89, 90], 86));
        assert!(!runs_on(&[80, 120], 90));
        assert!(!runs_on(&[], 90));
    }

    #[test]
    fn a_missing_driver_is_told_from_an_old_one() {
        let with_driver = |driver_version| {
            let error = Error::Failed { code: ffi::INSUFFICIENT_DRIVER, message: String::new() };
            explain(
                error,
                &ffi::Installation { driver_version, runtime_version: 13000, devices: 0 },
            )
        };
        assert_eq!(with_driver(0), Unavailable::NoDriver);
        assert_eq!(
            with_driver(12040).to_string(),
            "the NVIDIA driver is too old: it supports CUDA 12.4, and this build needs 13.0"
        );
    }
}
