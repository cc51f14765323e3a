//! A server's certificate.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sumac_host::{files::naming, secret::read_private, text};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        client::verify_server_name,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
        server::ParsedCertificate,
    },
};

/// A server's certificate chain and its private key, as PEM files. They are read again as they change.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Tls {
    /// Fails unless the files can be read, and belong together.
    pub fn check(&self) -> io::Result<()> {
        self.acceptor().map(drop)
    }

    /// Whether the certificate is valid for this host's name or IP address.
    pub fn covers(&self, name: &str) -> io::Result<bool> {
        let chain = self.chain()?;
        let certificate = ParsedCertificate::try_from(&chain[0])
            .map_err(|error| unfit(&self.certificate, &error.to_string()))?;
        let name = ServerName::try_from(name);
        Ok(name.is_ok_and(|name| verify_server_name(&certificate, &name).is_ok()))
    }

    /// The certificates in the file, of which there is at least one.
    fn chain(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        let pem = text::read(&self.certificate, 1).map_err(naming(&self.certificate))?;
        let chain =
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
        chain
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| unfit(&self.certificate, "it holds no certificate in PEM"))
    }

    pub(crate) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let chain = self.chain()?;
        let pem = read_private(&self.key).map_err(naming(&self.key))?;
        // The parser's own message can quote the file.
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| unfit(&self.key, "it holds no private key in PEM"))?;

        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                unfit(&self.key, &format!("it does not fit the certificate: {error}"))
            })?;
        Ok(Arc::new(config).into())
    }
}

fn unfit(path: &Path, why: &str) -> io::Error {
    naming(path)(io::Error::other(why.to_owned()))
}
