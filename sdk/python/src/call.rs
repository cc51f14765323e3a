//! Making a blocking call from Python, and reporting its failure.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use pyo3::{
    create_exception,
    exceptions::{PyException, PyRuntimeError},
    prelude::*,
};
use serde_json::json;
use sumac_sdk::{ClientError, Result, protocol::verifier::TraceError};

create_exception!(sumac._native, Failure, PyException, "A kind, a message, and details in JSON.");

/// How soon a call notices Ctrl-C.
const SIGNAL_LATENCY: Duration = Duration::from_millis(50);

/// Runs `work` on a thread of its own, while this one gives up the GIL and attends to signals. If a
/// handler raises, `cancelled` is set, and the thread is left to finish by itself.
pub fn blocking<T: Send + 'static>(
    py: Python<'_>,
    cancelled: &Arc<AtomicBool>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || _ = sender.send(work()))?;
    loop {
        // A receiver can be sent to the closure, but not shared with it.
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_LATENCY)) {
            Ok(result) => return result.map_err(raise),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("a call panicked"));
            }
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?;
            }
        }
    }
}

/// The exception for an error. `sumac/_errors.py` gives each kind a class.
pub fn raise(error: ClientError) -> PyErr {
    let message = error.to_string();
    let (kind, details) = match error {
        ClientError::File(_, error) | ClientError::State(error) => {
            return io::Error::new(error.kind(), message).into();
        }
        ClientError::Refused { leg, receipts, .. } => ("refused", json!([leg, receipts])),
        ClientError::OutcomeUnknown { requests, .. } => {
            ("unknown", json!(requests.iter().map(to_json).collect::<Vec<_>>()))
        }
        ClientError::Superseded(rival) => ("superseded", json!(rival)),
        ClientError::Problem(problem) => ("rejected", json!([problem.status, problem.code])),
        ClientError::Timeout(_) => ("timeout", json!(null)),
        ClientError::Invalid(_)
        | ClientError::UnknownApp(_)
        | ClientError::Trace(TraceError::Unreadable { .. }) => ("invalid", json!(null)),
        ClientError::Transport(..) => ("unreachable", json!(null)),
        _ => ("unverified", json!(null)),
    };
    Failure::new_err((kind, message, details.to_string()))
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the API's types are JSON")
}
