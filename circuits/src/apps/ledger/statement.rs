//! An account's statement.

use super::Operation;
use crate::{
    app::{IndexEntry, View},
    execute::Execution,
};

pub(super) fn index(_: &Operation, _: &Execution) -> Vec<IndexEntry> {
    Vec::new()
}

pub(super) fn views() -> Vec<View> {
    Vec::new()
}
