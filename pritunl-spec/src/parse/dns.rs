//! The `domain` resource, and the `acme` key of a certificate.

use std::net::{IpAddr, SocketAddr};

use super::code::Code;
use super::domain::dns_name;
use super::field::{Field, Table};
use super::form::{Key, Shape, TEXTS, optional, required, words};
use super::{image, secret};
use crate::keyword::Keyword;
use crate::{Acme, DnsService, DnsZone, Kind, TsigAlgorithm};

#[rustfmt::skip]
pub(super) const DOMAIN: &[Key] = &[
    required("root", Shape::Text, "The zone's name, such as `example.com`."),
    optional("provider", words::<Provider>(), "Who serves it; `local` by default, for guests only."),
    optional("credentials", Shape::Reference(&[Kind::Secret]), "The provider's key or token."),
    optional("ttl", Shape::Number, "How many seconds a record may be cached; 60 by default."),
    optional("server", Shape::Text, "The address that `rfc2136` sends updates to."),
    optional("keyName", Shape::Text, "The name of the TSIG key, for `rfc2136`."),
    optional("algorithm", words::<TsigAlgorithm>(), "That of the TSIG key."),
    optional("url", Shape::Text, "Another address of Cloudflare's API."),
];
#[rustfmt::skip]
pub(super) const ACME: &[Key] = &[
    required("directory", Shape::Text, "The URL of the authority's ACME directory."),
    optional("ca", Shape::Text, "PEM of the certificate to trust that URL by."),
    optional("email", Shape::Text, "The account's contact."),
    required("domain", Shape::Reference(&[Kind::Domain]), "Where the challenges are answered."),
    required("names", TEXTS, "The names that it is for."),
    optional("propagation", Shape::Number, "The seconds that a challenge's record gets to spread; 20 by default."),
];
const DEFAULT_TTL: u32 = 60;
/// Leaves room in a whole name's 253 for the longest record name and a dot.
const MAX_ROOT: usize = 124;
/// Leaves room for `_acme-challenge.`.
const MAX_CERTIFIED_NAME: usize = 237;
const DEFAULT_PROPAGATION: u32 = 20;
const MAX_CERTIFIED_NAMES: usize = 100;
const DNS_PORT: u16 = 53;

#[derive(Clone, Copy, PartialEq)]
enum Provider {
    Local,
    Rfc2136,
    Cloudflare,
}

impl Keyword for Provider {
    const WORDS: &'static [(&'static str, Self)] =
        &[("local", Self::Local), ("rfc2136", Self::Rfc2136), ("cloudflare", Self::Cloudflare)];
}

pub(super) fn zone(table: &Table) -> Option<DnsZone> {
    let root = table.require("root", Code::KeyMissing, "example.com").and_then(name);
    let ttl = table.get("ttl").and_then(|it| it.number(Code::ValueInvalid, 1..=86_400));
    let provider =
        table.get("provider").map_or(Some(Provider::Local), |it| it.keyword(Code::ValueInvalid))?;
    let needless: &[_] = match provider {
        Provider::Local => &["credentials", "ttl", "server", "keyName", "algorithm", "url"],
        Provider::Rfc2136 => &["url"],
        Provider::Cloudflare => &["server", "keyName", "algorithm"],
    };
    for (key, field) in needless.iter().filter_map(|key| Some((key, table.get(key)?))) {
        let message = format!("`{key}` means nothing to this provider");
        field.complain(Code::KeyIgnored, message, "remove it, or change `provider`");
    }
    let credentials = (provider != Provider::Local)
        .then(|| table.require("credentials", Code::KeyMissing, "+/secret/dns"))
        .and_then(|field| field?.reference(&[Kind::Secret]));
    let provider = match provider {
        Provider::Local => DnsService::Local,
        Provider::Rfc2136 => rfc2136(table)?,
        Provider::Cloudflare => DnsService::Cloudflare { url: table.get("url").and_then(url) },
    };
    Some(DnsZone { root: root?, provider, credentials, ttl: ttl.unwrap_or(DEFAULT_TTL) })
}

fn rfc2136(table: &Table) -> Option<DnsService> {
    let server = table.require("server", Code::KeyMissing, "192.0.2.53").and_then(|field| {
        let help = "write one such as `192.0.2.53` or `192.0.2.53:5353`";
        field.parse(Code::ValueInvalid, "an IP address", help, |text| {
            let bare = || text.parse().map(|it: IpAddr| SocketAddr::new(it, DNS_PORT));
            text.parse().or_else(|_| bare()).ok()
        })
    });
    let algorithm = table.get("algorithm").and_then(|it| it.keyword(Code::ValueInvalid));
    Some(DnsService::Rfc2136 {
        key_name: table.require("keyName", Code::KeyMissing, "pods").and_then(name)?,
        server: server?,
        algorithm: algorithm.unwrap_or(TsigAlgorithm::HmacSha256),
    })
}

pub(super) fn acme(field: Field) -> Option<Acme> {
    let table = field.secret(false).form(ACME)?;
    let directory = table.require("directory", Code::KeyMissing, "https://HOST/directory");
    let directory = directory.and_then(url);
    let ca = table.get("ca").and_then(|it| secret::pem(&it.secret(true), "CERTIFICATE"));
    let email = table.get("email").and_then(|field| {
        field.parse(Code::ValueInvalid, "an email address", "write `NAME@HOST`", |text| {
            let is_plain = text.bytes().all(|it| it.is_ascii_graphic() && !b",?".contains(&it));
            (is_plain && text.contains('@')).then(|| text.to_owned())
        })
    });
    let domain = table.require("domain", Code::KeyMissing, "+/domain/example");
    let domain = domain.and_then(|it| it.reference(&[Kind::Domain]));
    let listed = table.require("names", Code::KeyMissing, "[www.example.com]")?;
    let mut names = listed.list(certified_name);
    names.sort();
    names.dedup();
    if listed.is_empty_list() || names.len() > MAX_CERTIFIED_NAMES {
        let message = format!("a certificate has 1 to {MAX_CERTIFIED_NAMES} names");
        listed.complain(Code::ValueInvalid, message, "list the names that it is for");
    }
    let propagation =
        table.get("propagation").and_then(|it| it.number(Code::ValueInvalid, 0..=3600));
    let propagation = propagation.unwrap_or(DEFAULT_PROPAGATION);
    Some(Acme {
        directory: directory?,
        ca: ca.map(String::from),
        email,
        domain: domain?,
        names,
        propagation,
    })
}

fn certified_name(field: Field) -> Option<String> {
    let help = "write one such as `www.example.com` or `\"*.example.com\"`";
    field.parse(Code::ValueInvalid, "a DNS name", help, |text| {
        let (star, rest) = text.strip_prefix("*.").map_or(("", text), |rest| ("*.", rest));
        Some(format!("{star}{}", dns_name(rest, MAX_CERTIFIED_NAME)?))
    })
}

fn name(field: Field) -> Option<String> {
    let help =
        format!("write up to {MAX_ROOT} letters, digits, `-` and `_`, in parts joined by dots");
    field.parse(Code::ValueInvalid, "a DNS name", &help, |text| dns_name(text, MAX_ROOT))
}

fn url(field: Field) -> Option<String> {
    let help = "write `https://HOST/PATH`, with no login in it";
    field.secret(true).parse(Code::ValueInvalid, "a URL", help, image::web_address)
}
