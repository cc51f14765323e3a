//! The folder in which a step of a ceremony works until its output is whole.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sumac_host::lock::FolderLock;

/// A folder beside an output. It is removed when this is dropped, or after a kill by the next run.
pub struct StagingFolder {
    path: PathBuf,
    _lock: FolderLock,
}

impl StagingFolder {
    pub fn beside(output: &Path) -> Result<Self> {
        let output = std::path::absolute(output)?;
        let name = output.file_name().with_context(|| format!("{} has no name", output.display()));
        let path = output.with_file_name(format!(".draft-{}", name?.display()));
        fs::create_dir_all(output.with_file_name(""))?;
        let staging = Self { _lock: FolderLock::take(&path)?, path };
        if staging.contents().exists() {
            fs::remove_dir_all(staging.contents())?;
        }
        Ok(staging)
    }

    /// The path to write at. Nothing is there at first.
    pub fn contents(&self) -> PathBuf {
        self.path.join("contents")
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
    }
}

/// An earlier file may be the only copy of someone's contribution, or of a real phase 1.
pub fn require_free(path: &Path) -> Result<()> {
    ensure!(!path.exists(), "{} exists already", path.display());
    Ok(())
}
