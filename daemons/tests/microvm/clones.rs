//! Machines that start from a template.

use std::collections::BTreeSet;
use std::fs;

use crate::lab::{Lab, family, host};

const IS_CLONE: &str = "grep -c PODS_TEMPLATE /proc/cmdline || true";

/// The inodes of the snapshots that the daemon's monitors have mapped.
fn templates_in_use(lab: &Lab) -> BTreeSet<String> {
    let maps = family(lab.daemon_pid())
        .into_iter()
        .flat_map(|it| fs::read_to_string(format!("/proc/{it}/maps")));
    let maps = String::from_iter(maps);
    let snapshots = maps.lines().filter(|it| it.ends_with("/snapshot (deleted)"));
    snapshots.map(|it| it.split_whitespace().nth(4).unwrap().to_owned()).collect()
}

#[test]
fn clones_share_one_template_and_nothing_that_is_their_own() {
    let Some(lab) = Lab::as_root() else { return };
    lab.write("pod/resources.yaml", "kind: secret\nname: key\ndata: {value: swordfish-0451}");
    let block = "```shell\npci get +/secret/key/data.value > /key; cat /proc/sys/kernel/random/uuid > /drawn\n```";
    for unit in ["pod/app", "pod/other"] {
        lab.unit(unit, "memory: 200\nsecrets: [+/secret/key]\n", block);
    }
    lab.pods("up pod --detach").ok();
    assert_eq!(templates_in_use(&lab).len(), 1);
    assert_eq!(lab.home().join("guests/machines").read_dir().unwrap().count(), 2);

    let own = "cat /drawn /etc/machine-id /etc/hostname /proc/sys/kernel/random/boot_id \
        /sys/class/net/eth0/address; grep eth0 /proc/net/if_inet6 | cut -c 1-32; date +%s";
    let told = ["app", "other"].map(|it| {
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let (before, told, after) = (now(), lab.sh(it, own), now());
        let (told, time) = told.rsplit_once('\n').unwrap();
        assert!((before - 1..=after + 1).contains(&time.parse().unwrap()), "{before} {time}");
        told.to_owned()
    });
    assert_eq!(
        told.iter().flat_map(|it| it.lines()).collect::<BTreeSet<_>>().len(),
        14,
        "{told:?}"
    );
    let knock = format!("bash -c ': < /dev/tcp/{}/9' 2>&1 | grep -c refused", lab.address("app/0"));
    assert_ne!(lab.sh("app/0", &knock), "0");

    let snapshot = format!("$(find /proc/{}/fd -lname '*/snapshot (deleted)')", lab.daemon_pid());
    let count = |text: &str| host(&format!("grep -ac {text} {snapshot} || true"));
    assert_eq!(count("swordfish-0451"), "0\n");
    assert_ne!(count("PODS_TEMPLATE"), "0\n");

    // Its disk is its own, and boots without the template.
    let id = lab.sh("other", "cat /etc/machine-id");
    lab.pods("reboot other --wait").ok();
    let after = lab.sh("other", &format!("{IS_CLONE}; cat /etc/machine-id /key"));
    assert_eq!(after, format!("0\n{id}\nswordfish-0451"));
}

#[test]
fn a_template_that_the_hosts_files_have_outdated_is_replaced() {
    let Some(lab) = Lab::as_root() else { return };
    host("mount -t tmpfs -o mode=755 tmpfs /usr/local/bin");
    lab.unit("pod/app", "memory: 200\n", "");
    lab.pods("up pod --detach").ok();
    // The template has looked for a shell here, and would remember that there was none.
    host("echo 'echo new' > /usr/local/bin/tool; chmod 755 /usr/local/bin/tool");
    for (count, expected) in [(2, "0\nnew"), (3, "1\nnew")] {
        lab.pods(&format!("scale app {count} --wait")).ok();
        assert_eq!(lab.sh(&format!("app/{}", count - 1), &format!("{IS_CLONE}; tool")), expected);
    }
    assert_eq!(templates_in_use(&lab).len(), 2);
}

#[test]
fn an_operator_can_have_every_machine_boot_cold() {
    let lab = Lab::new();
    lab.unit("pod/app", "memory: 200\n", "");
    lab.pods("up pod --detach --cold-starts").ok();
    assert_eq!(lab.sh("app", IS_CLONE), "0");
}

#[test]
fn each_run_of_a_job_is_a_clone() {
    let lab = Lab::new();
    let block = format!("```shell\necho clone: $({IS_CLONE})\n```");
    lab.write("pod/check.md", &format!("```yaml\nname: check\nkind: job\n```\n{block}"));
    lab.pods("up pod --detach").ok();
    for number in 1..=2 {
        lab.pods("run check").ok();
        let said = lab.pods(&format!("runs check {number}")).ok();
        assert!(said.contains("clone: 1"), "{said}");
    }
}
