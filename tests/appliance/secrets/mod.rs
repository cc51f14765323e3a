//! What other users, other hosts, workers and the holders of old tokens must not learn.

mod batches;
mod files;
mod jobs;
mod retired;
mod tap;
mod tls;
mod transport;

use crate::harness::Service;

/// The token in this file among a service's secrets.
fn token(service: &Service, name: &str) -> String {
    service.folder.secret(name).unwrap().expose_as_token()
}

fn contains(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
}
