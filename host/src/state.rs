//! The user's state folder, where clients keep what they must not take from an operator again.
//!
//! Each service has a folder in it, named by the service's id. `docs/state.md` lists the contents.
//! Only the user can read any of it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use sumac_protocol::encoding::Element;

use crate::{
    draft,
    files::{PRIVATE, create_folder, sync_folder_of},
};

/// The variable that names the state folder.
pub const STATE_VARIABLE: &str = "SUMAC_STATE_DIR";

/// Puts the user's home folder in place of a leading `~`. A leading `~name/` is an error.
pub fn with_home(path: PathBuf) -> io::Result<PathBuf> {
    if let Ok(rest) = path.strip_prefix("~") {
        let home =
            env::home_dir().ok_or_else(|| io::Error::other("the user has no home folder"))?;
        return Ok(home.join(rest));
    }
    let mut parts = path.iter();
    if parts.next().is_some_and(|first| first.as_encoded_bytes().starts_with(b"~"))
        && parts.next().is_some()
    {
        return Err(io::Error::other(
            "only `~/` is expanded: write the folder out, or put `./` first",
        ));
    }
    Ok(path)
}

/// The state folder, or a folder inside it. Nothing is made on disk before the first write.
#[derive(Clone, Debug)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    /// The state folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The user's state folder: `$SUMAC_STATE_DIR`, `$XDG_STATE_HOME/sumac` or `~/.local/state/sumac`,
    /// in that order of preference.
    pub fn of_user() -> io::Result<Self> {
        let variable = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let home = || Some(env::home_dir()?.join(".local/state"));
        let shared = || Some(variable("XDG_STATE_HOME").or_else(home)?.join("sumac"));
        let path = variable(STATE_VARIABLE).or_else(shared);
        let homeless = || io::Error::other(format!("the user has no home: set {STATE_VARIABLE}"));
        with_home(path.ok_or_else(homeless)?).map(Self)
    }

    /// The folder of one service.
    #[must_use]
    pub fn service(&self, service: Element) -> Self {
        self.folder(&service.to_string())
    }

    /// The folder `name` inside this one.
    #[must_use]
    pub fn folder(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folder durably, with any missing folders above it.
    pub fn create(&self) -> io::Result<()> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let missing: Vec<_> = self.0.ancestors().take_while(is_missing).collect();
        let made = create_folder(&self.0, 0o700);
        made.and_then(|()| missing.into_iter().try_for_each(sync_folder_of)).map_err(self.naming())
    }

    /// Reads the JSON in the file `name`. Returns `None` if there is no such file.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        let read = || match fs::read(self.0.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        };
        read().map_err(self.folder(name).naming())
    }

    /// Writes JSON to the file `name`: durably, and whole or not at all.
    pub fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.create()?;
        let json = serde_json::to_string(value)? + "\n";
        let written = draft::write(&self.0.join(name), PRIVATE, json.as_bytes());
        written.map(drop).map_err(self.folder(name).naming())
    }

    /// Returns a function that adds to an error this path, and the variable that chooses another.
    pub fn naming(&self) -> impl Fn(io::Error) -> io::Error + use<> {
        let path = self.0.display().to_string();
        move |error| {
            let message = format!("{path}, in the state folder ({STATE_VARIABLE}): {error}");
            io::Error::new(error.kind(), message)
        }
    }
}
