//! The `journal` document.

use std::collections::HashSet;

use super::code::Code;
use super::field::{Field, Table};
use super::form::{KIND, Key, LABEL, Shape, optional, required, words};
use super::grammar::{PATH_HELP, absolute_path};
use crate::keyword::Keyword;
use crate::{Input, InputSource, Journal};

#[rustfmt::skip]
const INPUT: &[Key] = &[
    required("key", Shape::Name, "The stream's name, for `pods logs --stream`."),
    required("type", words::<InputType>(), "What it follows."),
    optional("unit", Shape::Text, "The systemd unit, for `systemd`."),
    optional("path", Shape::Text, "A file in the guest, for `file`."),
];
pub(super) const FORM: &[Key] =
    &[LABEL, KIND, optional("inputs", Shape::List(&Shape::Table(INPUT)), "Its log streams.")];

#[derive(Clone, Copy)]
enum InputType {
    Systemd,
    File,
}

impl Keyword for InputType {
    const WORDS: &'static [(&'static str, Self)] =
        &[("systemd", Self::Systemd), ("file", Self::File)];
}

pub(super) fn read(document: &Field) -> Option<Journal> {
    let table = document.form(FORM)?;
    let mut keys = HashSet::new();
    let inputs = table.list("inputs", |item| {
        let input = item.form(INPUT)?;
        let (key, source) = (key(&input, &mut keys), source(&input));
        Some(Input { key: key?, source: source? })
    });
    Some(Journal {
        name: table.get("name").and_then(|name| name.label()).unwrap_or_default(),
        inputs,
    })
}

fn key(input: &Table, taken: &mut HashSet<String>) -> Option<String> {
    let field = input.require("key", Code::JournalKeyMissing, "access")?;
    let key = field.name(Code::JournalKeyInvalid)?;
    if !taken.insert(key.clone()) {
        let message = format!("another input already has the key `{key}`");
        field.complain(Code::JournalDuplicateKey, message, "give each input its own key");
    }
    Some(key)
}

fn source(input: &Table) -> Option<InputSource> {
    match input.require("type", Code::UnknownInputType, "file")?.keyword(Code::UnknownInputType)? {
        InputType::Systemd => {
            input.only_for_type("path", "file");
            let field = input.require("unit", Code::SystemdUnitMissing, "nginx.service")?;
            let help = "use up to 128 letters, digits and `:-_.\\@`";
            field.parse(Code::SystemdUnitInvalid, "a systemd unit", help, systemd_unit)
        }
        InputType::File => {
            input.only_for_type("unit", "systemd");
            let field = input.require("path", Code::LogPathMissing, "/var/log/app.log")?;
            field
                .parse(Code::LogPathInvalid, "a path", PATH_HELP, absolute_path)
                .map(|path| InputSource::File { path })
        }
    }
}

fn systemd_unit(text: &str) -> Option<InputSource> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte);
    (text.len() <= 128 && text.bytes().all(is_allowed))
        .then(|| InputSource::Systemd { unit: text.into() })
}
