//! The `appliance` example, from git to deletion.

use std::collections::BTreeSet;

use crate::images::start_daemon;
use crate::lab::{Lab, host, http, needed};

fn git(lab: &Lab, script: &str) {
    let me = "GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t";
    host(&format!("cd {}; export {me}; {script}", lab.path("appliance").display()));
}

/// What the address in a usage text answers, once for each of `count` backends.
fn pages(usage: &str, count: usize) -> BTreeSet<String> {
    let address = usage.split_once("Open http://").unwrap().1.split('/').next().unwrap();
    (0..count).map(|_| http(address, "GET", "")).collect()
}

fn digests(lab: &Lab) -> BTreeSet<String> {
    let status = lab.status_when(|_| true);
    status.deployments().filter_map(|it| it.image_digest.clone()).collect()
}

#[test]
fn the_example_deploys_from_git_scales_on_its_image_and_is_patched_with_its_data() {
    let (Some(lab), Some(debian)) = (Lab::as_root(), needed("PODS_TEST_DEBIAN")) else { return };
    lab.copy_example("appliance");
    git(&lab, "git init -q; git add .; git commit -qm one; git tag v1");
    lab.edit("appliance/backend.md", "%s from %s", "%s, from %s");
    git(&lab, "git commit -qam two");
    let url = format!("file://{}", lab.path("appliance").display());
    start_daemon(&lab);
    lab.pods(&format!("image import base {debian}")).ok();
    lab.pods("site cluster_image=+/image/base").ok();

    let usage = lab.pods(&format!("apply {url} --revision v1 --set backend_count=3 --wait")).ok();
    assert!(usage.contains("3 backends take turns"), "{usage}");
    let first = pages(&usage, 3);
    let is_first = |it: &String| it.starts_with("Hello from 10.97.") && it.ends_with("visitor 1");
    assert!(first.len() == 3 && first.iter().all(is_first), "{first:?}");
    let old = digests(&lab);

    lab.write("etc/release", "two");
    host(&format!(
        "cd {}; cp {debian} two.tar; tar -rf two.tar etc/release",
        lab.path("").display()
    ));
    lab.pods("image import base two.tar").ok();
    lab.pods(&format!("template add {url}")).ok();
    let update = lab.pods("update guestbook --set backend_count=4 --wait");
    assert!(update.stderr.contains("`pods patch guestbook` moves it"), "{update:?}");
    assert!(pages(&update.ok(), 4).iter().all(|it| it.starts_with("Hello from")));
    assert_eq!((digests(&lab), old.len()), (old.clone(), 1));

    let patched = pages(&lab.pods("patch guestbook --batch 2 --wait").ok(), 4);
    let mut visitors = Vec::from_iter(patched.iter().map(|it| it.rsplit(' ').next().unwrap()));
    visitors.sort();
    assert!(patched.iter().all(|it| it.starts_with("Hello, from")), "{patched:?}");
    assert_eq!(visitors, ["2", "3", "3", "3"]);
    assert!(digests(&lab).is_disjoint(&old));
    assert_eq!(lab.sh("backend/3", "cat /etc/release"), "two");

    lab.pods("disk protect data/1").ok();
    lab.pods("delete guestbook --wait").ok();
    lab.status_when(|_| lab.json("disk list")["disks"].as_array().unwrap().len() == 1);
    assert!(lab.pods("disk list").ok().contains("data/1"));
}

#[test]
fn parameters_stay_text_and_an_in_place_patch_is_a_reload() {
    let lab = Lab::as_ordinary_user("");
    lab.copy_example("appliance");
    let secret = "  - {name: password, kind: string, options: {secret: true}}\n\nservices:";
    lab.edit("appliance/appliance.yaml", "\nservices:", secret);
    let blocks = "```shell {phase=reload}\necho \"$cluster_name ${#password} $cluster_upgrade_system_packages\"\n\
        printf %s \"$password\" | pci output password\n```\n\
        ```shell {phase=stop}\necho $cluster_state\n```\n";
    lab.unit("appliance/extra", "", blocks);
    lab.pods(
        "up appliance --detach --set backend_count=0 --set colour=red --set backend_size=huge",
    )
    .fails(&[
        "`backend_count` must be at least 1",
        "`backend_size` must name a shape",
        "`colour` is not a parameter",
        "`password` is required",
    ]);

    let values = br#"{password: swordfish, greeting: "$(id) `id` {{ 1 }}'\"", backend_count: 1, port: 30731}"#;
    let usage = lab.pods_with_input("up appliance --detach --values -", values).ok();
    assert!(pages(&usage, 1).first().unwrap().starts_with("$(id) `id` {{ 1 }}'\" from"));
    let other = "apply --template guestbook --name other --wait --set port=30732 --set password=x";
    assert!(pages(&lab.pods(other).ok(), 1).first().unwrap().starts_with("Hello from"));
    lab.pods("update other --keep --override port=70000")
        .fails(&["invalid_external_port", "balancer.md:"]);
    lab.pods("check appliance/resources.yaml appliance/backend.md").ok();
    lab.pods("update appliance --keep --set data_size=2").fails(&["cannot be changed"]);
    assert_eq!(lab.pods("outputs appliance password").ok(), "swordfish\n");
    let summary = lab.json("outputs appliance");
    assert_eq!(
        (&summary["status"], summary["parameters"].get("password")),
        (&"READY".into(), None)
    );
    assert_eq!(host(&format!("grep -rls swordfish '{}' || :", lab.home().display())), "");

    let id = || lab.json("status appliance:extra")["units"][0]["deployments"][0]["id"].clone();
    let before = id();
    lab.pods("patch appliance --in-place --wait").ok();
    assert_eq!(id(), before);
    let mut logs = crate::lab::Running::start(&mut lab.command("logs --follow appliance:extra"));
    assert_eq!(logs.read_until("appliance 9 true")[0], "appliance 9 false");
    assert_eq!(lab.sh("appliance:extra", "echo $cluster_upgrade_system_packages"), "false");
    lab.pods("delete appliance --wait").ok();
    logs.read_until("absent");
}
