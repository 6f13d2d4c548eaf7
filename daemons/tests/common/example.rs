//! The README's one command.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::lab::{Lab, Running, family, host_state, http, is_running};

#[test]
fn serves_scales_and_leaves_nothing_as_root() {
    Lab::as_root().iter().for_each(serves_scales_and_leaves_nothing);
}

pub(crate) fn serves_scales_and_leaves_nothing(lab: &Lab) {
    lab.copy_example("web");
    let before = host_state();
    let mut up = Running::start(&mut lab.command("up web"));
    let announcement = up.read_until("http://").pop().unwrap();
    let address = announcement.split_once("http://").unwrap().1;

    let takes_turns = |count: usize| {
        let pages: Vec<_> = (0..2 * count).map(|_| http(address, "GET", "")).collect();
        let backends =
            (0..count).map(|n| format!("Hello from {}", lab.address(&format!("web/{n}"))));
        assert_eq!(BTreeSet::from_iter(pages.clone()), backends.collect());
        assert_eq!(pages[..count], pages[count..]);
    };
    takes_turns(2);
    lab.pods("scale web 3 --wait").ok();
    takes_turns(3);
    up.read_until(&format!(
        "balancer/0 | backends: {}",
        lab.sh("web", "pci get +/unit/web/private_ips")
    ));

    let rule = "---\nname: open\nkind: firewall\ningress: [{protocol: all, source: [0.0.0.0/0]}]\n";
    lab.unit("other/stranger", rule, &crate::lab::echo_service(7));
    lab.pods("apply other --wait").ok();
    let (backend, stranger) = (lab.address("web/0"), lab.address("stranger/0"));
    assert!(!lab.is_dropped("balancer", (&backend, 8080), (&stranger, 7)));
    assert!(lab.is_dropped("web/1", (&backend, 8080), (&stranger, 7)));
    assert!(lab.is_dropped("stranger", (&backend, 8080), (&stranger, 7)));

    let processes = family(lab.daemon_pid());
    let cgroups =
        processes.iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/cgroup")).ok());
    let cgroups = String::from_iter(cgroups);
    assert!(processes.len() > 5, "{processes:?}");
    assert_eq!(up.end(Signal::INT), Some(0));

    assert_eq!(Vec::from_iter(processes.into_iter().filter(|pid| is_running(*pid))), [0; 0]);
    assert_eq!(host_state(), before);
    for line in cgroups.lines().filter(|line| line.contains("/pods-")) {
        let folder = format!("/sys/fs/cgroup/{}", line.split_once(':').unwrap().1.replace(':', ""));
        assert!(!Path::new(&folder).exists(), "{folder}");
    }
}
