//! Sumac's executor, proving pipeline and HTTP API.
