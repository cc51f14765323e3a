//! What an operator may override.

use std::env;

use crate::{Error, MsmKind};

/// How a [`Prover`](crate::Prover) is set up. The default leaves everything to the card.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// `SUMAC_CUDA_MSM` skips calibration and uses this MSM everywhere, Sumac's by its plain method.
    pub msm: Option<MsmKind>,
    /// `SUMAC_CUDA_TABLE_MB` gives tables at most this many bytes, however much memory is free.
    pub table_bytes: Option<u64>,
    /// `SUMAC_CUDA_CORRUPT_PROOF`, a fault drill, damages the resident key just before the process's
    /// Nth proof, counted from 1. The key's sums are then wrong until it is loaded again.
    pub corrupt_proof: Option<u64>,
    /// `SUMAC_CUDA_CORRUPT_MSM`, a fault drill, makes every sum of these MSMs wrong, as a defect would.
    pub corrupt_msms: &'static [MsmKind],
}

impl Settings {
    /// Reads the environment. A variable that is unset or empty keeps its default.
    pub fn from_env() -> Result<Self, Error> {
        Self::parse(|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    fn parse(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let msm = read(&lookup, "SUMAC_CUDA_MSM", "auto, sumac or sppark", |value| match value {
            "auto" => Some(None),
            "sumac" => Some(Some(MsmKind::Sumac)),
            "sppark" => Some(Some(MsmKind::Sppark)),
            _ => None,
        })?;
        let table_bytes = read(&lookup, "SUMAC_CUDA_TABLE_MB", "a whole number of MiB", |value| {
            value.parse::<u64>().ok()?.checked_mul(1 << 20)
        })?;
        let corrupt_proof = read(&lookup, "SUMAC_CUDA_CORRUPT_PROOF", "a count from 1", |value| {
            value.parse().ok().filter(|&number| number > 0)
        })?;
        let kinds = |value: &str| match value {
            "sumac" => Some(&[MsmKind::Sumac][..]),
            "sppark" => Some(&[MsmKind::Sppark][..]),
            "both" => Some(&MsmKind::ALL[..]),
            _ => None,
        };
        let corrupt_msms = read(&lookup, "SUMAC_CUDA_CORRUPT_MSM", "sumac, sppark or both", kinds)?
            .unwrap_or_default();
        Ok(Self { msm: msm.flatten(), table_bytes, corrupt_proof, corrupt_msms })
    }
}

fn read<T>(
    lookup: impl Fn(&str) -> Option<String>,
    name: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let value = lookup(name).filter(|value| !value.is_empty());
    value.map(|value| parse(&value).ok_or(Error::Setting { name, value, expected })).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variable: &str, value: &str) -> Result<Settings, Error> {
        Settings::parse(|name| (name == variable).then(|| value.into()))
    }

    #[test]
    fn good_values_are_understood() {
        assert_eq!(with("SUMAC_CUDA_MSM", "auto"), Ok(Settings::default()));
        assert_eq!(with("SUMAC_CUDA_MSM", ""), Ok(Settings::default()));
        assert_eq!(with("SUMAC_CUDA_MSM", "sppark").unwrap().msm, Some(MsmKind::Sppark));
        assert_eq!(with("SUMAC_CUDA_TABLE_MB", "0").unwrap().table_bytes, Some(0));
        assert_eq!(with("SUMAC_CUDA_TABLE_MB", "3").unwrap().table_bytes, Some(3 << 20));
    }

    #[test]
    fn a_bad_value_is_refused_with_its_name_and_the_alternatives() {
        assert_eq!(
            with("SUMAC_CUDA_MSM", "fast").unwrap_err().to_string(),
            r#"SUMAC_CUDA_MSM is "fast"; expected auto, sumac or sppark"#
        );
        for value in ["-1", "1.5", "2G", "18446744073709551615"] {
            assert!(matches!(with("SUMAC_CUDA_TABLE_MB", value), Err(Error::Setting { .. })));
        }
        assert!(matches!(with("SUMAC_CUDA_CORRUPT_PROOF", "0"), Err(Error::Setting { .. })));
    }
}
