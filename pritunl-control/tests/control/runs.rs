//! Schedules and runs, on a clock that the test sets and with the test as the node.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use pritunl_control::{
    Clock, Condition, Control, MemoryStore, NodeOffer, PodSource, Report, Run, Stage, Store,
    Timetable, Verdict,
};
use pritunl_spec::SourceFile;

use crate::cluster::Member;
use crate::{apply, builder, refusal, resources, unit, with_node};

#[derive(Default)]
struct Dial(Mutex<Timestamp>);

impl Clock for Dial {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

struct Rig {
    control: Control,
    clock: Arc<Dial>,
    store: Arc<MemoryStore>,
}

fn duty(name: &str, kind: &str, yaml: &str) -> SourceFile {
    SourceFile::new(
        format!("{name}.md"),
        format!("```yaml\nname: {name}\nkind: {kind}\n{yaml}\n```\n"),
    )
}

fn job(yaml: &str) -> SourceFile {
    duty("check", "job", yaml)
}

impl Rig {
    async fn new() -> Self {
        Self::open(Arc::default(), Arc::default()).await
    }

    async fn open(store: Arc<MemoryStore>, clock: Arc<Dial>) -> Self {
        let control = with_node(builder(store.clone()).clock(clock.clone())).await;
        Self { control, clock, store }
    }

    /// Another process on the same store.
    async fn twin(&self) -> Self {
        Self::open(self.store.clone(), self.clock.clone()).await
    }

    async fn at(&self, second: i64) {
        *self.clock.0.lock().unwrap() = Timestamp::from_second(second).unwrap();
        self.control.tick().await.unwrap();
    }

    fn timetable(&self, name: &str) -> Timetable {
        let world = self.control.world();
        world.timetable(world.select_unit("acme", name).unwrap().id).unwrap().clone()
    }

    fn runs(&self, name: &str) -> Vec<Run> {
        self.control.world().runs_of(self.timetable(name).unit).cloned().collect()
    }

    fn occurrences(&self) -> Vec<i64> {
        self.runs("check").iter().map(|it| it.occurrence.unwrap().as_second()).collect()
    }

    /// Erases the guests that are to go.
    async fn erase(&self) {
        let world = self.control.world();
        let gone = world.deployments().filter(|it| it.destroying);
        let reports = gone.map(|it| Report::new(it, Stage::Destroyed, Condition::Unknown));
        self.control.report(&Vec::from_iter(reports)).await.unwrap();
    }

    /// Ends every run that has a guest, and returns their units' names.
    async fn end(&self, code: u8) -> Vec<String> {
        let (world, mut names) = (self.control.world(), Vec::new());
        let verdict =
            if code == 0 { Verdict::Succeeded } else { Verdict::Failed(code, "no".into()) };
        for guest in world.deployments().filter(|it| it.run.is_some() && it.should_run()) {
            assert!(self.control.run_begins(guest.id).await.unwrap());
            self.control.run_ended(guest.id, &verdict, "said").await.unwrap();
            names.push(world.unit(guest.unit).unwrap().name.clone());
        }
        self.erase().await;
        names.sort();
        names
    }
}

#[tokio::test]
async fn the_start_and_the_count_outlast_restarts_and_edits() {
    let mut rig = Rig::new().await;
    rig.at(7).await;
    apply(&rig.control, [job("schedule: every minute for 3 times\nhistory: 9")]).await;
    for second in [30, 67, 68, 127, 187, 247] {
        rig.end(0).await;
        rig = rig.twin().await;
        apply(
            &rig.control,
            [job(&format!("schedule: every minute for 3 times\nhistory: {second}"))],
        )
        .await;
        rig.at(second).await;
    }
    assert_eq!((rig.occurrences(), rig.timetable("check").next), (vec![7, 67, 127], None));
}

#[tokio::test]
async fn an_occurrence_runs_once_whoever_sees_it_and_wherever_the_clock_goes() {
    let rig = Rig::new().await;
    apply(&rig.control, [job("schedule: every minute\nhistory: 9\noverlap: allow")]).await;
    let twin = rig.twin().await;
    for second in [60, 120, 55, 60, 120] {
        tokio::join!(rig.at(second), twin.at(second));
    }
    assert_eq!(rig.twin().await.occurrences(), [0, 60, 120]);
}

#[tokio::test]
async fn missed_occurrences_make_one_run_or_none() {
    for (policy, expected) in [("once", &[0, 3600, 14400][..]), ("skip", &[0, 14400])] {
        let rig = Rig::new().await;
        apply(&rig.control, [job(&format!("schedule: hourly\nhistory: 9\nmissed: {policy}"))])
            .await;
        for second in [11000, 14459] {
            rig.end(0).await;
            rig.at(second).await;
        }
        assert_eq!(rig.occurrences(), expected, "{policy}");
    }
}

#[tokio::test]
async fn each_overlap_policy_does_what_it_says() {
    for (policy, occurrences, ended) in [("skip", 1, 1), ("allow", 3, 3), ("replace", 3, 1)] {
        let rig = Rig::new().await;
        apply(
            &rig.control,
            [job(&format!("schedule: every minute\nhistory: 9\noverlap: {policy}"))],
        )
        .await;
        rig.at(60).await;
        rig.at(120).await;
        rig.erase().await;
        assert_eq!(
            (rig.runs("check").len(), rig.end(0).await.len()),
            (occurrences, ended),
            "{policy}"
        );
        assert!(rig.runs("check").iter().all(|it| it.completed.is_some()), "{policy}");
    }
}

#[tokio::test]
async fn a_run_by_hand_waits_its_turn_and_a_time_limit_counts_from_the_start() {
    let rig = Rig::new().await;
    apply(&rig.control, [job("timeout: 10s\nhistory: 2")]).await;
    for number in 1..=2 {
        assert_eq!(rig.control.run("acme", "check").await.unwrap().run, Some(number));
    }
    let [Some(guest), None] = [0, 1].map(|it| rig.runs("check")[it].deployment) else { panic!() };
    rig.at(100).await;
    assert!(rig.control.run_begins(guest).await.unwrap());
    rig.at(109).await;
    assert_eq!(rig.runs("check")[0].verdict, None);
    rig.at(110).await;
    assert!(!rig.control.run_begins(guest).await.unwrap());
    rig.control.run_ended(guest, &Verdict::Succeeded, &"é".repeat(2000)).await.unwrap();
    rig.erase().await;
    let first = &rig.runs("check")[0];
    assert_eq!(first.verdict, Some(Verdict::Failed(124, "timed out after 10s".into())));
    assert_eq!(first.output.expose(), "é".repeat(1024));
    assert_eq!(rig.end(0).await, ["check"]);
}

#[tokio::test]
async fn triggers_and_selectors_choose_the_reactors() {
    let rig = Rig::new().await;
    let only = |trigger| {
        let flags = ["success", "failure", "fixed", "regression"]
            .map(|it| format!("{it}: {}", it == trigger));
        duty(
            trigger,
            "reactor",
            &format!("unitSelector: {{app: web}}\ntriggers: {{{}}}", flags.join(", ")),
        )
    };
    let mut files = Vec::from(["success", "failure", "fixed", "regression"].map(only));
    files.push(job("labels: {app: web, tier: front}"));
    files.push(duty("other", "reactor", "unitSelector: {app: web, tier: back}"));
    files.push(duty("none", "reactor", "emptySelectorBehavior: MatchNone"));
    apply(&rig.control, files).await;
    let outside = [duty("blind", "reactor", ""), duty("all", "reactor", "pods: [+/pod/shop]")];
    rig.control.apply("acme", &PodSource::new("ops", outside.into())).await.unwrap();

    let story = [
        (1, "failure"),
        (0, "fixed success"),
        (0, "success"),
        (2, "failure regression"),
        (2, "failure"),
    ];
    for (code, expected) in story {
        let before = rig.timetable("check").last;
        rig.control.run("acme", "check").await.unwrap();
        rig.end(code).await;
        assert_eq!((rig.timetable("check").pending, rig.timetable("check").last), (true, before));
        assert_eq!(rig.end(9).await.join(" "), format!("all {expected}"));
        let after = rig.timetable("check");
        assert_eq!((after.pending, after.last.unwrap().0), (false, code == 0));
    }

    rig.control.run("acme", "check").await.unwrap();
    rig.end(0).await;
    rig.control.delete_pod("acme", "ops").await.unwrap();
    assert_eq!(rig.end(0).await, ["fixed", "success"]);
    assert!(!rig.timetable("check").pending, "a reactor that is deleted is not waited for");
}

#[tokio::test]
async fn a_window_is_half_open_and_leaves_the_status_alone() {
    let rig = Rig::new().await;
    let window =
        "startDate: 1970-01-01T01:02:00+01:00\nschedule: every 5 minutes\nduration: 2 minutes";
    apply(
        &rig.control,
        [job("schedule: every minute\nhistory: 99"), duty("quiet", "inhibitor", window)],
    )
    .await;
    for minute in 1..=9 {
        rig.end(0).await;
        rig.at(minute * 60).await;
    }
    assert_eq!(rig.occurrences(), [0, 1, 4, 5, 6, 9].map(|it| it * 60));
    assert_eq!(rig.timetable("check").runs, 6);
}

#[tokio::test]
async fn a_fault_of_admission_rejects_its_unit_alone_and_stops_it() {
    let rig = Rig::new().await;
    rig.at(1_000_000_000).await;
    let account = "kind: account\nname: narrow\nsecrets: [+/secret/a]\n---\nkind: secret\nname: a\n---\nkind: secret\nname: b";
    for (yaml, reason) in [
        ("schedule: every day at teatime", "teatime"),
        ("schedule: FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "never fires"),
        ("schedule: daily until 2001-01-01", "ends before it starts"),
        ("schedule: daily\ntimeZone: Mars/Base", "not a time zone"),
        ("schedule: daily\nserviceAccountName: nobody", "no service account `nobody`"),
        (
            "serviceAccountName: narrow\nenvFrom: [{secretRef: {name: b}}]",
            "does not list the secret `b`",
        ),
    ] {
        let files = |yaml| [job(yaml), unit("web", 1, ""), resources(account)];
        apply(&rig.control, files("schedule: daily")).await;
        assert!(
            rig.timetable("check").next.is_some()
                && rig.timetable("check").failure_reasons.is_empty()
        );
        let outcome = apply(&rig.control, files(yaml)).await;
        let Timetable { failure_reasons, next, .. } = rig.timetable("check");
        assert!(failure_reasons[0].contains(reason) && next.is_none(), "{failure_reasons:?}");
        assert_eq!(
            Vec::from_iter(outcome.warnings.iter().map(|it| &it.diagnostic.code)),
            ["unit_rejected"]
        );
        assert_eq!(rig.control.run("acme", "check").await.unwrap_err().code(), "unit_rejected");
    }
    assert!(
        refusal(&rig.control, [job("envFrom: [{secretRef: {name: typo}}]")])
            .await
            .contains("supply_unavailable")
    );
}

#[tokio::test]
async fn runs_leave_no_more_than_the_history_and_a_deleted_pod_nothing() {
    let rig = Rig::new().await;
    apply(&rig.control, [unit("web", 0, "")]).await;
    rig.control.delete_pod("acme", "shop").await.unwrap();
    let records = async || rig.store.load().await.unwrap().writes.len();
    let empty = records().await;
    apply(
        &rig.control,
        [job("schedule: every second\nhistory: 3"), duty("tell", "reactor", "history: 0")],
    )
    .await;
    let mut counts = Vec::new();
    for second in 1..=20 {
        assert_eq!([rig.end(0).await, rig.end(0).await], [["check"], ["tell"]]);
        counts.push(records().await);
        rig.at(second).await;
    }
    assert_eq!((counts[2], rig.runs("check").len(), rig.runs("tell").len()), (counts[19], 4, 1));
    rig.control.delete_pod("acme", "shop").await.unwrap();
    rig.erase().await;
    assert_eq!(records().await, empty);
}

#[tokio::test]
async fn a_run_waits_for_room_but_not_for_ever() {
    let rig = Rig::new().await;
    let mut offer = NodeOffer::new("local", "local", "sandbox");
    offer.capacity = 1;
    rig.control.register_node(offer).await.unwrap();
    apply(&rig.control, ["a", "b", "c"].map(|it| duty(it, "job", "schedule: daily"))).await;
    assert!(rig.runs("b")[0].waiting.as_ref().unwrap().contains("no node has room"));
    assert_eq!(rig.end(0).await, ["a"]);
    rig.at(600).await;
    let late = ["b", "c"].map(|it| rig.runs(it)[0].verdict.as_ref().and_then(Verdict::exit_code));
    assert!(late.contains(&Some(125)) && late.contains(&None), "{late:?}");
}

#[tokio::test]
async fn a_namespace_is_a_pod_and_keeps_its_secrets() {
    let rig = Rig::new().await;
    let manifests = "apiVersion: v1\nkind: Secret\nmetadata: {name: db, namespace: one}\nstringData: {key: swordfish}\n---\n\
        apiVersion: kubirds.com/v1\nkind: Unit\nmetadata: {name: check}\n\
        spec: {schedule: daily, image: {name: alpine, command: date}, envFrom: [{secretRef: {name: db}}]}";
    let source = PodSource::new("not a name", vec![SourceFile::new("all.yaml", manifests)]);
    let outcome = rig.control.apply("acme", &source).await.unwrap();
    assert_eq!(outcome.warnings[0].diagnostic.code, "supply_unavailable");
    let world = rig.control.world();
    assert_eq!(Vec::from_iter(world.pods_of("acme").map(|it| &it.name)), ["default", "one"]);
    let guest = world.deployments().next().unwrap();
    assert_eq!(world.lack(guest).unwrap(), "pod `default` has no secret `db`");
    let stored =
        rig.store.load().await.unwrap().writes.into_iter().flat_map(|it| it.value.unwrap());
    assert!(!String::from_utf8_lossy(&Vec::from_iter(stored)).contains("swordfish"));
    assert_eq!(rig.control.apply("acme", &source).await.unwrap().changes, []);
}

#[tokio::test(start_paused = true)]
async fn of_a_lost_nodes_runs_only_one_that_has_not_begun_goes_elsewhere() {
    let store = Arc::new(MemoryStore::default());
    let doomed = Member::join(store.clone(), "a").await;
    apply(&doomed.control, ["begun", "booting"].map(|it| duty(it, "job", "schedule: daily"))).await;
    let run = |control: &Control, name| {
        let world = control.world();
        world.runs_of(world.select_unit("acme", name).unwrap().id).next().unwrap().clone()
    };
    let [begun, booting] =
        ["begun", "booting"].map(|it| run(&doomed.control, it).deployment.unwrap());
    assert!(doomed.control.run_begins(begun).await.unwrap());
    let heir = Member::join(store, "b").await;
    drop(doomed);
    heir.sees_lost("a").await;

    let cancelled = run(&heir.control, "begun");
    assert!(
        matches!(cancelled.verdict, Some(Verdict::Cancelled(_))) && cancelled.completed.is_some()
    );
    let moved = run(&heir.control, "booting").deployment.unwrap();
    assert_eq!(heir.control.world().deployment(moved).unwrap().node, heir.id);
    assert!(!heir.control.run_begins(booting).await.unwrap());
    assert!(heir.control.run_begins(moved).await.unwrap());
}

#[tokio::test]
async fn a_run_that_is_sent_back_to_wait_its_turn_gets_its_patience_anew() {
    let rig = Rig::new().await;
    let mut offer = NodeOffer::new("local", "local", "sandbox");
    offer.capacity = 1;
    rig.control.register_node(offer).await.unwrap();
    apply(&rig.control, [job("overlap: allow")]).await;
    for _ in 0..2 {
        rig.control.run("acme", "check").await.unwrap();
    }
    assert!(rig.runs("check")[1].waiting.is_some());
    apply(&rig.control, [job("overlap: skip")]).await;
    assert_eq!(rig.runs("check")[1].waiting, None);
    rig.at(6000).await;
    assert_eq!([rig.end(0).await, rig.end(0).await], [["check"]; 2]);
}
