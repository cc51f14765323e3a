//! The signed bytes of a request or a group that has no answer yet.
//!
//! A request that its user did not name gets a name here: `auto-`, a hash of what it asks, and some
//! random digits. The call holds a lock on the envelope while it runs. So an envelope that is not
//! locked was left without an answer, and the next call that asks the same takes it over.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use sumac_host::state::StateFolder;
use sumac_protocol::{
    F,
    encoding::{Bytes, Transcript},
    name::Name,
    request::Message,
    signature::PublicKey,
};
use sumac_wire::AnyRequest;

use super::{key, open_log};
use crate::{ClientError, Result};

const AUTO: &str = "auto-";
const EXTENSION: &str = ".jsonl";

/// The hex digits of an automatic name that come from what is asked, and all of its digits.
const INTENT_DIGITS: usize = 24;
const NAME_DIGITS: usize = 40;

pub(crate) struct Envelope {
    folder: StateFolder,
    path: PathBuf,
    /// Open once something is written, or from the start if it is locked.
    file: Option<File>,
    /// The keys that signed it, as of this call's latest signing. Another call under the same reference
    /// may remove the file at any time after that.
    signers: Vec<PublicKey>,
}

impl Envelope {
    /// The envelope of the request, or of the group that begins with the leg, under this reference.
    pub fn of(state: &StateFolder, home: F, reference: &Name) -> Self {
        let group = reference.as_str().split('/').next().unwrap_or_default();
        let is_automatic = |digits: &&str| {
            digits.len() == NAME_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        match group.strip_prefix(AUTO).filter(is_automatic) {
            Some(digits) => Self::at(state, digits),
            None => Self::at(state, &Bytes(key(home, reference)).to_string()),
        }
    }

    /// A name and a locked envelope for requests that ask for `messages`, whatever their nonces and
    /// expiries. They are those of an earlier call that got no answer, if there was one.
    pub fn for_intent(state: &StateFolder, messages: &[Message]) -> Result<(Name, Self)> {
        let intent =
            Transcript::new("sumac/outbox/intent").list(messages, |transcript, message| {
                let transcript = transcript.element(message.home).element(message.text);
                transcript.list(&message.operation, |transcript, field| transcript.element(*field))
            });
        let intent = &intent.finish().to_string()[..INTENT_DIGITS];
        let folder = Self::at(state, intent).folder.clone();
        folder.create().map_err(ClientError::State)?;

        let find = || {
            let mut left = Vec::new();
            for entry in fs::read_dir(folder.path())? {
                let name = entry?.file_name().into_string().unwrap_or_default();
                let digits = name.strip_suffix(EXTENSION).filter(|name| name.starts_with(intent));
                left.extend(digits.map(str::to_owned));
            }
            loop {
                let is_new = left.is_empty();
                let digits =
                    left.pop().unwrap_or_else(|| format!("{intent}{}", Bytes::<8>::random()));
                let mut envelope = Self::at(state, &digits);
                if envelope.lock(is_new)? {
                    let name = format!("{AUTO}{digits}").parse().map_err(io::Error::other)?;
                    return Ok((name, envelope));
                }
            }
        };
        find().map_err(folder.naming()).map_err(ClientError::State)
    }

    fn at(state: &StateFolder, digits: &str) -> Self {
        let folder = state.folder("outbox").folder(&digits[..2]);
        let path = folder.path().join(format!("{digits}{EXTENSION}"));
        Self { path, folder, file: None, signers: Vec::new() }
    }

    /// Takes the lock, unless another call has it or has removed the envelope.
    fn lock(&mut self, create: bool) -> io::Result<bool> {
        let open = || File::options().append(true).open(&self.path);
        let file = match if create { open_log(&self.path) } else { open() } {
            Err(error) if !create && error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
            Ok(()) => Ok(self.file.insert(file).metadata()?.nlink() > 0),
        }
    }

    /// The keys that have signed what this call [added](Self::add), and what it found there.
    pub fn signers(&self) -> Vec<PublicKey> {
        self.signers.clone()
    }

    /// Adds one signing, durably.
    pub fn add(&mut self, requests: &[AnyRequest]) -> Result<()> {
        let text = fs::read(&self.path).unwrap_or_default();
        let lines = text.split(|&byte| byte == b'\n');
        let earlier = lines.filter_map(|line| serde_json::from_slice::<Vec<AnyRequest>>(line).ok());
        self.signers.extend(earlier.flatten().map(|request| request.signer));
        self.signers.extend(requests.iter().map(|request| request.signer));

        self.folder.create().map_err(ClientError::State)?;
        let mut add = || {
            let file = self.file.take().map_or_else(|| open_log(&self.path), Ok)?;
            let file = self.file.insert(file);
            file.write_all(format!("\n{}", serde_json::to_string(requests)?).as_bytes())?;
            file.sync_data()?;
            File::open(self.folder.path())?.sync_all()
        };
        add().map_err(self.folder.naming()).map_err(ClientError::State)
    }

    /// Removes it, now that its answer has arrived, unless another call is still waiting for that.
    /// If this fails, the next call that asks the same is told that it is a repeat.
    pub fn close(mut self) {
        if self.file.is_some() || self.lock(false).unwrap_or(false) {
            _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for Envelope {
    /// Closing the file is not enough to free it. A child that another thread is starting shares the
    /// lock until it runs its program, and meanwhile a retry would take itself for a second request.
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            _ = file.unlock();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_envelope_with_no_answer_is_taken_over_while_a_child_still_has_its_file_open() {
        let folder = tempfile::tempdir().unwrap();
        let take = || Envelope::for_intent(&StateFolder::new(folder.path()), &[]).unwrap();
        let (name, envelope) = take();
        let _inherited = envelope.file.as_ref().unwrap().try_clone().unwrap();
        drop(envelope);
        let (again, _under_way) = take();
        assert_eq!(again, name);
        assert_ne!(take().0, name);
    }
}
