//! A Debian image with systemd, which `cargo xtask` makes with mmdebstrap.

use std::fs;

use pritunl_api::Health;

use crate::images::{start_daemon, unit_on};
use crate::lab::{Lab, host, host_state, http, kill, needed};

const YAML: &str = "roles: [web]
stopTimeout: 2m
mounts: [{path: /var/www/html, disks: [+/disk/site]}]
nodePorts: [{protocol: tcp, externalPort: 30721, internalPort: 80}]
---
name: rules
kind: firewall
ingress: [{protocol: tcp, port: 22, source: [0.0.0.0/0]}]
---
name: logs
kind: journal
inputs: [{key: server, type: systemd, unit: nginx.service}]
";

const BLOCKS: &str = "
```shell
systemctl disable --now nginx
echo hello > /var/www/html/index.html
```
```shell {phase=reboot}
set -e
echo >> /boots
systemctl start nginx
echo boot $(wc -l < /boots)
```
```shell {phase=stop}
echo stop $(wc -l < /boots) >> /trace
```
";

#[test]
fn it_starts_nginx_and_stops_and_reboots_either_way() {
    let (Some(lab), Some(debian)) = (Lab::as_root(), needed("PODS_TEST_DEBIAN")) else { return };
    let untouched = host_state();
    start_daemon(&lab);
    lab.pods(&format!("image import debian {debian}")).ok();
    let key = lab.path("key").display().to_string();
    host(&format!("ssh-keygen -q -t ed25519 -N '' -f {key}"));
    lab.write("pod/resources.yaml", "kind: disk\nname: site\nsize: 1\n");
    unit_on(&lab, "pod/web", "debian", YAML, BLOCKS);
    lab.pods("apply pod --wait").ok();
    let page = || http("127.0.0.1:30721", "GET", "");
    assert_eq!(page(), "hello");
    let state = "cat /proc/1/comm; systemctl is-active pci; systemctl is-system-running --wait || systemctl --failed";
    assert_eq!(lab.sh("web", state), "systemd\nactive\nrunning");
    lab.logs_until("web --stream server", "Started");

    let public = fs::read_to_string(format!("{key}.pub")).unwrap();
    lab.edit(
        "pod/resources.yaml",
        "size: 1\n",
        &format!("size: 1\n---\nkind: authority\nname: staff\nroles: [web]\nkeys:\n  - {public}"),
    );
    lab.pods("apply pod --wait").ok();
    let options =
        "-F /dev/null -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oBatchMode=yes";
    let address = lab.deployment("web/0").host_ips[0];
    assert_eq!(host(&format!("ssh {options} -i {key} root@{address} cat /etc/hostname")), "web\n");

    kill(lab.daemon_pid());
    lab.pods("up pod --detach").ok();
    lab.pods("reboot web --wait").ok();
    lab.try_sh("web", "systemctl reboot");
    lab.logs_until("web", "boot 3");
    lab.deployment_when("web/0", |it| it.status == Health::Healthy);
    assert_eq!(
        (lab.sh("web", "cat /trace"), page()),
        ("stop 1\nstop 2".to_owned(), "hello".to_owned())
    );
    assert!(!lab.pods("logs web").ok().contains("the guest was killed"));

    lab.try_sh("web", "poweroff");
    lab.logs_until("web", "powered itself off");
    lab.pods("down").ok();
    assert_eq!(host_state(), untouched);
}
