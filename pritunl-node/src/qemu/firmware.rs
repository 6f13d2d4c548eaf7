//! Finds UEFI firmware by the descriptions that distributions install for QEMU.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

/// A file in a later folder replaces its namesake.
const FOLDERS: [&str; 2] = ["/usr/share/qemu/firmware", "/etc/qemu/firmware"];

#[derive(Deserialize)]
pub(super) struct Firmware {
    #[serde(rename = "executable")]
    pub(super) code: Flash,
    #[serde(rename = "nvram-template")]
    pub(super) variables: Flash,
}

#[derive(Deserialize)]
pub(super) struct Flash {
    pub(super) filename: PathBuf,
    pub(super) format: String,
}

impl Firmware {
    /// The first by name that has Microsoft's keys enrolled, or else that checks nothing.
    pub(super) fn find(secure_boot: bool) -> Result<Self, String> {
        let files = FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten();
        let files: BTreeMap<_, _> = files.map(|it| (it.file_name(), it.path())).collect();
        let fitting = files.values().find_map(|path| {
            let about: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
            let has = |key: &str, it: &str| {
                about[key].as_array().is_some_and(|all| all.contains(&it.into()))
            };
            let is_alike =
                ["enrolled-keys", "requires-smm"].map(|it| has("features", it)) == [secure_boot; 2];
            let is_for_pc = about["targets"][0]["architecture"] == "x86_64";
            (is_alike && is_for_pc && has("interface-types", "uefi")).then_some(())?;
            Self::deserialize(&about["mapping"]).ok()
        });
        let with = if secure_boot { " with secure boot" } else { "" };
        fitting.ok_or(format!("no UEFI firmware{with} is installed; on Debian it is in ovmf"))
    }
}
