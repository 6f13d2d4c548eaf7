//! The Debian package on a machine of its own, under that machine's systemd.

use crate::images::{start_daemon, unit_on};
use crate::lab::{Lab, needed};

#[test]
fn guests_outlast_an_upgrade_and_stop_gracefully_with_their_host() {
    let (Some(lab), Some(disk), Some(package)) =
        (Lab::as_root(), needed("PODS_TEST_CLOUD_DISK"), needed("PODS_TEST_DEB"))
    else {
        return;
    };
    start_daemon(&lab);
    lab.pods(&format!("image import vendor {disk} --format qcow2")).ok();
    unit_on(&lab, "pod/host", "vendor", "stopTimeout: 5m\n", "");
    lab.pods("apply pod --wait").ok();
    lab.pods(&format!("cp {package} host:/root/pods.deb")).ok();
    let sh =
        |script: &str| lab.sh("host", &format!("set -e; cd /root; PATH=$PATH:/usr/sbin; {script}"));
    let fetch = "python3 -c 'import urllib.request as it; print(it.urlopen(\"http://127.0.0.1:30000\").read())'";

    sh(r#"dpkg --install pods.deb
        echo PODS_RUNTIME=sandbox >> /etc/pods/podsd.conf
        systemctl enable --now podsd
        pods new demo
        printf '```shell {phase=stop}\necho gracefully > /stopped\n```\n' >> demo/demo.md
        pods apply demo --wait
        pods exec demo -- touch /run/this-boot"#);
    assert!(sh(fetch).contains("Hello from demo"));

    let daemon = || sh("systemctl show --value --property MainPID podsd");
    let first = daemon();
    sh("dpkg --install pods.deb; pods apply demo --wait; pods exec demo -- test -e /run/this-boot");
    assert_ne!(daemon(), first);

    lab.pods("reboot host --wait").ok();
    let stopped =
        sh("systemctl start podsd; pods apply demo --wait >&2; pods exec demo -- cat /stopped");
    assert_eq!(stopped, "gracefully");
    sh("dpkg --remove pods; test -e /var/lib/pods/store.redb");
    assert_eq!(sh("cat /proc/*/cmdline | grep -ac '/var/lib/[p]ods/programs' || true"), "0");
}
