//! Backing a service up, restoring it, and giving it another archive.

mod backups;
mod confirm;
mod resume;
mod switch;

pub use backups::{Backup, BackupError, Backups};
pub use confirm::{Assurance, GuardError, confirm};
pub(crate) use resume::resume;
pub use switch::PrunedFrom;
