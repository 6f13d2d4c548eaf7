//! Reads the declaration of an image.

use super::code::Code;
use super::field::{Field, Table};
use super::form::{Key, Shape, optional, words};
use crate::{
    CloudType, DiskFormat, DiskSource, Download, ImageSource, Kind, PullPolicy, RegistryImage,
};

#[rustfmt::skip]
pub(super) const IMAGE: &[Key] = &[
    optional("registry", Shape::Text, "`HOST/REPOSITORY[:TAG]` of an OCI image."),
    optional("credentials", Shape::Reference(&[Kind::Secret]), "A secret with `username` and `password`."),
    optional("pullPolicy", words::<PullPolicy>(), "When the registry is asked."),
    optional("format", words::<DiskFormat>(), "Makes it a whole disk, in this format."),
    optional("url", Shape::Text, "Where the disk is downloaded from."),
    optional("checksum", Shape::Text, "`sha256:DIGITS`, `sha512:DIGITS`, or the URL of a list of them."),
    optional("secureBoot", Shape::Boolean, "Whether the disk is signed for secure boot."),
    optional("cloudType", words::<CloudType>(), "The seed that the disk's cloud-init expects."),
];
const MAX_URL: usize = 2048;

pub(super) fn image(table: &Table) -> ImageSource {
    let is_disk = IMAGE[3..].iter().any(|key| table.get(key.name).is_some());
    ImageSource {
        registry: table.get("registry").and_then(registry),
        credentials: table.reference("credentials", Kind::Secret),
        pull_policy: table.get("pullPolicy").and_then(|it| it.keyword(Code::ValueInvalid)),
        disk: is_disk.then(|| disk(table)).flatten(),
    }
}

/// The text is not shown, as it may have a login in it.
pub(super) fn registry(field: Field) -> Option<RegistryImage> {
    let field = field.secret(true);
    let help = "write `HOST/REPOSITORY:TAG`, or `HOST/REPOSITORY@sha256:DIGEST`";
    let refuse =
        |why| field.complain(Code::ValueInvalid, format!("this names no image: {why}"), help);
    field.written().parse().map_err(refuse).ok()
}

fn disk(table: &Table) -> Option<DiskSource> {
    let format = table.require("format", Code::KeyMissing, "qcow2");
    let is_download = ["url", "checksum", "registry"].iter().any(|key| table.get(key).is_some());
    Some(DiskSource {
        download: is_download.then(|| download(table)).flatten(),
        secure_boot: table.boolean("secureBoot").unwrap_or_default(),
        cloud_type: table.get("cloudType").and_then(|it| it.keyword(Code::ValueInvalid)),
        format: format?.keyword(Code::ValueInvalid)?,
    })
}

fn download(table: &Table) -> Option<Download> {
    let read = |key, example, (what, help), parse: fn(&str) -> Option<String>| {
        let field = table.require(key, Code::KeyMissing, example)?;
        field.secret(true).parse(Code::ValueInvalid, what, help, parse)
    };
    let no_login = "write one with no login in it; for a file, run `pods image import`";
    let url =
        read("url", "https://HOST/disk.qcow2", ("an HTTP or HTTPS URL", no_login), web_address);
    let forms = "write `sha256:DIGITS`, `sha512:DIGITS`, or the URL of a list of them";
    let checksum = read("checksum", "sha256:DIGITS", ("a checksum", forms), |text| {
        digest(text).or_else(|| web_address(text))
    });
    Some(Download::new(url?, checksum?))
}

pub(super) fn web_address(text: &str) -> Option<String> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"))?;
    let (host, _) = rest.split_once('/')?;
    let is_plain = text.len() <= MAX_URL && text.bytes().all(|it| it.is_ascii_graphic());
    (is_plain && !host.is_empty() && !host.contains('@')).then(|| text.to_owned())
}

fn digest(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let (algorithm, digits) = text.split_once(':')?;
    let is_known = matches!((algorithm, digits.len()), ("sha256", 64) | ("sha512", 128));
    (is_known && digits.bytes().all(|it| it.is_ascii_hexdigit())).then_some(text)
}
