//! The `domain` document.

use super::code::Code;
use super::field::Field;
use super::form::{KIND, Key, LABEL, Shape, optional, required, words};
use crate::{AddressKind, Domain, Kind, Record, Select};

#[rustfmt::skip]
const RECORD: &[Key] = &[
    required("name", Shape::Text, "The subdomain."),
    required("domain", Shape::Reference(&[Kind::Domain]), "The domain that it is in."),
    required("type", words::<AddressKind>(), "Which of the deployments' addresses it has."),
    optional("select", words::<Select>(), "Publish only the primary deployment."),
];
pub(super) const FORM: &[Key] =
    &[LABEL, KIND, required("records", Shape::List(&Shape::Table(RECORD)), "Its DNS records.")];

pub(super) fn read(document: &Field) -> Option<Domain> {
    let table = document.form(FORM)?;
    Some(Domain {
        name: table.label(),
        records: table.require("records", Code::KeyMissing, "[]")?.list(record),
    })
}

fn record(item: Field) -> Option<Record> {
    let table = item.form(RECORD)?;
    let help = "write up to 128 letters, digits, `-` and `_`, in parts of 1 to 63 joined by dots";
    let name = table.require("name", Code::DomainRecordNameInvalid, "www");
    let name = name.and_then(|field| {
        field.parse(Code::DomainRecordNameInvalid, "a subdomain", help, |it| dns_name(it, 128))
    });
    let domain = table.require("domain", Code::KeyMissing, "+/domain/example");
    let domain = domain.and_then(|field| field.reference(&[Kind::Domain]));
    let addresses = table.require("type", Code::UnknownDomainRecordType, "private");
    let addresses = addresses.and_then(|field| field.keyword(Code::UnknownDomainRecordType));
    let select =
        table.get("select").and_then(|field| field.keyword(Code::UnknownDomainRecordSelect));
    Some(Record { name: name?, domain: domain?, addresses: addresses?, select })
}

pub(super) fn dns_name(text: &str, longest: usize) -> Option<String> {
    let name = text.trim_matches('.');
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (name.len() <= longest && name.split('.').all(is_label)).then(|| name.to_ascii_lowercase())
}
