//! Secrets in files: 32 bytes, as hex, that only their owner can read.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

use subtle::ConstantTimeEq;
use sumac_protocol::encoding::Bytes;
use zeroize::{Zeroize, Zeroizing};

use crate::{draft::Draft, files::PRIVATE, text};

/// Reads a file of text that only its owner can change, and only its owner and group can read.
pub fn read_private(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    match file.metadata()?.mode() & 0o777 {
        mode if mode & 0o027 == 0 => text::read_all(text::decoded(file), 1),
        mode => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!(
                "it holds a secret, and its mode {mode:o} lets others in: run `chmod 600` on it"
            ),
        )),
    }
}

/// A key's seed, or a bearer token. It neither prints nor serialises, and is wiped when it is dropped.
#[derive(Clone)]
pub struct Secret(Bytes<32>);

impl Secret {
    /// Draws a secret from the operating system's randomness.
    pub fn random() -> Self {
        Self(Bytes::random())
    }

    /// Reads a secret from a file that is [private](read_private).
    pub fn read(path: &Path) -> io::Result<Self> {
        let secret = Zeroizing::new(read_private(path)?).trim().parse();
        secret.map(Self).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Writes the secret, whole or not at all, and never over another file.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        self.draft(path)?.publish_new().map(drop)
    }

    /// Writes the secret, whole or not at all, in place of any file that is there.
    pub fn replace(&self, path: &Path) -> io::Result<()> {
        self.draft(path)?.publish().map(drop)
    }

    /// Writes the secret in place of any file at `path`, with the owner, group and mode of the file
    /// `model`. So whoever could read that file can read this one, even if root writes it.
    pub fn replace_like(&self, path: &Path, model: &Path) -> io::Result<()> {
        let (draft, model) = (self.draft(path)?, fs::metadata(model)?);
        // A user who may not give the file away keeps it private, and does not share it with the wrong group.
        if fchown(draft.file(), Some(model.uid()), Some(model.gid())).is_ok() {
            draft.file().set_permissions(model.permissions())?;
        }
        draft.publish().map(drop)
    }

    fn draft(&self, path: &Path) -> io::Result<Draft> {
        let draft = Draft::new(path, PRIVATE)?;
        writeln!(draft.file(), "{}", self.0)?;
        Ok(draft)
    }

    /// The secret's bytes.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0.0
    }

    /// The secret as a bearer token.
    pub fn expose_as_token(&self) -> String {
        self.0.to_string()
    }

    /// Whether the token `bearer` is this secret, in constant time.
    pub fn matches(&self, bearer: &str) -> bool {
        bearer.parse::<Bytes<32>>().is_ok_and(|given| given.0.ct_eq(self.expose()).into())
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.0.zeroize();
    }
}

impl From<[u8; 32]> for Secret {
    fn from(bytes: [u8; 32]) -> Self {
        Self(Bytes(bytes))
    }
}
