//! What a service's companion reports, for the status and the metrics to show.

use serde_json::{Map, Value};

/// A companion's latest report.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Further members of the service's entry in `/status`.
    pub status: Map<String, Value>,
    /// Further gauges of the service: each one's name after `sumac_`, its help text and its value.
    pub gauges: Vec<(&'static str, &'static str, f64)>,
}
