//! The console's files. They need no token, and hold nothing but the program: all else comes by the API.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::{Context, Server, Shared};

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = files![
    "index.html", "style.css", "icon.svg", "api.js", "appliances.js", "charts.js", "cluster.js",
    "deployment.js", "dialogs.js", "document.js", "dom.js", "editor.js", "graph.js", "history.js",
    "login.js", "logs.js", "main.js", "operations.js", "pods.js", "screen.js", "terminal.js",
    "unit.js", "vt.js",
];

impl Server {
    /// Serves the web console at `/`, to a browser that comes by [`serve_loopback`](Self::serve_loopback)
    /// or TLS. Guests' screens need noVNC's files in this folder; Debian's are in `/usr/share/novnc`.
    /// Only the first call counts.
    #[must_use]
    pub fn with_console(self, novnc: impl Into<PathBuf>) -> Self {
        self.0.console.get_or_init(|| novnc.into());
        self
    }
}

pub(super) fn add_pages(router: Router<Arc<Shared>>) -> Router<Arc<Shared>> {
    router
        .route("/", get(|shared| own(shared, Path("index.html".to_owned()))))
        .route("/console/{name}", get(own))
        .route("/novnc/{*path}", get(novnc))
}

async fn own(shared: Context, Path(name): Path<String>) -> Result<Response, StatusCode> {
    let found = shared.console.get().and(FILES.iter().find(|it| it.0 == name));
    let media = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => SCRIPT,
    };
    Ok(([(header::CONTENT_TYPE, media)], found.ok_or(StatusCode::NOT_FOUND)?.1).into_response())
}

/// Only its library, and none of its pages.
async fn novnc(shared: Context, Path(path): Path<String>) -> Result<Response, StatusCode> {
    let is_plain =
        |it: &str| it.bytes().all(|it| it.is_ascii_alphanumeric() || b"/_-".contains(&it));
    let is_library = (path.starts_with("core/") || path.starts_with("vendor/"))
        && path.strip_suffix(".js").is_some_and(is_plain);
    let folder = shared.console.get().filter(|_| is_library).ok_or(StatusCode::NOT_FOUND)?;
    let script = tokio::fs::read(folder.join(path)).await.map_err(|_| StatusCode::NOT_FOUND)?;
    Ok(([(header::CONTENT_TYPE, SCRIPT)], script).into_response())
}
