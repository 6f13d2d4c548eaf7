//! `pods lsp`, through its standard streams.

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};
use url::Url;

use crate::lab::Lab;

/// Sends these between a greeting and a farewell, and returns what comes back for them.
fn exchange(lab: &Lab, messages: Vec<(&str, Value)>) -> Vec<Value> {
    let greeting = [("initialize", json!({"capabilities": {}})), ("initialized", json!({}))];
    let all = greeting
        .into_iter()
        .chain(messages)
        .chain([("shutdown", Value::Null), ("exit", Value::Null)]);
    let mut input = Vec::new();
    for (id, (method, params)) in (0..).zip(all) {
        let message: Message = match method {
            "initialized" | "exit" => Notification::new(method.to_owned(), params).into(),
            _ if method.contains("/did") => Notification::new(method.to_owned(), params).into(),
            _ => Request::new(id.into(), method.to_owned(), params).into(),
        };
        message.write(&mut input).unwrap();
    }
    let mut output = std::io::Cursor::new(lab.pods_with_input("lsp", &input).ok());
    let all = Vec::from_iter(
        std::iter::from_fn(|| Message::read(&mut output).unwrap()).map(|it| json!(it)),
    );
    assert_eq!(all[0]["result"]["capabilities"]["positionEncoding"], "utf-16");
    all[1..all.len() - 1].to_vec()
}

/// Where a word is, as an editor counts.
fn range(text: &str, word: &str) -> Value {
    let (line, found) = text.lines().enumerate().find(|it| it.1.contains(word)).unwrap();
    let start = found.split(word).next().unwrap().encode_utf16().count();
    let at = |character| json!({"line": line, "character": character});
    json!({"start": at(start), "end": at(start + word.encode_utf16().count())})
}

#[test]
fn an_editor_gets_problems_completions_help_and_places_in_its_own_columns() {
    let lab = Lab::new();
    lab.unit("my pöd/db", "", "");
    let yaml = "healthChecks: [{type: http, path: \"/é😀\", prot: 80}]\n";
    lab.unit("my pöd/web", yaml, "```shell\necho 'é😀' $(pci get +/unit/db/private_ips)\n```\n");
    let uri = |name: &str| Url::from_file_path(lab.path("my pöd").join(name)).unwrap().to_string();
    let clean = std::fs::read_to_string(lab.path("my pöd/web.md")).unwrap();

    for text in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean] {
        let document = json!({"uri": uri("web.md")});
        let at = |word, end: &str| json!({"textDocument": document, "position": range(&text, word)[end]});
        let changed = json!([{"text": text.replace("é😀\", prot:", "\", port:")}]);
        let replies = exchange(
            &lab,
            vec![
                (
                    "textDocument/didOpen",
                    json!({"textDocument": {"uri": uri("web.md"), "text": text}}),
                ),
                ("textDocument/completion", at("prot", "end")),
                ("textDocument/completion", at("+/unit/", "end")),
                ("textDocument/hover", at("shape", "start")),
                ("textDocument/definition", at("+/unit/d", "end")),
                (
                    "textDocument/hover",
                    json!({"textDocument": document, "position": {"line": u32::MAX, "character": 99}}),
                ),
                ("textDocument/hover", json!({})),
                ("textDocument/rename", json!({})),
                (
                    "textDocument/didChange",
                    json!({"textDocument": document, "contentChanges": changed}),
                ),
            ],
        );
        let [problems, keys, references, help, place, nowhere, malformed, unknown, mended] =
            &replies[..]
        else {
            panic!("{replies:#?}")
        };
        let problems = problems["params"]["diagnostics"].as_array().unwrap();
        let problem = problems.iter().find(|it| it["code"] == "key_unknown").unwrap();
        assert_eq!(problem["range"], range(&text, "prot"));
        let offer = |reply: &Value, label: &str| {
            let found = reply["result"].as_array().unwrap().iter().find(|it| it["label"] == label);
            found.unwrap_or_else(|| panic!("{reply:#}"))["textEdit"].clone()
        };
        assert_eq!(offer(keys, "port"), json!({"range": range(&text, "prot"), "newText": "port"}));
        assert_eq!(
            offer(references, "+/unit/db")["range"]["start"],
            range(&text, "+/unit/")["start"]
        );
        assert!(help["result"]["contents"]["value"].to_string().contains("shape"), "{help}");
        assert_eq!(help["result"]["range"], range(&text, "shape"));
        assert_eq!(place["result"]["uri"], uri("db.md"));
        assert_eq!(place["result"]["range"]["start"]["line"], 1);
        assert_eq!(nowhere["result"], Value::Null);
        assert_eq!([malformed, unknown].map(|it| it["error"]["code"].clone()), [-32602, -32601]);
        assert_eq!(mended["params"]["diagnostics"], json!([]));
    }
}
