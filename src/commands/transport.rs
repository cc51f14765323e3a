//! The settings that protect a token on its way to another host.

use std::path::PathBuf;

use super::Switch;

#[derive(Clone, Default, clap::Args)]
pub struct Transport {
    /// Trust the certificates in this PEM file and no others, such as a copy of a service's tls.pem
    /// [default: the public authorities, the system's, and those in the file SUMAC_CA_FILE]
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Let bearer tokens cross the network unencrypted. Without this flag, that is allowed only on loopback
    #[arg(long, env = "SUMAC_PLAIN_HTTP", switch())]
    plain_http: Option<bool>,
}

impl Transport {
    pub fn allows_plain_http(&self) -> bool {
        self.plain_http == Some(true)
    }
}
