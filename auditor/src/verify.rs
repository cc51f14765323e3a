//! `verify`.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use sumac_circuits::app::Registry;
use sumac_protocol::verifier::{AppRules, Fault, Report, TraceError, Trust, verify_trace};

use crate::{http, say};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// A trace file, `-` for standard input, or a service's URL
    trace: String,
    /// The service and the keys to trust
    #[arg(long, value_name = "FILE")]
    pins: Option<PathBuf>,
    /// Accept development keys, for which anyone can forge proofs
    #[arg(long)]
    allow_dev_keys: bool,
}

/// Verifies the trace in `input`.
pub fn check(input: impl Read, trust: &Trust, registry: &Registry) -> Result<Report, TraceError> {
    verify_trace(BufReader::new(input), trust, |name| {
        registry.find(name).map(|app| app as &dyn AppRules)
    })
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry) -> ExitCode {
    let attempt = || -> Result<_> {
        let pins = arguments
            .pins
            .as_ref()
            .map(|path| Ok::<_, anyhow::Error>(serde_json::from_reader(File::open(path)?)?));
        let trust = Trust {
            pins: pins.transpose()?,
            allow_development_keys: arguments.allow_dev_keys,
            ..Trust::default()
        };
        Ok(check(open(&arguments.trace)?, &trust, registry)?)
    };
    match attempt() {
        Ok(report) => {
            say!("{report:?}");
            ExitCode::from(if report.is_complete() { 0 } else { 3 })
        }
        Err(error) => {
            eprintln!("{error:#}");
            let _ = Fault::End;
            ExitCode::from(if matches!(error.downcast_ref(), Some(TraceError::Invalid(_))) {
                1
            } else {
                2
            })
        }
    }
}

fn open(source: &str) -> Result<Box<dyn Read>> {
    if source == "-" {
        return Ok(Box::new(io::stdin()));
    }
    if !source.contains("://") {
        return Ok(Box::new(File::open(source).with_context(|| source.to_owned())?));
    }
    let response = http::agent().get(format!("{}/v1/trace", http::base(source))).call()?;
    ensure!(response.status().is_success(), "{source} answers {}", response.status());
    Ok(Box::new(response.into_body().into_reader()))
}

/// What a trace showed, in one line.
pub fn describe(report: &Report) -> String {
    let proofs: Vec<_> =
        report.proofs.iter().map(|(backend, count)| format!("{count} from {backend}")).collect();
    let (epochs, requests) = (report.progress.epochs, report.progress.requests);
    format!("{requests} requests in {epochs} epochs; proofs: {}", proofs.join(", "))
}
