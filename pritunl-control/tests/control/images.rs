use pritunl_control::ControlError;

use crate::*;

fn on(image: &str, extra: &str) -> SourceFile {
    edited(unit("web", 1, extra), "image/host", &format!("image/{image}"))
}

async fn with_full_machines() -> Control {
    let control = builder(Arc::new(MemoryStore::default())).open().await.unwrap();
    let mut offer = NodeOffer::new("local", "local", "microvm");
    offer.features.extend([Feature::FullMachine, Feature::Uefi]);
    control.register_node(offer).await.map(|_| control).unwrap()
}

#[tokio::test]
async fn a_release_name_means_its_publishers_image_unless_it_is_declared() {
    let mirror = "kind: image\nname: debian12\nregistry: mirror.example/debian:12\n\
        format: raw\nurl: https://mirror.example/{tag}.raw\nchecksum: https://mirror.example/SUMS";
    let debian = "https://cloud.debian.org/images/cloud/bookworm";
    for (image, extra, declared, expected) in [
        ("almalinux9", "", "", "microvm docker.io/almalinux/9-init:latest"),
        ("ubuntu2404:latest", "", "", "microvm docker.io/library/ubuntu:24.04"),
        ("debian12:20260101", "", "", "microvm docker.io/library/debian:bookworm-20260101"),
        (
            "debian12:20260101-7",
            "uefi: true",
            "",
            &format!("qemu {debian}/20260101-7/debian-12-generic-amd64-20260101-7.qcow2"),
        ),
        ("fedora42", "vnc: true", "", "qemu quay.io/fedora/fedora:42"),
        ("debian12:13", "", mirror, "microvm mirror.example/debian:13"),
        ("debian12", "vnc: true", mirror, "qemu https://mirror.example/latest.raw"),
    ] {
        let control = with_full_machines().await;
        apply(&control, [on(image, extra), resources(declared)]).await;
        let Deployment { runtime, wanted_image, .. } = live(&control, "web").remove(0);
        assert_eq!(format!("{runtime} {}", wanted_image.unwrap().cache_name()), expected);
    }
}

#[tokio::test]
async fn secure_boot_is_on_where_the_image_is_signed() {
    for (image, extra, expected) in [
        ("rockylinux9", "uefi: true", "true linux"),
        ("rockylinux9", "uefi: true\nsecureBoot: false", "false linux"),
        ("freebsd", "", "false bsd"),
    ] {
        let control = with_full_machines().await;
        apply(&control, [on(image, extra)]).await;
        let own = ["secure_boot", "cloud_type"]
            .map(|it| get(&control, "web", &format!("+/instance/self/{it}")));
        assert_eq!(own.join(" "), expected);
    }
}

#[tokio::test]
async fn what_the_image_or_the_node_cannot_give_is_refused() {
    let (plain, full) = (fresh().await, with_full_machines().await);
    for (control, file, expected) in [
        (&plain, on("freebsd", ""), "the qemu runtime"),
        (&plain, on("host", "tpm: true"), "the qemu runtime"),
        (&full, on("host", "tpm: true"), "swtpm"),
        (&full, on("host", "cloudType: bsd"), "only a disk image"),
        (&full, on("host", "uefi: false\nsecureBoot: true"), "needs UEFI"),
        (&full, with_block(on("freebsd", ""), "", "true"), "only on Linux"),
        (&full, on("debian", ""), "debian11"),
    ] {
        let Err(ControlError::Invalid(findings)) = control.apply("acme", &shop([file])).await
        else {
            panic!("nothing about {expected}");
        };
        assert!(findings.len() == 1 && format!("{findings:?}").contains(expected), "{findings:?}");
    }
}
