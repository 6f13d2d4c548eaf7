//! The kinds that `resources.yaml` can declare, and their keys.

use super::form::{Forms, KIND, Key, Shape, TEXTS, optional, required, words};
use super::{dns, firewall, image, network};
use crate::keyword::Keyword;
use crate::{Filesystem, Kind};

const NAME: Key = required("name", Shape::Name, "Its name in references.");
const ROLES: Key = required("roles", TEXTS, "It is for each unit that has one of these.");
const SECRETS: Shape = Shape::List(&Shape::Reference(&[Kind::Secret]));

#[rustfmt::skip]
const DISK: &[Key] = &[
    optional("count", Shape::Number, "How many disks share the name; 1 by default."),
    required("size", Shape::Number, "In GiB."),
    optional("filesystem", words::<Filesystem>(), "What it is formatted with."),
    optional("shared", Shape::Boolean, "Other pods may mount it."),
    optional("class", Shape::Name, "The storage class that keeps it."),
    optional("iops", Shape::Number, "The most requests a second."),
    optional("throughput", Shape::Number, "The most MiB a second."),
    optional("zone", Shape::Reference(&[Kind::Zone]), "Where it must be."),
    optional("encryptionKey", Shape::Reference(&[Kind::Secret]), "A secret whose field `key` is its passphrase."),
    optional("discoveryTag", Shape::Name, "What it is found again by."),
    optional("protected", Shape::Boolean, "Refuse to destroy it."),
];
const CERTIFICATE: &[Key] = &[
    optional("certificate", Shape::Text, "Its chain, in PEM."),
    optional("key", Shape::Text, "Its private key, in PEM."),
    optional("acme", Shape::Table(dns::ACME), "Order it instead."),
];
const SHAPE: &[Key] = &[
    required("processors", Shape::Number, "How many a deployment may use."),
    required("memory", Shape::Number, "In MiB."),
    optional("flexible", Shape::Boolean, "A unit may ask for other amounts."),
];
const ACCOUNT: &[Key] = &[
    optional("secrets", SECRETS, "The only secrets that its units may have."),
    optional("imagePullSecrets", SECRETS, "Logins for registries."),
];
const ZONE: &[Key] =
    &[optional("datacenter", Shape::Reference(&[Kind::Datacenter]), "Where it is.")];
const SECRET: &[Key] = &[optional("data", Shape::Entries, "Its fields, until `pods secret set`.")];
const CONFIG: &[Key] = &[optional("data", Shape::Entries, "Its fields, which are not secret.")];
const PLAN: &[Key] = &[required("statements", TEXTS, "Each is `IF CONDITION THEN 'ACTION'`.")];
const AUTHORITY: &[Key] = &[ROLES, required("keys", TEXTS, "Public SSH keys that may log in.")];

/// A kind that can be declared, with its keys besides `kind` and `name`.
#[derive(Clone, Copy)]
pub(super) struct Declarable(pub(super) Kind, pub(super) &'static [Key]);

impl Keyword for Declarable {
    const WORDS: &'static [(&'static str, Self)] = &[
        ("vpc", Self(Kind::Vpc, network::VPC)),
        ("subnet", Self(Kind::Subnet, network::SUBNET)),
        ("firewall", Self(Kind::Firewall, &[ROLES, firewall::INGRESS, firewall::EGRESS])),
        ("secret", Self(Kind::Secret, SECRET)),
        ("certificate", Self(Kind::Certificate, CERTIFICATE)),
        ("disk", Self(Kind::Disk, DISK)),
        ("organization", Self(Kind::Organization, &[])),
        ("datacenter", Self(Kind::Datacenter, &[])),
        ("zone", Self(Kind::Zone, ZONE)),
        ("shape", Self(Kind::Shape, SHAPE)),
        ("image", Self(Kind::Image, image::IMAGE)),
        ("address", Self(Kind::Address, network::ADDRESS)),
        ("domain", Self(Kind::Domain, dns::DOMAIN)),
        ("plan", Self(Kind::Plan, PLAN)),
        ("authority", Self(Kind::Authority, AUTHORITY)),
        ("config", Self(Kind::Config, CONFIG)),
        ("account", Self(Kind::Account, ACCOUNT)),
        ("block", Self(Kind::Block, network::BLOCK)),
        ("connection", Self(Kind::Connection, network::CONNECTION)),
    ];
}

impl Declarable {
    pub(super) fn keys(self) -> Vec<Key> {
        [&[KIND, NAME], self.1].concat()
    }
}

pub(super) fn forms() -> Forms {
    Declarable::WORDS.iter().map(|(word, it)| (*word, it.keys())).collect()
}
