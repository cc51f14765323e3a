//! The view of an item.

use serde::Deserialize;
use sumac_framework::app::{View, ViewError};
use sumac_protocol::name::Name;
use utoipa::IntoParams;

use super::{outcome::Item, records::item_key};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct ItemQuery {
    key: Name,
}

pub(super) fn all() -> Vec<View> {
    vec![View::new("/item", "An item", |state, ItemQuery { key }| {
        let missing = || ViewError::NotFound(format!("there is no item \"{key}\""));
        Ok(Item::new(&key, &state.record(item_key(&key))?.ok_or_else(missing)?, Some(state))?)
    })]
}
