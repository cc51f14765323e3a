//! What the apps' views share.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::{NONCES, OWNER};
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
    name::Name,
    request::NonceWindow,
};
use utoipa::IntoParams;

use crate::layout::AMOUNT;

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmptyQuery {}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub(crate) struct AssetQuery {
    pub asset: Name,
}

/// The owner, the next nonce and the amount in a home record's value.
pub(crate) fn unpack_home(value: &[F]) -> (Element, u64, Amount) {
    let next_nonce = NonceWindow::from_field(value[NONCES]).next();
    (Element(value[OWNER]), next_nonce, Amount(low_u128(value[AMOUNT])))
}
