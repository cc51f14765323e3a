//! The routes for backups. They need the admin token.

use utoipa::OpenApi;

use super::Routes;

#[derive(OpenApi)]
#[openapi(paths())]
pub(super) struct Document;

pub(super) fn routes() -> Routes {
    Routes::new()
}
