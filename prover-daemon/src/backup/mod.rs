//! Backing a service up, restoring it, and rebuilding its store.
