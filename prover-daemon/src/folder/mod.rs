//! A service's folder.
//!
//! | Path | Holds |
//! |---|---|
//! | `genesis.json` | the trace's first entry; it is written last, and marks the folder as whole |
//! | `pins.json` | the service's id and its keys' fingerprints, for auditors |
//! | `tls.pem` | a certificate for TLS, which clients pin; `daemon.pem` links to the one in use, if that is another |
//! | `keys/` | the proving keys; those of an upgrade at position `N` of the log are in `keys-N/` |
//! | `secrets/` | `operator.key` (or `operator-N.key`), `blinding.key`, `tls.key`, `app.token` and `admin.token` |
//! | `store/` | RocksDB, which only its owner can read |
//! | `store/place.json` | which directory the store is in, to tell a copy from the original |
//! | `store/confirmed.json` | present from the confirmation of a restore or a copy until the next start |
//! | `genesis.partial` | present while the service is being founded |
//! | `archive.json` | where the journal is archived, if it is |
//! | `restored.json` | present from a restore until it is known to have lost nothing |
//! | `replica.json` | in place of `genesis.json`, while the folder is a [replica](crate::ops::replica) |

pub(crate) mod archive;
pub(crate) mod certificate;
mod error;
pub(crate) mod files;
pub(crate) mod guard;
mod layout;
pub(crate) mod place;
mod retired;

pub use error::FolderError;
pub(crate) use error::{at, in_journal};
pub(crate) use layout::{ADMIN_TOKEN, APP_TOKEN};
pub use layout::{Folder, WORKER_TOKEN};
