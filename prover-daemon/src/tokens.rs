//! Bearer tokens, and changing them while a daemon runs.
//!
//! A token is a file. [`rotate`] puts a new one there and keeps the old one in `FILE.previous`,
//! and both are accepted until [`retire`] removes that. So callers move over without a gap.

use std::{
    fs, io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use axum::http::{HeaderMap, header::AUTHORIZATION};

use crate::{
    fresh::{Fresh, MAX_STALENESS},
    secret::{Secret, naming, sync_folder_of},
};

/// Replaces the token in `file`. A daemon accepts the new one at once.
pub fn rotate(file: &Path) -> io::Result<()> {
    let accepted = read(file)?;
    // The two are the same if an attempt was cut short.
    if accepted.iter().any(|token| token.expose() != accepted[0].expose()) {
        return Err(io::Error::other("the token before this one is still in use: retire it first"));
    }
    accepted[0].replace(&previous(file))?;
    Secret::random().replace(file)
}

/// Ends the token that was in `file` before, and returns once no daemon accepts it. The answer is
/// whether there was one.
pub fn retire(file: &Path) -> io::Result<bool> {
    if read(file)?.len() == 1 {
        return Ok(false);
    }
    fs::remove_file(previous(file))?;
    sync_folder_of(file)?;
    thread::sleep(MAX_STALENESS);
    Ok(true)
}

fn previous(file: &Path) -> PathBuf {
    file.with_added_extension("previous")
}

/// The token, and then the one before it if there is one.
fn read(file: &Path) -> io::Result<Vec<Secret>> {
    let (current, before) = (Secret::read(file).map_err(naming(file))?, previous(file));
    match Secret::read(&before) {
        Ok(before) => Ok(vec![current, before]),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(vec![current]),
        Err(error) => Err(naming(&before)(error)),
    }
}

/// Several kinds of token, as their files have them now.
pub(crate) struct Tokens(Fresh<Vec<Vec<Secret>>>);

impl Tokens {
    pub fn open(files: Vec<PathBuf>) -> io::Result<Self> {
        Fresh::new(move || files.iter().map(|file| read(file)).collect()).map(Self)
    }

    /// The position of the first file whose token a call bears.
    pub fn kind(&self, headers: &HeaderMap) -> Option<usize> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let token = scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())?;
        let find = |kinds: Vec<Vec<Secret>>| {
            kinds.iter().position(|accepted| accepted.iter().any(|secret| secret.matches(token)))
        };
        // An unknown one may have been made a moment ago.
        find(self.0.get()).or_else(|| find(self.0.no_older_than(Duration::ZERO)))
    }
}
