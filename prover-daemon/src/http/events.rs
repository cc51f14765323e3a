//! The stream of receipts and of their changes of status. It needs the application token.

use utoipa::OpenApi;

use super::Routes;

#[derive(OpenApi)]
#[openapi(paths())]
pub(super) struct Document;

pub(super) fn routes() -> Routes {
    Routes::new()
}
