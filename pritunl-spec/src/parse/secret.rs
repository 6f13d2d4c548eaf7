//! The `secret`, `config` and `certificate` resources. No message here repeats what is written.

use std::collections::BTreeMap;

use super::code::Code;
use super::field::{Field, Table};
use super::tree::Value;
use crate::{MAX_SECRET_BYTES, Resource, Sensitive};

pub(super) fn secret(table: &Table) -> Option<Resource> {
    let Some(field) = table.get("data") else { return Some(Resource::Secret { data: None }) };
    if !matches!(field.node.value, Value::Map(_)) {
        return field.refuse(
            Code::ValueInvalid,
            "a mapping",
            "write `FIELD: VALUE` lines, indented under `data:`",
        );
    }
    sealed(&field, &field.node.to_json())
}

pub(super) fn sealed(field: &Field, data: &serde_json::Value) -> Option<Resource> {
    let data = data.to_string();
    fits(field, data.len()).then(|| Resource::Secret { data: Some(Sensitive::new(data)) })
}

pub(super) fn config(table: &Table, data: BTreeMap<String, String>) -> Option<Resource> {
    let bytes = data.iter().map(|(key, value)| key.len() + value.len()).sum();
    fits(&table.0, bytes).then_some(Resource::Config(data))
}

pub(super) fn certificate(table: &Table) -> Option<Resource> {
    if let Some(field) = table.get("acme") {
        if table.get("certificate").or(table.get("key")).is_some() {
            let help = "remove `acme`, or `certificate` and `key`";
            field.complain(Code::ValueInvalid, "a certificate is either given or ordered", help);
        }
        return super::dns::acme(field).map(Resource::Acme);
    }
    let certificate = table.get("certificate").and_then(|field| pem(&field, "CERTIFICATE"));
    let key = table.get("key").and_then(|field| pem(&field, "PRIVATE KEY"));
    let bytes = [certificate, key].into_iter().flatten().map(str::len).sum();
    fits(&table.0, bytes).then(|| Resource::Certificate {
        certificate: certificate.map(String::from),
        key: key.map(Sensitive::new),
    })
}

pub(super) fn pem<'a>(field: &Field<'a>, label: &str) -> Option<&'a str> {
    let is_header = |line: &str| {
        line.starts_with("-----BEGIN ") && line.trim_end().ends_with(&format!("{label}-----"))
    };
    let text =
        field.node.text().filter(|text| text.lines().count() > 1 && text.lines().any(is_header));
    text.or_else(|| {
        let help = format!(
            "write `|` after the colon, then the indented lines from `-----BEGIN {label}-----` on"
        );
        field.refuse(Code::CertificateInvalid, "PEM", help)
    })
}

fn fits(field: &Field, bytes: usize) -> bool {
    if bytes > MAX_SECRET_BYTES {
        field.complain(
            Code::SecretTooLarge,
            "this is larger than the limit of 1 MiB",
            "split it, or put it on a disk",
        );
    }
    bytes <= MAX_SECRET_BYTES
}
