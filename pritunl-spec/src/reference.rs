//! The `+/KIND/NAME` grammars: references in files, and queries from guests.

use std::fmt;
use std::str::FromStr;

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till};
use nom::character::complete::char;
use nom::combinator::{opt, rest};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};
use serde::{Deserialize, Serialize};

use crate::keyword::{Keyword, keywords};
use crate::suggest::{advice, quote};

const MAX_NAME_BYTES: usize = 128;

keywords! {
    /// What a reference points to.
    Kind {
        /// A tenant.
        Organization = "organization",
        /// A group of zones.
        Datacenter = "datacenter",
        /// A group of nodes.
        Zone = "zone",
        /// A host.
        Node = "node",
        /// A machine size.
        Shape = "shape",
        /// A storage pool.
        Pool = "pool",
        /// A range of public addresses.
        Block = "block",
        /// A private network.
        Vpc = "vpc",
        /// A part of a VPC.
        Subnet = "subnet",
        /// VPCs that may reach one another.
        Connection = "connection",
        /// An operating system image.
        Image = "image",
        /// An image built by a unit.
        Build = "build",
        /// A persistent disk.
        Disk = "disk",
        /// A reserved address.
        Address = "address",
        /// Rules that act on deployments.
        Plan = "plan",
        /// A DNS domain.
        Domain = "domain",
        /// A certificate with its key.
        Certificate = "certificate",
        /// A secret.
        Secret = "secret",
        /// Firewall rules for some roles.
        Firewall = "firewall",
        /// SSH keys for some roles.
        Authority = "authority",
        /// Settings that are not secret.
        Config = "config",
        /// A service account.
        Account = "account",
        /// What appliances are deployed from.
        Template = "template",
        /// A pod that was deployed from a template.
        Appliance = "appliance",
        /// A group of units.
        Pod = "pod",
        /// A service described by one file.
        Unit = "unit",
        /// A deployment's machine.
        Instance = "instance",
    }
}

impl FromStr for Kind {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // References are case-sensitive throughout, since their names are.
        Self::from_word(text).filter(|kind| kind.as_str() == text).ok_or_else(|| ReferenceError {
            problem: format!("{} is not a kind of resource", quote(text)),
            help: advice(text, Self::words()),
        })
    }
}

/// Names a resource: `+/KIND/NAME[:TAG][/KEY]`.
///
/// ```
/// use pritunl_spec::{Kind, Reference};
///
/// let image: Reference = "+/build/web:1.2.0".parse()?;
/// assert_eq!((image.kind, image.tag.as_deref()), (Kind::Build, Some("1.2.0")));
/// # Ok::<(), pritunl_spec::ReferenceError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub struct Reference {
    /// The kind of resource.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Which version of it.
    pub tag: Option<String>,
    /// Which of its values.
    pub key: Option<String>,
}

impl Reference {
    /// A reference with no tag or key. `name` should pass [`is_valid_name`].
    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), tag: None, key: None }
    }
}

impl FromStr for Reference {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = take_till(|c| c == ':' || c == '/');
        let parts =
            (delimited(tag("+/"), segment, char('/')), name, opt(preceded(char(':'), segment)));
        let (_, ((kind, name, tag), key)) =
            (parts, opt(preceded(char('/'), rest))).parse(text).map_err(|_| ReferenceError {
                problem: format!("{} is not a reference", quote(text)),
                help: "write `+/KIND/NAME`, such as `+/zone/local`".into(),
            })?;
        Ok(Self {
            kind: kind.parse()?,
            name: word("name", name)?,
            tag: tag.map(|tag| word("tag", tag)).transpose()?,
            key: key.map(|key| word("key", key)).transpose()?,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "+/{}/{}", self.kind, self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.key.iter().try_for_each(|key| write!(f, "/{key}"))
    }
}

/// Asks for one value: `[+]/KIND/NAME/KEY` or `[+]/pod/POD/unit/NAME/KEY`.
///
/// ```
/// use pritunl_spec::{Kind, Query};
///
/// let query: Query = "+/pod/shop/unit/web/private_ips".parse()?;
/// assert_eq!((query.kind, query.pod.as_deref()), (Kind::Unit, Some("shop")));
/// # Ok::<(), pritunl_spec::ReferenceError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub struct Query {
    /// The kind of resource.
    pub kind: Kind,
    /// Its name, or `self`.
    pub name: String,
    /// The pod that holds it, when a unit is asked for by way of its pod.
    pub pod: Option<String>,
    /// Which of its values. After `data.` comes a field's name, which may be any text.
    pub key: String,
}

impl FromStr for Query {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let through_pod =
            delimited(tag("pod/"), segment, tag("/unit/")).map(|pod| ("unit", Some(pod)));
        let direct = (segment, char('/')).map(|(kind, _)| (kind, None));
        let scope = preceded((opt(char('+')), char('/')), alt((through_pod, direct)));
        let (key, ((kind, pod), name, _)) =
            (scope, segment, char('/')).parse(text).map_err(|_| ReferenceError {
                problem: format!("{} is not a query", quote(text)),
                help: "write `+/KIND/NAME/KEY`, such as `+/unit/web/private_ips`".into(),
            })?;
        Ok(Self {
            kind: kind.parse()?,
            pod: pod.map(|pod| word("pod", pod)).transpose()?,
            name: word("name", name)?,
            key: if key.starts_with("data.") { key.into() } else { word("key", key)? },
        })
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("+")?;
        self.pod.iter().try_for_each(|pod| write!(f, "/pod/{pod}"))?;
        write!(f, "/{}/{}/{}", self.kind, self.name, self.key)
    }
}

macro_rules! stored_as_text {
    ($($name:ty),+) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = ReferenceError;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )+};
}
stored_as_text!(Reference, Query);

/// Why some text is not a [`Reference`], a [`Query`] or a [`Kind`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{problem}; {help}")]
#[non_exhaustive]
pub struct ReferenceError {
    /// What is wrong.
    pub problem: String,
    /// What to write instead.
    pub help: String,
}

/// Whether a resource may be called `name`.
///
/// A name has 1 to 128 ASCII letters, digits, `-`, `_` and `.`, and is not `self`, `.` or `..`.
pub fn is_valid_name(name: &str) -> bool {
    is_word(name) && !matches!(name, "self" | "." | "..")
}

fn is_word(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn segment(input: &str) -> IResult<&str, &str, ()> {
    take_till(|c| c == '/').parse(input)
}

fn word(part: &str, text: &str) -> Result<String, ReferenceError> {
    if is_word(text) {
        return Ok(text.into());
    }
    Err(ReferenceError {
        problem: match text {
            "" => format!("the {part} is missing"),
            _ => format!("{} is not a valid {part}", quote(text)),
        },
        help: format!("a {part} has 1 to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`"),
    })
}
