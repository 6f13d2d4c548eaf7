//! Files that a unit ships into its guests.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One entry of a machine's `files`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shipment {
    /// A file or folder in the pod's folder: a relative path with no `.` or `..`.
    pub source: String,
    /// Where it goes: an absolute path with no `.` or `..`.
    pub path: String,
    /// The permissions of each file. Without them, 644, or 755 for one that is executable.
    pub mode: Option<u32>,
}

/// A file of a pod's folder that a unit may ship, read by the caller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attachment {
    /// Its path from the pod's folder.
    pub path: String,
    /// What is in it.
    pub content: Content,
    /// Whether it may be run.
    #[serde(default)]
    pub executable: bool,
}

impl Attachment {
    /// A file that is not executable.
    pub fn new(path: impl Into<String>, content: impl Into<Content>) -> Self {
        Self { path: path.into(), content: content.into(), executable: false }
    }
}

/// A file as a guest gets it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GuestFile {
    /// Its absolute path.
    pub path: String,
    /// Its permissions.
    pub mode: u32,
    /// What is in it.
    pub content: Content,
}

impl GuestFile {
    /// A file from its parts.
    pub fn new(path: impl Into<String>, mode: u32, content: impl Into<Content>) -> Self {
        Self { path: path.into(), mode, content: content.into() }
    }
}

/// Bytes that are cheap to clone, and are serialized as Base64.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(with = "String"))]
pub struct Content(Arc<[u8]>);

impl Content {
    /// The bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl<T: Into<Vec<u8>>> From<T> for Content {
    fn from(bytes: T) -> Self {
        Self(bytes.into().into())
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decoded = STANDARD.decode(String::deserialize(deserializer)?);
        decoded.map(Self::from).map_err(serde::de::Error::custom)
    }
}
