//! The images that publishers offer under well-known release names.

use pritunl_spec::{CloudType, DiskFormat, DiskSource, Download, ImageSource};

const DEBIAN: [(u32, &str); 4] =
    [(11, "bullseye"), (12, "bookworm"), (13, "trixie"), (14, "forky")];
/// Ubuntu's dated container images go by these.
const UBUNTU: [(u32, &str); 2] = [(2404, "noble"), (2604, "resolute")];
const FREEBSD: &str = "15.1";

/// Pritunl Cloud's names run ahead of the releases, and so do these.
pub(crate) fn names() -> impl Iterator<Item = String> {
    let numbered = [
        ("almalinux", (8..=16).step_by(1)),
        ("debian", (11..=14).step_by(1)),
        ("fedora", (42..=62).step_by(1)),
        ("oraclelinux", (7..=16).step_by(1)),
        ("rockylinux", (8..=16).step_by(1)),
        ("ubuntu", (2404..=4404).step_by(200)),
    ];
    let numbered = numbered.into_iter().flat_map(|(it, all)| all.map(move |n| format!("{it}{n}")));
    numbered.chain(["alpinelinux", "archlinux", "freebsd"].map(str::to_owned))
}

/// Where a release is, at one of its publisher's tags or else at its newest.
pub(crate) fn source(name: &str, tag: Option<&str>) -> Option<ImageSource> {
    names().find(|it| it == name)?;
    let family = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let release = name[family.len()..].parse().unwrap_or(0);
    let mut source = ImageSource::default();
    source.registry = container(family, release, tag).and_then(|it| it.parse().ok());
    source.disk = cloud_disk(family, release, tag).map(|download| {
        let mut disk = DiskSource::new(DiskFormat::Qcow2);
        disk.download = Some(download);
        disk.secure_boot = !matches!(family, "archlinux" | "freebsd");
        disk.cloud_type = (family == "freebsd").then_some(CloudType::Bsd);
        disk
    });
    Some(source)
}

fn codename(known: &[(u32, &'static str)], release: u32) -> Option<&'static str> {
    known.iter().find(|it| it.0 == release).map(|it| it.1)
}

fn ubuntu_version(release: u32) -> String {
    format!("{}.{:02}", release / 100, release % 100)
}

/// Where a publisher has one with systemd, it is that one.
fn container(family: &str, release: u32, tag: Option<&str>) -> Option<String> {
    let (number, latest) = (release.to_string(), tag.unwrap_or("latest"));
    let version = tag.unwrap_or(&number);
    Some(match (family, tag) {
        ("almalinux", _) => format!("almalinux/{release}-init:{latest}"),
        ("alpinelinux", _) => format!("alpine:{latest}"),
        ("archlinux", None) => "archlinux:base".to_owned(),
        ("archlinux", Some(tag)) => format!("archlinux:base-{tag}"),
        ("debian", None) => format!("debian:{release}"),
        ("debian", Some(tag)) => format!("debian:{}-{tag}", codename(&DEBIAN, release)?),
        ("fedora", _) => format!("quay.io/fedora/fedora:{version}"),
        ("oraclelinux", _) => format!("container-registry.oracle.com/os/oraclelinux:{version}"),
        ("rockylinux", _) => format!("rockylinux/rockylinux:{version}-ubi-init"),
        ("ubuntu", None) => format!("ubuntu:{}", ubuntu_version(release)),
        ("ubuntu", Some(tag)) => format!("ubuntu:{}-{tag}", codename(&UBUNTU, release)?),
        _ => return None,
    })
}

/// The other publishers have no address that always leads to their newest disk.
fn cloud_disk(family: &str, release: u32, tag: Option<&str>) -> Option<Download> {
    let (latest, suffix) = (tag.unwrap_or("latest"), tag.map(|it| format!("-{it}")));
    let suffix = suffix.unwrap_or_default();
    let (folder, file, list) = match family {
        "almalinux" => (
            format!("repo.almalinux.org/almalinux/{release}/cloud/x86_64/images"),
            format!("AlmaLinux-{release}-GenericCloud-{latest}.x86_64.qcow2"),
            "CHECKSUM",
        ),
        "archlinux" => (
            format!("geo.mirror.pkgbuild.com/images/{}{latest}", tag.map_or("", |_| "v")),
            format!("Arch-Linux-x86_64-cloudimg{suffix}.qcow2"),
            "{file}.SHA256",
        ),
        "debian" => (
            format!("cloud.debian.org/images/cloud/{}/{latest}", codename(&DEBIAN, release)?),
            format!("debian-{release}-generic-amd64{suffix}.qcow2"),
            "SHA512SUMS",
        ),
        "freebsd" => {
            let version = format!("{}-RELEASE", tag.unwrap_or(FREEBSD));
            (
                format!("download.freebsd.org/releases/VM-IMAGES/{version}/amd64/Latest"),
                format!("FreeBSD-{version}-amd64-BASIC-CLOUDINIT-ufs.qcow2.xz"),
                "CHECKSUM.SHA256",
            )
        }
        "rockylinux" => (
            format!("dl.rockylinux.org/pub/rocky/{release}/images/x86_64"),
            format!(
                "Rocky-{release}-GenericCloud-Base{}.x86_64.qcow2",
                tag.map_or(".latest", |_| &suffix)
            ),
            "{file}.CHECKSUM",
        ),
        "ubuntu" => (
            format!("cloud-images.ubuntu.com/releases/{}/release{suffix}", ubuntu_version(release)),
            format!("ubuntu-{}-server-cloudimg-amd64.img", ubuntu_version(release)),
            "SHA256SUMS",
        ),
        _ => return None,
    };
    let list = list.replace("{file}", &file);
    Some(Download::new(format!("https://{folder}/{file}"), format!("https://{folder}/{list}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_leads_somewhere_and_no_other_does() {
        assert!(names().all(|it| !source(&it, None).unwrap().is_imported()));
        assert!(
            ["almalinux7", "debian012", "ubuntu2504"].iter().all(|it| source(it, None).is_none())
        );
    }
}
