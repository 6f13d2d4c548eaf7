//! `examples/database`, through all that an operator does to it.

use crate::lab::{Lab, http, kill};

#[test]
fn every_row_survives() {
    let Some(lab) = Lab::as_root() else { return };
    lab.copy_example("database");
    lab.pods("up database --detach").ok();
    let mut rows = String::new();
    let mut all_there = |title: &str, step: &str| {
        http("127.0.0.1:30081", "POST", step);
        rows += &format!("\n{step}");
        assert_eq!(http("127.0.0.1:30081", "GET", ""), format!("{title}{rows}"));
    };
    all_there("Notes", "it's up");
    let first = lab.deployment("db/0");

    lab.edit("database/app.md", "b\"Notes", "b\"List");
    lab.edit("database/db.md", "-k /tmp", "-k /tmp -N 50");
    lab.edit("database/resources.yaml", "only-an-example", "it's \\ new");
    lab.pods("apply database --rollout --wait").ok();
    assert_eq!(lab.sh("db", "psql -Atc 'SHOW max_connections'"), "50");
    all_there("List", "updated");

    let good = lab.deployment("db/0").commit;
    lab.edit("database/db.md", "cd /data\n", "cd /data\nfalse\n");
    lab.edit("database/db.md", "-N 50", "--no-such-option");
    lab.edit("database/db.md", "until pg_isready --quiet; do sleep 0.1; done", "exit 1");
    lab.pods("apply database --rollout --wait").fails(&["`db` was rolled back"]);
    lab.pods("scale db 1 --wait").ok();
    assert_eq!(lab.deployment("db/0").commit, good);
    all_there("List", "rolled back");

    lab.pods("archive db --wait").ok();
    assert!(lab.json("disk list")["disks"][0]["holder"].is_null());
    lab.pods("restore db --wait").ok();
    assert_eq!(lab.deployment("db/0").id, first.id);
    all_there("List", "restored");

    lab.pods(&format!("rollout db --replace --commit {good} --wait")).ok();
    assert_ne!(lab.deployment("db/0").id, first.id);
    all_there("List", "replaced");

    let started = || lab.sh("db", "psql -Atc 'SELECT pg_postmaster_start_time()'");
    let before = started();
    kill(lab.daemon_pid());
    all_there("List", "without a daemon");
    lab.pods("up database --detach").ok();
    assert_eq!(started(), before);
    all_there("List", "adopted");
}
