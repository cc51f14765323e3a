//! The flags, and the kinds of values, that many commands share.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use sumac_protocol::receipt::Status;

/// The settings that protect a bearer token on its way to another host.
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

/// A setting that is on or off: `--x`, `--x=false`, `SUMAC_X=true`.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let flag = self.num_args(0..=1).require_equals(true).default_missing_value("true");
        flag.value_name("BOOL").value_parser(BoolishValueParser::new())
    }
}

/// Reads the name of an enum's variant, as the API spells it.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.into_deserializer())
}

/// Reads the status of a receipt.
pub fn status() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new(["executed", "proven", "final"]).try_map(|name| variant(&name))
}
