//! Any text, as each part of a request that is taken apart here.

use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::connections::Entrance;
use super::{access, audit, browsers, markdown, requests, web_sockets};

const HEADERS: [&str; 6] =
    ["host", "origin", "sec-fetch-site", "authorization", "if-match", "sec-websocket-protocol"];

pub(crate) fn request(text: &str) {
    let tree = serde_json::to_string(&markdown::tree(text)).unwrap();
    assert!(!tree.to_ascii_lowercase().contains(r#""href":"javascript:"#), "{tree}");

    let values = text.split('\n').flat_map(HeaderValue::from_str);
    let mut headers =
        HeaderMap::from_iter(HEADERS.map(HeaderName::from_static).into_iter().zip(values));
    drop((access::bearer(&headers), requests::expected_revision(&headers)));
    let _ = browsers::check(&headers, Entrance::Loopback, false);
    web_sockets::take_secret(&mut headers);
}

pub(crate) fn audit_trail(bytes: &[u8]) {
    let cursors = Vec::from_iter(audit::newest_first(1, bytes, u64::MAX).map(|it| it.0));
    if let Some((first, rest)) = cursors.split_first() {
        assert!(audit::newest_first(1, bytes, *first).map(|it| it.0).eq(rest.iter().copied()));
    }
}
