//! Images that are whole disks, with a boot loader and a kernel of their own.

use serde::{Deserialize, Serialize};

use crate::CloudType;
use crate::keyword::keywords;

const TAG: &str = "{tag}";

keywords! {
    /// How a disk is laid out in its file.
    DiskFormat {
        /// Byte for byte.
        Raw = "raw",
        /// QEMU's format, version 2 or 3.
        Qcow2 = "qcow2",
    }
}

/// What a declared disk image is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DiskSource {
    /// Its format.
    pub format: DiskFormat,
    /// Where to get it. Without this it is imported, under its name.
    pub download: Option<Download>,
    /// Whether units get secure boot unless they say otherwise.
    pub secure_boot: bool,
    /// The `cloudType` of units that have none.
    pub cloud_type: Option<CloudType>,
}

impl DiskSource {
    /// An imported disk with Linux on it.
    pub fn new(format: DiskFormat) -> Self {
        Self { format, download: None, secure_boot: false, cloud_type: None }
    }
}

/// A file on a web server.
///
/// ```
/// let all = pritunl_spec::Download::new("https://a.example/{tag}/a.raw", "https://a.example/SUMS");
/// assert_eq!(all.at("2601").url, "https://a.example/2601/a.raw");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Download {
    /// Where it is. If this ends in `.xz`, the file is compressed.
    pub url: String,
    /// `sha256:DIGITS`, `sha512:DIGITS`, or the URL of a list that has one of those for the file.
    pub checksum: String,
}

impl Download {
    /// A download from its parts.
    pub fn new(url: impl Into<String>, checksum: impl Into<String>) -> Self {
        Self { url: url.into(), checksum: checksum.into() }
    }

    /// Whether its URL has a place for a tag.
    pub fn takes_tags(&self) -> bool {
        self.url.contains(TAG)
    }

    /// The same, with `tag` for each `{tag}`.
    #[must_use]
    pub fn at(&self, tag: &str) -> Self {
        Self::new(self.url.replace(TAG, tag), self.checksum.replace(TAG, tag))
    }
}
