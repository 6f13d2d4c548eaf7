//! What is left after the host, or its state folder, has gone.

use std::fs;

use crate::disks::with_disk;
use crate::lab::{Lab, family, host, host_state, kill};

#[test]
fn after_a_power_cut_deployments_have_their_addresses_and_disks_and_orphans_go() {
    let Some(lab) = Lab::as_root() else { return };
    let untouched = host_state();
    with_disk(&lab, "", "");
    lab.pods("backup before").ok();
    lab.unit("other/orphan", "", "");
    lab.pods("apply other --wait").ok();
    let (db, orphan) = (lab.deployment("db/0"), lab.deployment("orphan/0"));

    family(lab.daemon_pid()).into_iter().for_each(kill);
    host("nft flush ruleset");
    // The older state knows nothing of the second deployment.
    lab.pods("backup restore before").fails(&["already has a store"]);
    fs::remove_file(lab.home().join("store.redb")).unwrap();
    lab.pods("backup restore before").ok();

    lab.pods("up pod --detach").ok();
    let again = lab.deployment("db/0");
    assert_eq!((again.id, again.private_ips), (db.id, db.private_ips));
    assert_eq!(lab.sh("db", "cat /data/row"), "swordfish");
    assert!(!lab.home().join("guests/machines").join(orphan.id).exists());
    assert!(lab.pods("events db").ok().contains("found stopped when its daemon started"));
    lab.pods("down").ok();
    assert_eq!(host_state(), untouched);
}

#[test]
fn a_backup_moves_to_another_folder_with_its_key_and_without_disks() {
    let Some(lab) = Lab::as_root() else { return };
    with_disk(&lab, "---\nkind: secret\nname: word\ndata: {value: swordfish}", "");
    let said = lab.pods("backup saved").stderr;
    assert!(said.contains("Disks and guests' roots are not in it") && said.contains("sealing.key"));
    let address = lab.address("db/0");
    lab.pods("archive db --wait").ok();
    lab.pods("disk export data image").ok();
    lab.pods("down").ok();
    fs::rename(lab.home(), lab.path("old")).unwrap();

    lab.pods("backup restore saved").fails(&["key"]);
    lab.pods("backup restore saved --key old/sealing.key").ok();
    lab.pods("up pod --detach").fails(&["disk `data/0` is missing"]);
    for command in ["archive db --wait", "disk import data image", "restore db --wait"] {
        lab.pods(command).ok();
    }
    assert_eq!((lab.sh("db", "cat /data/row"), lab.address("db/0")), ("swordfish".into(), address));
}
