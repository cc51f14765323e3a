//! What an app is written against: the trait [`App`](app::App), the registry of apps, and the JSON,
//! pages and CSV of an app's routes. `docs/apps.md` is the guide.
//!
//! An app's constraints are built with `sumac-circuits`. Nothing in this crate adds one.

pub mod app;
pub mod prelude;
