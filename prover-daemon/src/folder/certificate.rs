//! A service's own certificate. It is self-signed, and clients pin it by trusting it alone.
//!
//! It is no authority, so whoever trusts it trusts it only for the names in it. It never expires.

use std::{
    fs, io,
    path::{self, PathBuf},
};

use fs_err::os::unix::fs::symlink;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use sumac_host::{
    draft,
    files::{PRIVATE, PUBLIC},
};
use sumac_protocol::encoding::Bytes;
use tokio_rustls::rustls::pki_types::ServerName;

use super::{
    Folder, FolderError, at,
    files::{self, CERTIFICATE},
};
use crate::Tls;

/// The name of the certificate's private key among a service's secrets.
pub const TLS_KEY: &str = "tls.key";

/// A link to the certificate that the service is served under, if that is another service's.
const DAEMON_CERTIFICATE: &str = "daemon.pem";

/// Fails unless a certificate can be made for `name`.
pub fn check_host(name: &str) -> Result<(), String> {
    let unfit =
        |_| format!("{name:?} is not a host's name or an IP address: give no scheme and no port");
    ServerName::try_from(name).map(drop).map_err(unfit)
}

impl Folder {
    /// Returns the paths of the service's own certificate and its key, which need not exist.
    pub fn tls(&self) -> Tls {
        Tls { certificate: self.path().join(CERTIFICATE), key: self.secret_path(TLS_KEY) }
    }

    /// Makes a new key and a certificate for it, in place of any that are there. The certificate is
    /// valid for `names`, for this host's name, and for loopback.
    pub fn make_certificate(&self, names: &[String]) -> Result<Tls, FolderError> {
        let tls = self.tls();
        let (certificate, key) = generate(names).map_err(at(&tls.certificate))?;
        self.make_secrets()?;
        // After a crash there is then no certificate, and never one that does not fit the key.
        files::remove(&tls.certificate)?;
        draft::write(&tls.key, PRIVATE, key.as_bytes()).map_err(at(&tls.key))?;
        draft::write(&tls.certificate, PUBLIC, certificate.as_bytes())
            .map_err(at(&tls.certificate))?;
        Ok(tls)
    }

    /// Returns the service's certificate, which is made for `names` if there is none.
    pub fn certificate_or_new(&self, names: &[String]) -> Result<Tls, FolderError> {
        if self.tls().certificate.exists() { Ok(self.tls()) } else { self.make_certificate(names) }
    }

    /// Notes, for the clients that use this folder, that its service is served under the certificate
    /// of the service in `first`.
    pub fn serve_under(&self, first: &Self) -> Result<(), FolderError> {
        let link = self.path().join(DAEMON_CERTIFICATE);
        if link.is_symlink() {
            fs_err::remove_file(&link)?;
        }
        if first.path() != self.path() {
            symlink(path::absolute(first.tls().certificate).map_err(at(&link))?, &link)?;
        }
        Ok(())
    }

    /// The certificate that a client with this folder trusts, if the folder has one.
    pub fn trusted_certificate(&self) -> Option<PathBuf> {
        let files = [DAEMON_CERTIFICATE, CERTIFICATE].map(|name| self.path().join(name));
        files.into_iter().find(|file| file.exists())
    }
}

/// A certificate and its private key, in PEM.
fn generate(names: &[String]) -> io::Result<(String, String)> {
    names.iter().try_for_each(|name| check_host(name)).map_err(io::Error::other)?;
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let usual = ["localhost", "127.0.0.1", "::1", host.trim()];
    let usual = usual.into_iter().filter(|name| check_host(name).is_ok()).map(str::to_owned);
    let mut names: Vec<_> = names.iter().cloned().chain(usual).collect();
    names.sort_unstable();
    names.dedup();

    let sign = || {
        let (mut terms, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
        // A client that trusts several certificates finds the right one by its subject.
        terms
            .distinguished_name
            .push(DnType::CommonName, format!("Sumac {}", Bytes::<8>::random()));
        terms.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok::<_, rcgen::Error>((terms.self_signed(&key)?.pem(), key.serialize_pem()))
    };
    sign().map_err(io::Error::other)
}
