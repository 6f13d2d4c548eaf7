//! A disk as a vendor publishes it: shim, GRUB, a signed kernel, systemd and cloud-init.

use std::fs;

use pritunl_api::Health;

use crate::images::{start_daemon, unit_on};
use crate::lab::{Lab, host, http, kill, needed};
use crate::machines::{READ_TPM, SECURE_BOOT};

fn with_disk() -> Option<(Lab, String)> {
    Lab::as_root().zip(needed("PODS_TEST_CLOUD_DISK"))
}

const EVERY_KEY: &str = "```yaml
name: shop
kind: instance
count: 1
plan: +/plan/revive
zone: +/zone/north
node: +/node/rack7
shape: +/shape/medium
vpc: +/vpc/vpc
subnet: +/subnet/primary
roles: [shop]
processors: 2
memory: 1536
uefi: true
secureBoot: true
cloudType: linux
tpm: true
vnc: false
deleteProtection: true
skipSourceDestCheck: false
hostAddress: true
publicAddress: false
publicAddress6: true
dhcpServer: false
image: +/image/debian12:latest
diskSize: 14
stopTimeout: 2m
mounts:
  - {name: assets, type: host_path, path: /srv/assets, hostPath: @SHARE@}
  - {name: site, type: disk, path: /var/www/html, disks: [+/disk/site]}
nodePorts: [{protocol: tcp, externalPort: 30731, internalPort: 80}]
secrets: [+/secret/greeting]
pods: [+/pod/pod]
```
```shell
pci get +/secret/greeting/data.word | cat - /srv/assets/name > /var/www/html/index.html
```
```shell {phase=reboot}
systemctl start nginx
echo >> /boots; echo boot $(wc -l < /boots)
```
";

const RESOURCES: &str = "
{kind: shape, name: medium, processors: 1, memory: 512, flexible: true}
---
{kind: block, name: outside, network: '2001:db8:7::/64'}
---
{kind: disk, name: site, size: 1}
---
{kind: secret, name: greeting, data: {word: hello}}
---
{kind: plan, name: revive, statements: [\"IF instance.last_heartbeat > 9999 THEN 'restart'\"]}
---
kind: firewall
name: web
roles: [shop]
ingress: [{protocol: tcp, port: 80, source: ['::/0']}]
";

#[test]
fn a_unit_with_every_key_boots_it_and_its_altered_kernel_is_refused() {
    let Some((lab, disk)) = with_disk() else { return };
    host("sysctl -qw net.ipv6.conf.all.forwarding=1; ip address add 2001:db8::1/128 dev lo");
    let share = lab.write("assets/name", " world").with_file_name("");
    lab.write("idle/resources.yaml", RESOURCES.split("---").next().unwrap());
    lab.pods(&format!(
        "up idle --detach --runtime sandbox --zone north --node rack7 --share {}",
        share.display()
    ))
    .ok();
    lab.pods(&format!("image import debian12 {disk} --format qcow2")).ok();
    lab.write("pod/shop.md", EVERY_KEY.replace("@SHARE@", &share.to_string_lossy()));
    lab.write("pod/resources.yaml", RESOURCES);
    lab.pods("apply pod --wait").ok();

    let public = format!("[{}]:80", lab.deployment("shop/0").public_ips6[0]);
    assert_eq!(["127.0.0.1:30731", &public].map(|it| http(it, "GET", "")), ["hello world"; 2]);
    let size = "hostname; nproc; df -BG --output=size / | tail -n 1 | tr -d ' '; cloud-id";
    assert_eq!(lab.sh("shop", &format!("{size}; {SECURE_BOOT}")), "shop\n2\n14G\nnocloud\nenabled");
    assert_eq!(lab.sh("shop", READ_TPM).len(), 64);
    lab.pods("destroy shop").fails(&["deleteProtection"]);

    kill(lab.daemon_pid());
    lab.pods(&format!(
        "up pod --detach --runtime sandbox --zone north --share {}",
        share.display()
    ))
    .ok();
    lab.try_sh("shop", "systemctl reboot");
    lab.logs_until("shop", "boot 2");
    lab.deployment_when("shop/0", |it| it.status == Health::Healthy);
    lab.sh("shop", "printf x | dd of=$(realpath /vmlinuz) bs=1 seek=99999 conv=notrunc");
    lab.pods("reboot shop --wait").fails(&["secure boot refused"]);
    assert!(!lab.pods("logs shop").ok().contains("the guest was killed"));
}

#[test]
fn a_legacy_seed_sets_up_a_build_that_a_sandbox_boots() {
    let Some((lab, disk)) = with_disk() else { return };
    lab.unit("idle/idle", "count: 0\n", "");
    lab.pods("up idle --detach --runtime sandbox").ok();
    lab.pods(&format!("image import vendor {disk} --format qcow2")).ok();
    let blocks = "```shell\nip -o route show default > /var/www/html/index.html\n```\n";
    unit_on(
        &lab,
        "images/base",
        "vendor",
        "count: 0\ncloudType: linux_legacy\nstopTimeout: 2m\n",
        blocks,
    );
    lab.edit("images/base.md", "kind: instance", "kind: image");
    lab.pods("apply images").ok();
    lab.pods("build base").ok();

    let port = "nodePorts: [{protocol: tcp, externalPort: 30732, internalPort: 80}]\n";
    unit_on(&lab, "pod/web", "x", port, "```shell\nsystemctl start nginx\n```\n");
    lab.edit("pod/web.md", "+/image/x", "+/build/base");
    lab.pods("apply pod --wait").ok();
    assert_eq!(lab.deployment("web/0").runtime, "sandbox");
    assert!(http("127.0.0.1:30732", "GET", "").starts_with("default via 10.97.0.1 dev eth0"));
}

/// The disk has Linux on it, whose cloud-init reads the same seed.
#[test]
fn a_bsd_seed_lets_ssh_in_and_the_power_button_stops_it() {
    let Some((lab, disk)) = with_disk() else { return };
    start_daemon(&lab);
    lab.pods(&format!("image import vendor {disk} --format qcow2")).ok();
    let key = lab.path("key").display().to_string();
    host(&format!("ssh-keygen -q -t ed25519 -N '' -f {key}"));
    let public = fs::read_to_string(format!("{key}.pub")).unwrap();
    lab.write(
        "pod/resources.yaml",
        format!("kind: authority\nname: staff\nroles: [a]\nkeys:\n  - {public}"),
    );
    let yaml = "cloudType: bsd\nroles: [a]\nstopTimeout: 2m\n---\nname: rules\nkind: firewall\n\
        ingress: [{protocol: tcp, port: 22, source: [0.0.0.0/0]}]\n";
    unit_on(&lab, "pod/box", "vendor", yaml, "```shell\ntrue\n```\n");
    lab.pods("apply pod").fails(&["`pci` runs only on Linux"]);
    unit_on(&lab, "pod/box", "vendor", yaml, "");
    lab.pods("apply pod --wait").ok();
    assert!(lab.try_sh("box", "true").stderr.contains("no agent"));

    // Nothing tells when such a guest is up.
    let ssh = format!(
        "ssh -q -F /dev/null -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oBatchMode=yes \
         -i {key} root@{} 'cloud-init status --wait > /dev/null; hostname; ls /sys/class/net'",
        lab.deployment("box/0").host_ips[0]
    );
    let script = format!("for try in $(seq 200); do {ssh} && break; sleep 1; done");
    assert_eq!(host(&script), "box\nlo\nvtnet0\n");
    lab.pods("reboot box --wait").ok();
    assert!(!lab.pods("logs box").ok().contains("the guest was killed"));
}
