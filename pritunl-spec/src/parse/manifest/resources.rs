//! Kubernetes' `ConfigMap`, `Secret`, `ServiceAccount` and `PersistentVolumeClaim`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::parse::code::Code;
use crate::parse::field::{Field, Table};
use crate::parse::secret;
use crate::{Account, DiskPool, Kind, Reference, Resource};

pub(super) fn read(document: &Field, kind: Kind) -> Option<Resource> {
    let table = |keys: &[&str]| {
        document.table(&[&["apiVersion", "kind", "metadata", "status"], keys].concat())
    };
    match kind {
        Kind::Config => {
            let table = table(&["data", "binaryData", "immutable"])?;
            let data = decoded(&table, "binaryData").into_iter().chain(table.texts("data"));
            secret::config(&table, data.collect())
        }
        Kind::Secret => {
            let table = table(&["data", "stringData", "type", "immutable"])?;
            let mut data = decoded(&table, "data");
            data.extend(table.texts("stringData"));
            match data.is_empty() {
                true => Some(Resource::Secret { data: None }),
                false => secret::sealed(document, &data.into_iter().collect()),
            }
        }
        Kind::Account => {
            let table = table(&["secrets", "imagePullSecrets", "automountServiceAccountToken"])?;
            let list = |key| {
                table.list(key, |item| {
                    let name = item.table(&["name"])?.require("name", Code::KeyMissing, "db")?;
                    Some(Reference::new(Kind::Secret, name.name(Code::ValueInvalid)?))
                })
            };
            let (secrets, pull_secrets) = (list("secrets"), list("imagePullSecrets"));
            Some(Resource::Account(Account { secrets, pull_secrets }))
        }
        _ => claim(&table(&["spec"])?).map(Resource::Disk),
    }
}

fn decoded(table: &Table, key: &'static str) -> BTreeMap<String, String> {
    let decode = |field: Field| {
        let bytes = STANDARD.decode(field.written().replace(char::is_whitespace, ""));
        let help =
            "encode it, or put it under `stringData`; bytes that are not text cannot be kept";
        let text = bytes.ok().and_then(|it| String::from_utf8(it).ok());
        text.or_else(|| field.refuse(Code::ValueInvalid, "UTF-8 text in Base64", help))
    };
    table.get(key).map(|it| it.entries(decode)).unwrap_or_default()
}

fn claim(document: &Table) -> Option<DiskPool> {
    let spec = document.require("spec", Code::KeyMissing, "{resources: ...}")?;
    let spec = spec.table(&["accessModes", "resources", "storageClassName", "volumeMode"])?;
    if let Some(field) = spec.get("storageClassName") {
        let help = "to choose a class, declare the disk in `resources.yaml`";
        field.complain(Code::KeyIgnored, "the disk is kept in the default class", help);
    }
    let resources = spec.require("resources", Code::KeyMissing, "{requests: {storage: 1Gi}}")?;
    let resources = resources.table(&["requests"])?;
    let requests = resources.require("requests", Code::KeyMissing, "{storage: 1Gi}")?;
    let storage = requests.table(&["storage"])?.require("storage", Code::KeyMissing, "1Gi")?;
    let size =
        storage.parse(Code::ValueInvalid, "a size", "write one such as `500Mi`", gibibytes)?;
    Some(DiskPool { size, count: 1, ..DiskPool::default() })
}

/// Rounded up.
fn gibibytes(quantity: &str) -> Option<u32> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let unit: u128 = match &quantity[number.len()..] {
        "" => 1,
        "k" => 1000,
        "M" => 1000_u128.pow(2),
        "G" => 1000_u128.pow(3),
        "T" => 1000_u128.pow(4),
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        "Ti" => 1 << 40,
        _ => return None,
    };
    let digits: u64 = format!("{whole}{fraction}").parse().ok().filter(|it| *it > 0)?;
    let scale = 10_u64.checked_pow(fraction.len().try_into().ok()?)?;
    (u128::from(digits) * unit).div_ceil(u128::from(scale) << 30).try_into().ok()
}
