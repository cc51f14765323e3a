//! What Sumac's programs need from the machine that they run on: files that are replaced whole,
//! secrets, the user's state folder, an HTTP client, and a command's flags and output.

pub mod allocator;
pub mod draft;
pub mod files;
#[cfg(feature = "terminal")]
pub mod flags;
#[cfg(feature = "http")]
pub mod http;
pub mod json;
pub mod lock;
#[cfg(feature = "terminal")]
pub mod output;
pub mod secret;
pub mod state;
pub mod text;
