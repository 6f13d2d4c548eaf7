//! Jobs on their schedules, and the `monitoring` example.

use pritunl_api::{DutyStatus, RunState, Status};
use serde_json::{Value, json};

use crate::lab::{Lab, family, host, kill};

pub(crate) fn duty(status: &Status, unit: &str) -> DutyStatus {
    status.units.iter().find(|it| it.name == unit).unwrap().duty.clone().unwrap()
}

fn duty_when(lab: &Lab, unit: &str, wanted: impl Fn(&DutyStatus) -> bool) -> DutyStatus {
    duty(&lab.status_when(|status| wanted(&duty(status, unit))), unit)
}

pub(crate) fn job(lab: &Lab, path: &str, yaml: &str, blocks: &str) {
    let name = path.rsplit('/').next().unwrap();
    lab.write(
        &format!("{path}.md"),
        format!("```yaml\nname: {name}\nkind: job\n{yaml}\n```\n{blocks}"),
    );
}

fn each_run(lab: &Lab, unit: &str, key: &str) -> Value {
    let runs = lab.json(&format!("runs {unit}"));
    runs["runs"].as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

#[test]
fn the_example_reacts_once_each_way_and_is_quiet_in_its_window() {
    let Some(lab) = Lab::as_root() else { return };
    ["web", "monitoring"].iter().for_each(|it| lab.copy_example(it));
    lab.edit("monitoring/check.md", "every 10 seconds", "every second");
    lab.edit("monitoring/maintenance.md", "every week", "every week for 1 time");
    lab.pods("up web --detach").ok();
    lab.pods("apply monitoring --wait").ok();
    lab.pods("wait check --for=condition=Completed --timeout=600s").ok();
    assert!(lab.pods("runs check 1").ok().starts_with("Hello from 10.97."));
    let stays = |state| {
        let first = duty_when(&lab, "check", |it| it.last_state == state).run_count;
        let later = duty_when(&lab, "check", |it| it.run_count > first + 2);
        assert_eq!(later.last_state, state);
    };
    let reloads = || lab.pods("logs balancer --stream reload:36").ok().lines().count();
    let before = reloads();
    stays(RunState::Succeeded);
    assert_eq!((reloads(), before > 0), (before, true), "runs are in no view");

    lab.pods("scale web 0 --wait").ok();
    stays(RunState::Failed);
    lab.pods("scale web 2 --wait").ok();
    stays(RunState::Succeeded);
    let said = each_run(&lab, "alert", "output");
    let said = Vec::from_iter(said.as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    assert_eq!(said.len(), 2, "{said:?}");
    assert!(
        said[0].starts_with("BROKEN: web, says monitoring:check: the site is down"),
        "{said:?}"
    );
    assert!(said[1].starts_with("RECOVERED: web, says monitoring:check: Hello"), "{said:?}");

    lab.edit("monitoring/maintenance.md", "every week for 1 time", "every hour");
    lab.pods("apply monitoring").ok();
    lab.pods("wait check --for condition=Completed --timeout 600s").ok();
    lab.pods("scale web 0 --wait").ok();
    let quiet = duty_when(&lab, "check", |_| true);
    let later = duty_when(&lab, "check", |it| {
        it.next_run.unwrap().duration_since(quiet.next_run.unwrap()).as_secs() >= 3
    });
    assert_eq!((later.run_count, later.last_state), (quiet.run_count, RunState::Succeeded));
    assert_eq!(later.inhibited_by.as_deref(), Some("maintenance"));
    assert_eq!(lab.json("runs alert")["runCount"], 2);
    assert_eq!(each_run(&lab, "check", "number")[4], quiet.run_count);
}

#[test]
fn a_run_ends_at_its_first_failure_or_its_time_limit() {
    let Some(lab) = Lab::as_root() else { return };
    let blocks = "```shell\nexport A=one\n```\n```python\nimport os\nprint(os.environ['A'])\nexit(3)\n```\n\
        ```shell\necho never\n```\n";
    job(&lab, "pod/stops", "", blocks);
    job(&lab, "pod/hangs", "timeout: 1s", "```shell\nsleep 1000\n```\n");
    job(&lab, "pod/odd", "schedule: every day or so", "");
    lab.pods("check pod").fails(&["schedule_invalid", "odd.md:4"]);
    let up = lab.pods("up pod --detach");
    assert!(up.stderr.contains("`odd` is rejected"), "{up:?}");
    up.ok();

    let ran = lab.pods("run stops");
    assert_eq!(ran.stdout, "one\n");
    ran.fails(&["the block at line 9: exit status 3"]);
    lab.pods("run hangs").fails(&["timed out after 1s"]);
    assert_eq!(each_run(&lab, "hangs", "exitCode"), json!([124]));
    lab.pods("wait odd --for=condition=Completed").fails(&["`odd` is rejected"]);
    lab.pods("wait hangs --for=condition=Pending --timeout=1s").fails(&["timed out"]);
    lab.pods("scale stops 1").fails(&["keeps no deployments"]);
    let status = lab.json("status odd");
    assert_eq!(
        [&status["units"][0]["phase"], &status["units"][0]["lastState"]],
        ["Rejected", "Unknown"]
    );
}

#[test]
fn a_run_outlives_its_daemon_and_is_never_started_twice() {
    let Some(lab) = Lab::as_root() else { return };
    let blocks = "```shell\nmkfifo /gate\necho begun\ncat /gate\n```\n";
    job(&lab, "pod/slow", "history: 9", blocks);
    let begin = || {
        lab.pods("run slow --detach").ok();
        lab.logs_until("slow", "begun");
    };
    lab.pods("up pod --detach").ok();
    begin();
    kill(lab.daemon_pid());
    lab.pods("up pod --detach").ok();
    lab.try_sh("slow", "echo ended > /gate");
    lab.pods("wait slow --for=condition=Completed --timeout=600s").ok();

    begin();
    family(lab.daemon_pid()).into_iter().for_each(kill);
    lab.pods("up pod --detach").ok();
    lab.pods("wait slow --for=condition=Completed --timeout=600s").ok();
    begin();
    lab.pods("down").ok();
    lab.pods("up pod --detach").ok();
    lab.pods("wait slow --for=condition=Completed --timeout=600s").ok();
    assert_eq!(each_run(&lab, "slow", "state"), json!(["Succeeded", "Cancelled", "Cancelled"]));
    assert_eq!(each_run(&lab, "slow", "output"), json!(["begun\nended\n", "begun\n", "begun\n"]));
}

#[test]
fn an_instance_reloads_with_new_variables_and_files_that_no_disk_has() {
    let Some(lab) = Lab::as_root() else { return };
    lab.write("pod/resources.yaml", "kind: secret\nname: db\n");
    let yaml = "env: [{name: KEY, valueFrom: {secretKeyRef: {name: db, key: key}}}]\n\
        volumes: [{mountPath: /etc/db, secret: {name: db}}]\n";
    lab.unit(
        "pod/app",
        yaml,
        "```shell {phase=reload}\necho ${#KEY} $(ls /etc/db) > /run/seen\n```\n",
    );
    lab.pods("up pod --detach").fails(&["secret `db` has no field `key`"]);
    lab.pods_with_input("secret set db", br#"{"key": "swordfish-1", "old": 1}"#).ok();
    lab.deployment_when("app/0", |it| it.status == pritunl_api::Health::Healthy);
    assert_eq!(lab.sh("app", "cat /run/seen /etc/db/key"), "11 key old\nswordfish-1");
    lab.pods_with_input("secret set db", br#"{"key": "swordfish-22"}"#).ok();
    lab.pods("apply pod --wait").ok();
    assert_eq!(lab.sh("app", "cat /run/seen /etc/db/key"), "12 key\nswordfish-22");
    assert_eq!(host(&format!("grep -rls swordfish '{}' || :", lab.home().display())), "");
}
