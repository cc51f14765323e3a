//! The console's files, which are part of the binary. The page may load nothing from elsewhere.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    response::Redirect,
    routing::get,
};

use crate::Plain;

const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each one's path under `/console/`, its type and its text.
const FILES: [(&str, &str, &str); 7] = [
    ("", "text/html; charset=utf-8", include_str!("../../../console/index.html")),
    ("style.css", "text/css; charset=utf-8", include_str!("../../../console/style.css")),
    ("icon.svg", "image/svg+xml", include_str!("../../../console/icon.svg")),
    ("main.js", SCRIPT, include_str!("../../../console/main.js")),
    ("page.js", SCRIPT, include_str!("../../../console/page.js")),
    ("chart.js", SCRIPT, include_str!("../../../console/chart.js")),
    ("receipt.js", SCRIPT, include_str!("../../../console/receipt.js")),
];

pub(super) fn routes(plain: Plain) -> Router {
    let settings = match plain {
        Plain::Anywhere => "export const plainHttp = true;\n",
        Plain::Loopback | Plain::Contained => "export const plainHttp = false;\n",
    };
    // Relative, so that it works behind a proxy that adds a prefix.
    let onward = || get(async || Redirect::temporary("console/"));
    let mut routes = Router::new().route("/", onward()).route("/console", onward());
    for (path, kind, text) in FILES.into_iter().chain([("settings.js", SCRIPT, settings)]) {
        let headers =
            [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY), (CACHE_CONTROL, "no-cache")];
        routes = routes.route(&format!("/console/{path}"), get(async move || (headers, text)));
    }
    routes
}
