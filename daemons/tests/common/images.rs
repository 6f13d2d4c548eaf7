//! Guests on other images than the host's.

use crate::lab::{Lab, host};

/// A root with a static busybox, and so with no C library, no bash and no Python.
pub(crate) fn busybox_root(lab: &Lab, name: &str) -> String {
    let root = lab.path(name).display().to_string();
    lab.write(&format!("{name}/etc/release"), name);
    host(&format!(
        "cd {root}; mkdir bin; cp /bin/busybox bin
         for name in sh cat id mv rm stat ls; do ln -s /bin/busybox bin/$name; done"
    ));
    root
}

pub(crate) fn unit_on(lab: &Lab, path: &str, image: &str, yaml: &str, blocks: &str) {
    lab.unit(path, yaml, blocks);
    lab.edit(&format!("{path}.md"), "+/image/host", &format!("+/image/{image}"));
}

pub(crate) fn start_daemon(lab: &Lab) {
    lab.unit("idle/idle", "count: 0\n", "");
    lab.pods("up idle --detach").ok();
}

pub(crate) fn cached(lab: &Lab) -> usize {
    lab.home().join("images/sha256").read_dir().map_or(0, Iterator::count)
}

#[test]
fn a_deployment_keeps_its_image() {
    Lab::as_root().iter().for_each(keeps_its_image);
}

pub(crate) fn keeps_its_image(lab: &Lab) {
    start_daemon(lab);
    let (one, _) = (busybox_root(lab, "one"), busybox_root(lab, "two"));
    host(&format!("tar -C {one} -czf {one}.tgz ."));
    lab.pods("image import tiny one.tgz").ok();
    let blocks = "```shell\nexport NAME=$(pci get +/instance/self/name)\n```\n\
        ```shell\necho \" $NAME\" >> /etc/release\n```\n";
    unit_on(lab, "pod/app", "tiny", "", blocks);
    lab.pods("apply pod --wait").ok();
    let release = |target: &str| lab.pods(&format!("exec {target} -- cat /etc/release")).ok();
    assert_eq!(release("app"), "one app\n");

    let said = lab.pods("image import tiny two").ok();
    lab.pods("scale app 2 --wait").ok();
    lab.pods("reboot app/0 --wait").ok();
    assert_eq!([release("app/0"), release("app/1")], ["one app\n", "two app\n"]);
    assert_eq!(said, format!("tiny is {}\n", lab.deployment("app/1").image_digest.unwrap()));

    lab.pods("destroy app/0 --wait").ok();
    lab.pods("image rm tiny").ok();
    assert_eq!((cached(lab), release("app")), (1, "two app\n".to_owned()));
    lab.pods("scale app 2 --wait").fails(&["run `pods image import tiny FILE`"]);
    lab.pods("destroy app --wait").ok();
    lab.pods("image gc").ok();
    assert_eq!(cached(lab), 0);
}

#[test]
fn an_image_keeps_its_owners_and_attributes_and_says_what_it_lacks() {
    let Some(lab) = Lab::as_root() else { return };
    start_daemon(&lab);
    let root = busybox_root(&lab, "root");
    host(&format!(
        "cd {root}; echo private > etc/key; chown 33:34 etc/key; chmod 4600 etc/key
         cp /bin/busybox bin/grep; setcap cap_net_raw+ep bin/grep
         ln -s busybox bin/su; echo nobody:x:65534:65534::/:/bin/sh > etc/passwd"
    ));
    lab.pods("image import tiny root").ok();
    lab.write("pod/resources.yaml", "kind: disk\nname: data\nsize: 1");
    let mount = "mounts: [{path: /data, disks: [+/disk/data]}]\n";
    unit_on(&lab, "pod/app", "tiny", mount, "```python\nprint()\n```");
    lab.pods("apply pod --wait").fails(&["block at line 12 failed", "python3"]);
    let script = "stat -c %a:%u:%g /etc/key /tmp; cat /etc/key; ls /data
        su nobody -c '/bin/grep CapEff /proc/self/status'";
    let seen = lab.pods_with_input("exec app -- sh", script.as_bytes()).ok();
    assert_eq!(seen, "4600:33:34\n1777:0:0\nprivate\nlost+found\nCapEff:\t0000000000002000\n");
}
