//! What a unit asks for that its image cannot give.

use pritunl_spec::{CloudType, Diagnostic, UnitSpec};

use crate::feature::demands;
use crate::{Feature, FullMachine, WantedImage};

/// Each misfit, with the path of the key that is at fault.
pub(super) fn misfits(
    spec: &UnitSpec,
    image: Option<&WantedImage>,
    full: FullMachine,
) -> impl Iterator<Item = (&'static str, Diagnostic)> {
    let machine = &spec.machine;
    let is_disk = image.is_some_and(|it| it.source.disk.is_some());
    [
        (
            image.is_none() && demands(spec, None).any(|it| it.0 == Feature::Systemd),
            "journal",
            "`+/image/host` does not boot systemd",
            "use an image that does, or an input of `type: file`",
        ),
        (
            full.cloud_type.is_some() && !is_disk,
            "machine.cloudType",
            "only a disk image is set up by cloud-init",
            "remove `cloudType`, or use an image with a `format`",
        ),
        (
            full.secure_boot && machine.uefi == Some(false),
            "machine.secureBoot",
            "secure boot needs UEFI",
            "remove `uefi: false` or `secureBoot: true`",
        ),
        (
            is_disk && full.cloud_type == Some(CloudType::Bsd) && spec.needs_agent(),
            "machine.image",
            "`pci` runs only on Linux, so a BSD guest has nobody to act for it",
            "remove the unit's blocks, files, mounts, checks and journal",
        ),
    ]
    .into_iter()
    .filter(|it| it.0)
    .map(|(_, path, why, help)| {
        (path, Diagnostic::error("feature_unavailable", why).with_help(help))
    })
}
