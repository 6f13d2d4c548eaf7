//! Persistent disks and host paths.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use crate::lab::{Lab, host};

/// A running `db` with a disk at `/data`, which has `/data/row`.
pub(crate) fn with_disk(lab: &Lab, settings: &str, options: &str) -> PathBuf {
    lab.write("pod/resources.yaml", format!("kind: disk\nname: data\nsize: 1\n{settings}"));
    lab.unit("pod/db", "mounts: [{path: /data, disks: [+/disk/data]}]\n", "");
    lab.pods(&format!("up pod --detach {options}")).ok();
    lab.sh("db", "echo swordfish > /data/row; sync");
    lab.home().join("disks").join(lab.json("disk list")["disks"][0]["id"].as_str().unwrap())
}

/// The file system's name, and its size in GiB.
fn filesystem(lab: &Lab) -> String {
    lab.sh("db", "df -BG --output=fstype,size /data | tail -1 | xargs")
}

#[test]
fn a_disk_grows_and_outlives_its_pod() {
    for name in ["ext4", "xfs"] {
        let Some(lab) = Lab::as_root() else { return };
        let image = with_disk(&lab, &format!("filesystem: {name}"), "").join("data");
        assert_eq!(fs::metadata(image).unwrap().mode() & 0o077, 0);
        assert_eq!(filesystem(&lab), format!("{name} 1G"));
        lab.sh("db", "chown 33:34 /data/row");
        lab.try_sh("db", "fallocate -l 1100M /data/big").fails(&["No space left"]);

        lab.pods("delete pod --wait").ok();
        lab.edit("pod/resources.yaml", "size: 1", "size: 3");
        lab.pods("apply pod --wait").ok();
        assert_eq!(lab.sh("db", "cat /data/row; stat -c %u:%g /data/row"), "swordfish\n33:34");
        assert_eq!(filesystem(&lab), format!("{name} 3G"));
    }
}

#[test]
fn a_disk_is_copied_and_put_back() {
    Lab::as_root().iter().for_each(is_copied_and_put_back);
}

pub(crate) fn is_copied_and_put_back(lab: &Lab) {
    let folder = with_disk(lab, "", "");
    let offline = |commands: &[&str]| {
        lab.pods("archive db --wait").ok();
        commands.iter().for_each(|it| drop(lab.pods(it).ok()));
        lab.pods("restore db --wait").ok();
        lab.sh("db", "cat /data/row; echo changed > /data/row")
    };
    lab.pods("disk snapshot data one").fails(&["is held by db/0"]);
    assert_eq!(offline(&["disk snapshot data one"]), "swordfish");
    assert_eq!(offline(&["disk export data copy", "disk restore data one"]), "swordfish");
    assert_eq!(lab.json("disk snapshots data")["snapshots"][0]["name"], "one");

    // Neither a missing disk nor a wrong file makes an empty one.
    lab.pods("archive db --wait").ok();
    fs::rename(folder.join("data"), lab.path("away")).unwrap();
    lab.pods("disk import data pod/db.md").fails(&["cannot write disk `data/0`"]);
    lab.pods("restore db --wait").fails(&["disk `data/0` is missing"]);
    assert_eq!(offline(&["disk import data copy"]), "changed");

    lab.pods("destroy db --wait").ok();
    lab.pods("disk destroy data").fails(&["protected"]);
    lab.pods("disk unprotect data").ok();
    lab.pods("disk destroy data").ok();
    lab.status_when(|_| lab.json("disk list")["disks"][0].is_null());
    assert!(!folder.exists());
}

#[test]
fn a_disk_that_is_not_as_recorded_is_left_alone() {
    let Some(lab) = Lab::as_root() else { return };
    let image = with_disk(&lab, "", "").join("data");
    lab.pods("archive db --wait").ok();
    fs::write(&image, [0; 4096]).unwrap();
    lab.pods("restore db --wait").fails(&["it does not hold ext4"]);
    assert_eq!(fs::read(image).unwrap(), [0; 4096]);
}

#[test]
fn a_full_storage_class_is_an_error_and_harms_nothing() {
    let Some(lab) = Lab::as_root() else { return };
    let small = lab.path("small").display().to_string();
    host(&format!("mkdir {small}; mount -t tmpfs -o size=64m tmpfs {small}"));
    with_disk(&lab, "class: small", "--disk-class small=small");
    host(&format!("cat /dev/zero > {small}/filler || true"));
    lab.edit("pod/resources.yaml", "size: 1", "size: 1\ncount: 2");
    lab.pods("apply pod").ok();
    lab.pods("scale db 2 --wait").fails(&["db/1", "No space left"]);
    assert_eq!(lab.sh("db/0", "cat /data/row"), "swordfish");

    host(&format!("rm {small}/filler"));
    lab.pods("retry db/1 --wait").ok();
    lab.pods("down").ok();
    host(&format!("umount --lazy {small}"));
}

#[test]
#[ignore = "needs the device mapper, which the rig has"]
fn an_encrypted_disk_shows_the_host_nothing() {
    let Some(lab) = Lab::as_root() else { return };
    host("modprobe dm-crypt || true");
    let key = "encryptionKey: +/secret/key\n---\nkind: secret\nname: key\ndata: {key: open-sesame}";
    let image = with_disk(&lab, key, "").join("data").display().to_string();
    assert_eq!(lab.sh("db", "pci get +/secret/key/data.key"), "");
    lab.pods("archive db --wait").ok();
    assert_eq!(host("ls /dev/mapper"), "control\n");
    host(&format!("cryptsetup isLuks '{image}'; cp --sparse=always '{image}' /run/tmp/luks"));
    assert_eq!(host("tar -Scf - -C /run/tmp luks | grep -ac swordfish || true"), "0\n");

    lab.pods_with_input("secret set key", br#"{"key": "wrong"}"#).ok();
    lab.pods("restore db --wait").fails(&["No key available"]);
    lab.pods_with_input("secret set key", br#"{"key": "open-sesame"}"#).ok();
    lab.pods("retry db --wait").ok();
    assert_eq!(lab.sh("db", "cat /data/row"), "swordfish");
}

#[test]
fn a_host_path_stays_inside_its_share() {
    let Some(lab) = Lab::as_root() else { return };
    let path = |name: &str| lab.path(name).display().to_string();
    let mounting = |unit: &str, name: &str| {
        let mount = format!("{{type: host_path, name: m, path: /mnt/m, hostPath: {}}}", path(name));
        lab.unit(unit, &format!("mounts: [{mount}]\n"), "");
    };
    lab.write("share/in/hello", "hello");
    let private = lab.write("theirs/private", "private");
    symlink(path("theirs"), path("share/out")).unwrap();
    symlink(&private, path("share/in/link")).unwrap();
    mounting("pod/app", "share/in");
    let shares = format!("--share default:{} --share rival:{}", path("share"), path("theirs"));
    lab.pods(&format!("up pod --detach {shares}")).ok();
    assert_eq!(lab.sh("app", "cat /mnt/m/hello; echo back > /mnt/m/reply"), "hello");
    assert_eq!(fs::read_to_string(path("share/in/reply")).unwrap(), "back\n");
    lab.try_sh("app", "cat /mnt/m/link").fails(&["No such file"]);
    assert_eq!(lab.sh("app", "ls /mnt/m/.."), "m");

    for (name, expected) in [
        ("theirs", "--share"),
        ("share-not", "--share"),
        ("share/../theirs", "mount_path_invalid"),
        ("share/out", "leads out of the share"),
    ] {
        mounting("other/thief", name);
        lab.pods("apply other --wait").fails(&[expected]);
    }
}
