//! Whom a read is for. In a confidential app the token is not enough: each read is signed for a home
//! record, and sees only the receipts to which that home is a party.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use sumac_framework::app::State as _;
use sumac_protocol::F;
use sumac_storage::{StoreError, Table};
use sumac_wire::{
    Code, Problem,
    read::{MAX_READ_SECONDS, READ_HEADER, SignedRead, Target},
};
use utoipa::openapi::{
    OpenApi, SecurityRequirement,
    security::{ApiKey, ApiKeyValue, SecurityScheme},
};

use super::api::Api;
use crate::{
    clock::now,
    service::{Service, stored::party_key},
};

#[derive(Clone, Copy)]
pub(super) enum Audience {
    /// Whoever has the token.
    All,
    /// The owner of this home record, until this time.
    Home { key: F, expires: u64 },
}

impl FromRequestParts<Arc<Api>> for Audience {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        if !api.service.app.confidential() {
            return Ok(Self::All);
        }
        let unsigned =
            || Code::UnsignedRead.because("this app's reads need the header `Sumac-Read`");
        let header = parts.headers.get(READ_HEADER).ok_or_else(unsigned)?;
        let read: SignedRead = serde_json::from_slice(header.as_bytes())
            .map_err(|error| Code::Malformed.because(format!("Sumac-Read: {error}")))?;
        let (first, uri) = (now(), parts.uri.clone());
        let last = first + MAX_READ_SECONDS;
        if !(first..=last).contains(&read.expires) {
            let detail = format!("`expires` has to be from {first} to {last}: check the clock");
            return Err(Code::UnsignedRead.because(detail));
        }
        let check = move |api: &Api| {
            let (service, key) = (&api.service, read.home.0);
            let (path, query) = (uri.path(), uri.query().unwrap_or_default());
            let is_signed = read.is_for(Target { service: service.identity.id, path, query });
            let owner = || {
                service.state().record(key).map(|value| api.executor.home(key, value.as_deref()).0)
            };
            if is_signed && owner()? == read.signer.to_field() {
                return Ok(Self::Home { key, expires: read.expires });
            }
            Err(Code::BadSignature
                .because("the signer owns no such home, or has signed another read than this one"))
        };
        api.private(check).await
    }
}

impl Audience {
    /// The home that has signed the read.
    pub fn home(self) -> Option<F> {
        match self {
            Self::All => None,
            Self::Home { key, .. } => Some(key),
        }
    }

    pub fn has_expired(self) -> bool {
        matches!(self, Self::Home { expires, .. } if expires < now())
    }

    /// Whether it may see the durable request `seq`.
    pub fn sees(self, service: &Service, seq: u64) -> Result<bool, StoreError> {
        Ok(self.next(service, seq)? == Some(seq))
    }

    /// The first request from `seq` on that it may see, as far as is known.
    pub fn next(self, service: &Service, seq: u64) -> Result<Option<u64>, StoreError> {
        let Some(home) = self.home() else { return Ok(Some(seq)) };
        let [start, end] = [seq, u64::MAX].map(|seq| party_key(home, seq));
        let found = service.store.range(Table::Index, &start, &end, 1)?.pop();
        Ok(found.and_then(|(key, _)| key.last_chunk().copied().map(u64::from_be_bytes)))
    }
}

/// Says in an OpenAPI document that every read behind the token is signed too, but for those `exempt`.
pub(super) fn describe(document: &mut OpenApi, exempt: &[String]) {
    let about = "A home record's signature on this call, as JSON";
    let scheme =
        SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::with_description("Sumac-Read", about)));
    document.components.get_or_insert_default().add_security_scheme("signed_read", scheme);
    let token = SecurityRequirement::new("token", [""; 0]);
    let paths = document.paths.paths.iter_mut().filter(|(path, _)| !exempt.contains(path));
    for needs in paths.filter_map(|(_, item)| item.get.as_mut()?.security.as_mut()?.first_mut()) {
        if *needs == token {
            *needs = token.clone().add("signed_read", [""; 0]);
        }
    }
}
