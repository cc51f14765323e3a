//! The errors of this crate.

use std::{io, path::PathBuf};

use sumac_groth16::{CompileError, KeyFileError, SetupError};
use sumac_host::files::FileError;
use sumac_protocol::{keys::Role, memory::epoch_sum::tree::KEY_BITS};

/// Why keys could not be made, adopted or loaded.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum KeyError {
    #[error("{app} needs its {role} circuit to have a size from {least} to {most}, not {size}")]
    Size { app: &'static str, role: Role, size: u8, least: u8, most: u8 },
    #[error("a service needs from 1 to 16 sizes of request circuit")]
    SizeCount,
    #[error("protocol 2 makes only private services: a published one needs protocol 1")]
    Published,
    #[error("{app} has keys of {bits} bits, and protocol 2 takes at most {KEY_BITS}")]
    KeyBits { app: &'static str, bits: usize },
    #[error("keys.json names no {role} key of size {size}")]
    Unnamed { role: Role, size: u8 },
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: KeyFileError },
    #[error("{} is not the key that is named for it", .0.display())]
    Mismatch(PathBuf),
    #[error("{} is for another circuit than this build has for the app", .0.display())]
    OtherCircuit(PathBuf),
    #[error("{} is unfit: {reason}", path.display())]
    Unfit { path: PathBuf, reason: String },
    #[error(transparent)]
    Folder(#[from] FileError),
    #[error("the keys' folder: {0}")]
    Io(#[from] io::Error),
}
