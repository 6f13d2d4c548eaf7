//! Image units, and the units that boot their builds.

use crate::images::{busybox_root, cached, start_daemon, unit_on};
use crate::lab::Lab;

pub(crate) fn image_unit(lab: &Lab, path: &str, image: &str, yaml: &str, script: &str) {
    unit_on(lab, path, image, &format!("count: 0\n{yaml}"), &format!("```shell\n{script}\n```\n"));
    lab.edit(&format!("{path}.md"), "kind: instance", "kind: image");
}

#[test]
fn another_pod_waits_for_a_build_and_boots_it() {
    Lab::as_root().iter().for_each(is_awaited_and_booted);
}

pub(crate) fn is_awaited_and_booted(lab: &Lab) {
    start_daemon(lab);
    busybox_root(lab, "tiny");
    lab.pods("image import tiny tiny").ok();
    let sh = |target: &str, script: &str| {
        lab.pods_with_input(&format!("exec {target} -- sh"), script.as_bytes()).ok()
    };
    let script = "set -e; busybox mkdir -p /var/log /etc/ssh; rm /etc/release
        echo v1 > /version; busybox ln /version /same; busybox chmod 4750 /version
        for file in /etc/machine-id /etc/ssh/ssh_host_rsa_key /var/log/old /tmp/a; do echo mine > $file; done
        pci get --strict +/secret/token/data.value > /dev/null; pci image";
    lab.write("images/resources.yaml", "kind: secret\nname: token\ndata: {value: swordfish}");
    image_unit(lab, "images/base", "tiny", "secrets: [+/secret/token]\n", script);
    lab.pods("apply images --wait").ok();
    for (unit, tag) in [("pinned", ":1.0"), ("newest", "")] {
        unit_on(lab, &format!("shop/{unit}"), "x", "", "```shell\necho first boot\n```\n");
        lab.edit(&format!("shop/{unit}.md"), "+/image/x", &format!("+/build/base{tag}"));
    }
    lab.pods("apply shop --wait")
        .fails(&["waiting for `+/build/base:1.0`", "`pods build` starts one"]);

    lab.pods("build base --tag 1.0").ok();
    lab.pods("apply shop --wait").ok();
    let look = "cat /version /var/log/old; busybox wc -c < /etc/machine-id; stat -c %a:%h /same; ls /etc/ssh /tmp; ls /etc/release || true";
    assert_eq!(sh("pinned", look), "v1\n33\n4750:2\n/etc/ssh:\n\n/tmp:\n");
    lab.logs_until("pinned", "first boot");
    assert_eq!(lab.deployment("pinned/0").image_digest, lab.deployment("base/0").built);

    // A failed build is not the latest, and can be looked into and mended.
    image_unit(lab, "images/base", "tiny", "", "[ -e /mended ] || exit 3; echo v2 > /version");
    lab.pods("apply images").ok();
    lab.pods("build base").fails(&["exit status 3"]);
    lab.pods("scale newest 2 --wait").ok();
    sh("base/1", ": > /mended");
    lab.pods("retry base/1 --wait").ok();
    image_unit(lab, "more/stacked", "x", "", "echo stacked >> /version");
    lab.edit("more/stacked.md", "+/image/x", "+/build/base:latest");
    lab.pods("apply more").ok();
    lab.pods("build stacked").ok();
    lab.edit("shop/pinned.md", "base:1.0", "stacked");
    lab.pods("apply shop --rollout --wait").ok();
    assert_eq!(
        [sh("newest/1", "cat /version"), sh("pinned", "cat /version")],
        ["v1\n", "v2\nstacked\n"]
    );

    lab.pods("build pinned").fails(&["not of `kind: image`"]);
    lab.pods("scale base 1").fails(&["`pods build base`"]);
    lab.pods("--org rival apply shop").fails(&["reference_unknown"]);
    ["shop", "more", "images"]
        .iter()
        .for_each(|pod| drop(lab.pods(&format!("delete {pod} --wait")).ok()));
    lab.pods("down").ok();
    start_daemon(lab);
    assert_eq!(cached(lab), 1);
}
