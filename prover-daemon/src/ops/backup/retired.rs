//! Keeping a retired token from coming back with a restore, or with an old copy of a folder.
//!
//! The [marks](crate::tokens) of retired tokens are among a service's secrets, so backups have them.
//! The archive has them too, since a token may be retired after the last backup.

use super::files;
use crate::{
    folder::{Folder, FolderError, at},
    provers::farm::WORKER_TOKEN,
    tokens,
};

impl Folder {
    /// Tells its archive, if it has one that can be reached, which tokens have been retired.
    pub fn archive_retired_tokens(&self) -> Result<(), FolderError> {
        let Some(archived) = self.archived_files()? else { return Ok(()) };
        self.copy_marks_to(&archived)?;
        for name in self.files()?.iter().filter(|name| tokens::is_mark(name)) {
            // The copy may be new, and so may its two folders, `files/` and `files/secrets/`.
            let (mark, copy) = (self.path().join(name), archived.path().join(name));
            copy.ancestors().take(3).for_each(|path| tokens::hand_over(path, &mark));
        }
        Ok(())
    }

    /// Gives the folder and an archive's files each other's marks, and acts on them.
    pub(super) fn share_retired_tokens(&self, archived: &Self) -> Result<(), FolderError> {
        self.copy_marks_to(archived)?;
        archived.copy_marks_to(self)?;
        self.replace_retired_tokens()
    }

    /// Makes a new token in place of each one that is marked as retired.
    pub(super) fn replace_retired_tokens(&self) -> Result<(), FolderError> {
        for name in ["admin.token", "app.token", WORKER_TOKEN] {
            let file = self.secret_path(name);
            if tokens::replace_if_retired(&file).map_err(at(&file))? {
                tracing::warn!("{} held a retired token, and has a new one", file.display());
            }
        }
        Ok(())
    }

    fn copy_marks_to(&self, other: &Self) -> Result<(), FolderError> {
        if !self.path().exists() {
            return Ok(());
        }
        for name in self.files()?.iter().filter(|name| tokens::is_mark(name)) {
            if !other.path().join(name).exists() {
                files::copy(&self.path().join(name), &other.path().join(name))?;
            }
        }
        Ok(())
    }
}
