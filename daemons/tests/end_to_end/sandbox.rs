//! What the sandbox keeps from its guests, and them from.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::lab::Lab;

#[test]
fn guests_have_their_own_ids_and_none_of_the_hosts_files() {
    let Some(lab) = Lab::as_root() else { return };
    let passwd =
        fs::read_to_string("/etc/passwd").unwrap() + "ada:x:1234:1234::/home/ada:/bin/sh\n";
    lab.replace_host_file("/etc/passwd", &passwd);
    lab.unit("pod/app", "count: 2\n", "");
    lab.pods("up pod --detach").ok();

    let first_id = |guest| match lab
        .sh(guest, "cat /proc/self/uid_map")
        .split_whitespace()
        .collect::<Vec<_>>()[..]
    {
        ["0", first, "65536"] => first.parse::<u32>().unwrap(),
        ref other => panic!("{other:?}"),
    };
    let (first, second) = (first_id("app/0"), first_id("app/1"));
    assert!(first.min(second) > 65_535 && first.abs_diff(second) >= 65_536);

    assert_eq!(
        lab.sh("app", "touch /mine; chown 65535 /mine; su nobody -s /bin/sh -c 'id -un'"),
        "nobody"
    );
    let upper = format!("guests/machines/{}/layers/root/upper/mine", lab.deployment("app/0").id);
    assert_eq!(fs::metadata(lab.home().join(upper)).unwrap().uid(), first + 65_535);

    lab.sh("app", "echo changed >> /usr/bin/ldd; mv /usr/share/misc /usr/share/moved");
    assert!(Path::new("/usr/share/misc").exists());
    lab.sh("app/1", "! grep -qx changed /usr/bin/ldd");

    assert_eq!(lab.sh("app", "grep ada /etc/passwd; find /home /root /tmp -mindepth 1"), "");
    assert_eq!(lab.sh("app", "cut -d: -f2 /etc/shadow | sort -u"), "*");
    assert_eq!(
        lab.sh("app", "grep -c pods-test /proc/self/mountinfo /proc/1/environ || true"),
        "/proc/self/mountinfo:0\n/proc/1/environ:0"
    );
    assert_eq!(lab.sh("app", "grep Seccomp: /proc/self/status"), "Seccomp:\t2");
    lab.try_sh("app", "dmesg --syslog").fails(&["not implemented"]);
    lab.try_sh("app", "mknod /disk b 7 0").fails(&["not permitted"]);
}

#[test]
fn limits_hold() {
    let Some(lab) = Lab::as_root() else { return };
    lab.unit(
        "pod/app",
        "processors: 2\nmemory: 300\ndiskSize: 1\n",
        "```shell\necho kept > /kept\n```",
    );
    lab.pods("up pod --detach").ok();

    let allocate =
        |mib: u32| lab.try_sh("app", &format!("python3 -c 'b\"x\" * ({mib} << 20)'")).status;
    assert_eq!((allocate(200), allocate(400)), (Some(0), Some(137)));

    let name = format!("pods-{}", lab.deployment("app/0").id);
    let quota = format!(
        "cat $(find /sys/fs/cgroup -path '*/{name}/cpu.max' -o -path '*/{name}/cpu.cfs_quota_us' 2> /dev/null)"
    );
    assert_eq!(crate::lab::host(&quota).split_whitespace().next(), Some("200000"));

    lab.try_sh("app", "fallocate -l 1100M /usr/big").fails(&["No space left"]);
    lab.sh("app", "rm /usr/big");
    lab.pods("reboot app --wait").ok();
    assert_eq!(lab.sh("app", "cat /kept"), "kept");

    lab.pods("destroy app --wait").ok();
    assert_eq!(lab.home().join("guests/machines").read_dir().unwrap().count(), 0);
    assert_eq!(lab.home().join("logs").read_dir().map_or(0, Iterator::count), 0);
}

#[test]
fn an_ordinary_user_is_told_what_is_missing() {
    let lab = Lab::as_ordinary_user("");
    lab.unit(
        "pod/app",
        "",
        "```shell\nset -e\ntouch /etc/a /opt/a /usr/local/bin/a /var/lib/a\n```",
    );
    let up = lab.pods("up pod --detach");
    assert!(up.stderr.contains("note: Guests cannot change the files of /usr"), "{up:?}");
    assert_eq!(
        up.stderr.contains("/etc/subuid"),
        lab.sh("app", "wc -l < /proc/self/uid_map") == "1"
    );
    up.ok();
    lab.unit("other/big", "diskSize: 10\nhostAddress: true\n", "");
    lab.pods("apply other").fails(&["big.md:10:", "`diskSize`", "`hostAddress`", "root"]);
}

#[test]
fn an_ordinary_user_with_subordinate_ids_can_change_user() {
    if Lab::as_root().is_none() {
        return;
    }
    let lab = Lab::as_ordinary_user("nobody:500000:65536\n");
    lab.unit("pod/app", "", "");
    lab.pods("up pod --detach").ok();
    let script = "install -d -o 33 -m 700 /srv/own; setpriv --reuid 33 --regid 33 --clear-groups touch /srv/own/file; \
        chown 65535:65535 /srv; stat -c %u /srv/own/file /srv";
    assert_eq!(lab.sh("app", script), "33\n65535");
    lab.pods("destroy app --wait").ok();
    assert_eq!(lab.home().join("guests/machines").read_dir().unwrap().count(), 0);
}
