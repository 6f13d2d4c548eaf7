//! `pods lsp`: the Language Server Protocol on the standard streams.

mod positions;
pub(crate) mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use pritunl_spec::{Completion, CompletionKind, Cursor, Diagnostic};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use self::positions::{Lines, Position};
use self::workspace::Workspace;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    text_document: Document,
    position: Position,
}

#[derive(Deserialize)]
struct Document {
    uri: String,
}

pub(super) fn run() -> Result<ExitCode> {
    let (connection, threads) = Connection::stdio();
    let (id, _) = connection.initialize_start()?;
    let capabilities = json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": {"openClose": true, "change": 1, "save": true},
        "completionProvider": {"triggerCharacters": ["/", "{", "="]},
        "hoverProvider": true,
        "definitionProvider": true,
    });
    let about = json!({"name": "pods", "version": env!("CARGO_PKG_VERSION")});
    connection.initialize_finish(id, json!({"capabilities": capabilities, "serverInfo": about}))?;

    // By the protocol, an exit that was not announced is a failure.
    let (mut workspace, mut status) = (Workspace::default(), ExitCode::FAILURE);
    for message in &connection.receiver {
        match message {
            Message::Request(request) if connection.handle_shutdown(&request)? => {
                status = ExitCode::SUCCESS;
                break;
            }
            Message::Request(request) => {
                connection.sender.send(answer(&workspace, request).into())?
            }
            Message::Notification(news) => {
                for params in hear(&mut workspace, &news).unwrap_or_default() {
                    let method = "textDocument/publishDiagnostics".to_owned();
                    connection.sender.send(Notification { method, params }.into())?;
                }
            }
            Message::Response(_) => {}
        }
    }
    drop(connection);
    threads.join()?;
    Ok(status)
}

/// Returns the diagnostics of each open file that it bears on.
pub(crate) fn hear(
    workspace: &mut Workspace,
    Notification { method, params }: &Notification,
) -> Option<Vec<Value>> {
    let (uri, mut published) = (params["textDocument"]["uri"].as_str()?, Vec::new());
    match method.strip_prefix("textDocument/")? {
        "didOpen" => workspace.set(uri, params["textDocument"]["text"].as_str()?),
        "didChange" => {
            workspace.set(uri, params["contentChanges"].as_array()?.last()?["text"].as_str()?)
        }
        "didClose" => {
            workspace.close(uri);
            published.push(json!({"uri": uri, "diagnostics": []}));
        }
        "didSave" => {}
        _ => return None,
    }
    for (uri, text, found) in workspace.diagnostics(uri) {
        let lines = Lines::of(text);
        let diagnostics = Vec::from_iter(found.iter().map(|it| diagnostic(it, &lines)));
        published.push(json!({"uri": uri, "diagnostics": diagnostics}));
    }
    Some(published)
}

fn diagnostic(found: &Diagnostic, lines: &Lines<'_>) -> Value {
    let help = found.help.as_ref().map_or(String::new(), |it| format!("\n{it}"));
    json!({
        "range": lines.range(found.span()),
        "severity": if found.is_error() { 1 } else { 2 },
        "code": found.code,
        "source": "pods",
        "message": format!("{}{help}", found.message),
    })
}

pub(crate) fn answer(workspace: &Workspace, Request { id, method, params }: Request) -> Response {
    let refuse = |code: ErrorCode, message| Response::new_err(id.clone(), code as i32, message);
    let Some(kind @ ("completion" | "hover" | "definition")) = method.strip_prefix("textDocument/")
    else {
        return refuse(ErrorCode::MethodNotFound, format!("`{method}` is not offered"));
    };
    match serde_json::from_value(params) {
        Ok(place) => Response::new_ok(id, ask(workspace, kind, &place)),
        Err(error) => refuse(ErrorCode::InvalidParams, error.to_string()),
    }
}

fn ask(workspace: &Workspace, kind: &str, place: &Place) -> Option<Value> {
    let (path, files) = workspace.pod(&place.text_document.uri);
    let lines_of = |path: &str| Some(Lines::of(&files.iter().find(|it| it.path == path)?.text));
    let lines = lines_of(&path)?;
    let (line, column) = lines.place(place.position);
    let cursor = Cursor::new(&files, &path, line, column)?;
    let range = lines.range(cursor.word());
    Some(match kind {
        "hover" => {
            json!({"contents": {"kind": "markdown", "value": cursor.hover()?}, "range": range})
        }
        "definition" => {
            let (target, span) = cursor.definition()?;
            let uri =
                Url::from_file_path(&target).map_or(place.text_document.uri.clone(), Into::into);
            json!({"uri": uri, "range": lines_of(&target)?.range(span)})
        }
        _ => {
            let is_last = lines.is_blank_after(cursor.word());
            cursor.completions().iter().map(|it| item(it, &range, is_last)).collect()
        }
    })
}

/// The numbers are the protocol's for a property, a reference and a member of an enum.
fn item(Completion { text, kind, about, .. }: &Completion, range: &Value, is_last: bool) -> Value {
    let (kind, ending) = match kind {
        CompletionKind::Key => (10, if is_last { ": " } else { "" }),
        CompletionKind::Attribute => (10, "="),
        CompletionKind::Reference => (18, ""),
        _ => (20, ""),
    };
    json!({
        "label": text,
        "kind": kind,
        "documentation": {"kind": "markdown", "value": about},
        "textEdit": {"range": range, "newText": format!("{text}{ending}")},
    })
}
