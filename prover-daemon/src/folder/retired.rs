//! Keeping a retired token from coming back with a restore, or with an old copy of a folder.
//!
//! The [marks](crate::tokens) of retired tokens are among a service's secrets, so backups have them.
//! The archive has them too, since a token may be retired after the last backup.

use std::path::Path;

use super::{ADMIN_TOKEN, APP_TOKEN, Folder, FolderError, WORKER_TOKEN, files};
use crate::tokens;

impl Folder {
    /// Tells the service's archive, if there is one that can be reached, which tokens are retired.
    pub fn archive_retired_tokens(&self) -> Result<(), FolderError> {
        let Some(archived) = self.archived_files()? else { return Ok(()) };
        files::copy_missing(self.path(), &archived, tokens::is_mark)?;
        for name in files::kept(self.path())?.iter().filter(|name| tokens::is_mark(name)) {
            // The copy may be new, and so may its two folders, `files/` and `files/secrets/`.
            let (mark, copy) = (self.path().join(name), archived.join(name));
            copy.ancestors().take(3).for_each(|path| tokens::hand_over(path, &mark));
        }
        Ok(())
    }

    /// Gives the folder and an archive's files each other's marks, and acts on them.
    pub(super) fn share_retired_tokens(&self, archived: &Path) -> Result<(), FolderError> {
        files::copy_missing(self.path(), archived, tokens::is_mark)?;
        files::copy_missing(archived, self.path(), tokens::is_mark)?;
        self.replace_retired_tokens()
    }

    /// Makes a new token in place of each one that is marked as retired.
    pub(crate) fn replace_retired_tokens(&self) -> Result<(), FolderError> {
        for name in [ADMIN_TOKEN, APP_TOKEN, WORKER_TOKEN] {
            let file = self.secret_path(name);
            if tokens::replace_if_retired(&file)? {
                tracing::warn!("{} held a retired token, and has a new one", file.display());
            }
        }
        Ok(())
    }
}
