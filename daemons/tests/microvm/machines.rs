//! What is particular to virtual machines.

use std::fs;
use std::os::unix::fs::MetadataExt;

use pritunl_api::Health;

use crate::lab::{Lab, family, host, kill, run};

/// The daemon's child whose command line has this text.
fn child(lab: &Lab, text: &str) -> u32 {
    let matches = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(text))
    };
    family(lab.daemon_pid()).into_iter().find(matches).unwrap()
}

fn status_of(pid: u32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.split_whitespace().next().unwrap().to_owned()
}

#[test]
fn a_machine_has_its_size_is_confined_and_keeps_flushed_data_through_a_crash() {
    let Some(lab) = Lab::as_root() else { return };
    let count_boots =
        "```shell {phase=reboot}\necho >> /boots; sync; echo boot $(wc -l < /boots)\n```";
    lab.unit("pod/app", "processors: 2\nmemory: 300\ndiskSize: 2\n", count_boots);
    lab.pods("up pod --detach").ok();

    let sizes = lab.sh(
        "app",
        "nproc; grep MemTotal /proc/meminfo | tr -dc 0-9; echo; cat /sys/block/vda/size",
    );
    let sizes: Vec<u64> = sizes.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((sizes[0], sizes[2] * 512), (2, 2 << 30));
    assert!((200 << 10..300 << 10).contains(&sizes[1]), "{sizes:?}");
    let disk = format!("guests/machines/{}/root.ext4", lab.deployment("app/0").id);
    let disk = fs::metadata(lab.home().join(disk)).unwrap();
    assert!(disk.blocks() * 512 < 64 << 20 && disk.mode() & 0o077 == 0, "{disk:?}");

    // The image is the host's, and stays so.
    lab.sh("app", "echo changed >> /usr/bin/ldd; touch /root/mine");
    assert!(!fs::read_to_string("/usr/bin/ldd").unwrap().ends_with("changed\n"));

    let private = lab.sh("app", "stat -c %a:%u /root /etc/shadow /usr/bin/su");
    assert_eq!(private, "700:0\n600:0\n4755:0");
    let listing = "find /usr/share/doc -maxdepth 1 | sort | md5sum; md5sum < /usr/bin/python3";
    assert_eq!(lab.sh("app", listing), host(listing).trim_end());

    let monitor = child(&lab, "pods-monitor");
    assert_eq!(status_of(monitor, "CapEff:"), "0000000000000000");
    assert!(status_of(monitor, "Uid:").parse::<u32>().unwrap() > 65_535);
    assert_eq!(status_of(monitor, "Seccomp:"), "2");
    assert!(fs::read_to_string(format!("/proc/{monitor}/cgroup")).unwrap().contains("/pods-"));
    let network = |of: &str| fs::read_link(format!("/proc/{of}/ns/net")).unwrap();
    assert_ne!(network(&monitor.to_string()), network("thread-self"));
    assert_eq!(host(&format!("cd /proc/{monitor}/root; echo * */*")), "0 0/borrowed 0/generated\n");

    lab.sh("app", "echo flushed > /kept; sync");
    kill(monitor);
    assert!(lab.logs_until("app", "boot 2").iter().any(|line| line.contains("the guest died")));
    assert_eq!(lab.sh("app", "cat /kept"), "flushed");

    lab.deployment_when("app/0", |it| it.status == Health::Healthy);
    lab.pods("destroy app --wait").ok();
    assert_eq!(lab.home().join("guests/machines").read_dir().unwrap().count(), 0);
}

#[test]
fn with_nothing_prepared_the_distributions_kernel_is_found_and_its_panic_is_reported() {
    let Some(lab) = Lab::as_root() else { return };
    lab.unit("pod/app", "", "```shell {phase=reboot}\nuname -r\n```");
    let mut command = lab.command("up pod --detach");
    let up = run(command.env_remove("PODS_RUNTIME").env_remove("PODS_KERNEL"), b"");
    let said = up.stderr.clone();
    up.ok();
    let version = lab.sh("app", "uname -r");
    assert!(said.contains("runtime: microvm, as this host has KVM"), "{said}");
    assert!(said.contains(&version), "{version} is not in {said}");

    lab.try_sh("app", "echo c > /proc/sysrq-trigger");
    let death = lab.logs_until("app", "the guest died").pop().unwrap();
    assert!(death.contains("Kernel panic"), "{death}");
}

#[test]
fn a_kernel_that_is_none_is_refused_with_the_cause() {
    let lab = Lab::new();
    lab.unit("pod/app", "", "");
    lab.pods("up pod --detach --kernel missing").fails(&["cannot read the kernel", "missing"]);
    lab.pods("up pod --detach --kernel pod/app.md").fails(&["app.md", "bzImage"]);
}

#[test]
fn an_ordinary_user_who_may_open_kvm_can_boot_one() {
    let lab = Lab::as_ordinary_user("");
    if crate::lab::is_root() {
        // Copies that anyone may open, in this test's mount namespace only.
        let folder = lab.path("devices").display().to_string();
        host(&format!(
            "mkdir {folder}; mount -t tmpfs tmpfs {folder}
             for device in /dev/kvm /dev/net/tun; do
                 cp -a $device {folder}; copy={folder}/$(basename $device)
                 chmod 666 $copy; mount --bind $copy $device
             done
             install -m 644 $PODS_KERNEL {folder}/../vmlinux; umount {folder}"
        ));
    } else {
        fs::copy(std::env::var("PODS_KERNEL").unwrap(), lab.path("vmlinux")).unwrap();
    }
    lab.unit(
        "pod/app",
        "memory: 256\n",
        "```shell\nset -e\ntouch /usr/bin/mine\nchown 33 /usr/bin/mine\n```",
    );
    lab.pods("up pod --detach --kernel vmlinux").ok();
    assert_eq!(lab.sh("app", "stat -c %u /usr/bin/mine"), "33");
}
