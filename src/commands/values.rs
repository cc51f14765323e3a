//! Kinds of values that several flags take.

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use sumac_protocol::receipt::Status;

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
