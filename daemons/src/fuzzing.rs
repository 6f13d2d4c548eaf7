//! Entry points for the fuzz targets. Not part of the API.

use lsp_server::{Notification, Request};
use serde_json::json;

use crate::cli::lsp::workspace::Workspace;
use crate::cli::{cni, git, lsp, operations, runs, schedule, settings, test};
use crate::daemon;
use crate::daemon::console::{self, Place};

/// Any text, as the value of each option that has a grammar, and as a file in an editor.
pub fn arguments(text: &str) {
    drop((cni::member(text), test::named_file(text), daemon::settings::disk_class(text)));
    drop((runs::condition(text), schedule::local_time(text), settings::variables(&[text.into()])));
    if let Ok(seconds) = operations::seconds(text) {
        assert_eq!(runs::duration(text).unwrap().as_secs(), u64::from(seconds));
    }
    if let Ok(Place::At(address)) = console::place(text) {
        assert!(address.ip().is_loopback());
    }
    if git::is_url(text) {
        git::without_login(text);
    }
    let with_login = format!("https://me:{}@git.test/a", text.replace('/', ""));
    assert_eq!(git::without_login(&with_login), "https://git.test/a");
    if let Some((before, after)) = text.split_once('\0') {
        editor(before, after);
    }
}

/// The cursor is between the two.
fn editor(before: &str, after: &str) {
    let document = json!({"uri": "untitled:web", "text": format!("{before}{after}")});
    let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
    let position = json!({"line": before.matches('\n').count(), "character": character});
    let params = json!({"textDocument": document, "position": position});
    let mut workspace = Workspace::default();
    let opened = Notification::new("textDocument/didOpen".into(), &params);
    assert_eq!(lsp::hear(&mut workspace, &opened).unwrap().len(), 1);
    for kind in ["completion", "hover", "definition"] {
        lsp::answer(&workspace, Request::new(1.into(), format!("textDocument/{kind}"), &params));
    }
}
