//! The client of the SDK, which the commands use too.

pub use sumac_sdk::{Api, Client, ClientError, Query, sign};
