//! Which certificates a client trusts.
//!
//! By default those are the public authorities that this build knows, the system's, and any in
//! `SUMAC_CA_FILE`. A caller that has been given a file to pin trusts that file alone.

use std::{
    collections::BTreeSet,
    env, io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use ureq::tls::{Certificate, PemItem, parse_pem};

use crate::text::{self, MAX_SMALL_BYTES};

const VARIABLE: &str = "SUMAC_CA_FILE";

/// The public authorities and the system's, most of which are the same.
static AUTHORITIES: LazyLock<BTreeSet<Vec<u8>>> = LazyLock::new(|| {
    // A system may have no store, or a file in it that cannot be read. The others still count.
    let system = rustls_native_certs::load_native_certs().certs;
    webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().chain(&system).map(|der| der.to_vec()).collect()
});

/// The certificates that a client trusts.
#[derive(Clone, Default)]
pub struct Roots(Vec<Certificate<'static>>);

impl Roots {
    /// The public authorities, the system's, and those in `SUMAC_CA_FILE`.
    pub fn usual() -> io::Result<Self> {
        let authorities = AUTHORITIES.iter().map(|der| Certificate::from_der(der)).collect();
        Ok(Self(authorities).and(Self::from_variable()?))
    }

    /// The certificates in `SUMAC_CA_FILE`, if that is set.
    pub fn from_variable() -> io::Result<Self> {
        let path = env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = path else { return Ok(Self::default()) };
        let unfit = |why| io::Error::other(format!("{VARIABLE}={}: {why}", path.display()));
        Self::in_file(&path).map_err(unfit)
    }

    /// The certificates in a PEM file, which has to hold at least one.
    pub fn in_file(path: &Path) -> io::Result<Self> {
        let pem = text::read(path, MAX_SMALL_BYTES >> 20)?;
        let certificate = |item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        };
        let certificates: Vec<_> = parse_pem(pem.as_bytes()).filter_map(certificate).collect();
        if certificates.is_empty() {
            return Err(io::Error::other("it holds no certificate in PEM"));
        }
        Ok(Self(certificates))
    }

    /// Adds `others` to these certificates.
    #[must_use]
    pub fn and(self, others: Self) -> Self {
        Self([self.0, others.0].concat())
    }

    /// The certificates, one by one.
    pub fn certificates(&self) -> &[Certificate<'static>] {
        &self.0
    }
}
