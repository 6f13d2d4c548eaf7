//! What the host offers sandboxes, for `pods doctor`.

use std::fs;

use pritunl_net::Finding;
use rustix::process::geteuid;

use crate::host::cgroup::{self, Cgroups};
use crate::host::ids::ONE_ID;
use crate::host::user_namespace;

pub(super) fn findings() -> Vec<Finding> {
    let is_root = geteuid().is_root();
    let judge = |subject, found: Option<String>, cure: &str| {
        Finding::new(subject, found.is_some(), found.unwrap_or_else(|| cure.to_owned()))
    };
    let namespaces = match user_namespace::try_one() {
        Ok(()) => Finding::new("user namespaces", true, "available"),
        Err(error) => Finding::new("user namespaces", false, error.to_string()),
    };
    let filesystems = fs::read_to_string("/proc/filesystems").unwrap_or_default();
    let overlay = filesystems.split_whitespace().any(|it| it == "overlay");
    let many_ids = is_root || user_namespace::subordinate_ids().is_some();
    let cgroups = Cgroups::detect().map(|cgroups| match cgroups {
        Cgroups::V1(_) => "cgroup v1".to_owned(),
        Cgroups::V2(parent) => format!("cgroup v2, under {}", parent.display()),
    });
    let disks = (is_root && super::can_size_roots()).then(|| "available".to_owned());
    vec![
        namespaces,
        judge("overlay roots", overlay.then(|| "available".to_owned()), "Run `modprobe overlay`."),
        judge("guest user ids", many_ids.then(|| "65,536 for each guest".to_owned()), ONE_ID),
        judge("CPU and memory limits", cgroups, cgroup::MISSING),
        judge("diskSize", disks, "Needs root, loop devices and e2fsprogs."),
    ]
}
