//! The outbox: what a user has signed, kept in the state folder before it is sent.
//!
//! Only a nonce is proved to be used once. So a payment runs at most once, whatever the operator
//! says, as long as every signed copy of it has the same nonce. [`Bindings`] keeps each reference's
//! nonce for good, and an [`Envelope`] keeps the signed bytes until their answer has arrived.
//! `docs/state.md` gives the formats.

mod bindings;
mod envelope;

use std::{fs::File, io, os::unix::fs::OpenOptionsExt, path::Path};

pub use bindings::Bindings;
pub(crate) use envelope::Envelope;
use sumac_protocol::{F, encoding::Transcript, name::Name};

/// What a reference is filed under. Its first byte picks one of 256 files or folders.
type Key = [u8; 16];

fn key(home: F, reference: &Name) -> Key {
    let transcript = Transcript::new("sumac/outbox/reference").element(home);
    let hash = transcript.bytes(reference.as_str()).finish().0;
    std::array::from_fn(|i| hash[i])
}

/// Opens a file that only grows and that only the user can read. A missing one is made.
fn open_log(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}
