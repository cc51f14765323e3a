//! The `sumac` command as a library. [`run`] is the whole appliance, over any registry of apps.
//!
//! An app of your own needs [`prelude`], and its tests [`testkit`]: see `docs/apps.md`.

pub mod apps;
mod cli;
mod commands;
pub mod decimal;
mod output;

pub use cli::run;
pub use sumac_framework::prelude;
pub use sumac_protocol as protocol;
pub use sumac_sdk as client;
pub use sumac_testkit as testkit;

/// Everything behind [`prelude`]: the circuits, the framework around them, and the built-in apps.
pub mod circuits {
    pub use sumac_apps as apps;
    pub use sumac_circuits::*;
    pub use sumac_framework::app;
}
