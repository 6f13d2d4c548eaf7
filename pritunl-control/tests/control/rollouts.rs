//! Rollouts, with the test playing the node.

use std::time::Duration;

use jiff::Timestamp;
use pritunl_control::{Rollout, RolloutOptions, RolloutState, Strategy};

use crate::*;

/// Four healthy deployments on commit 1, and a commit 2 that changes a block with these attributes.
async fn outdated(control: Control, attributes: &str) -> Control {
    apply(&control, [unit("web", 4, "")]).await;
    converge(&control).await;
    apply(&control, [with_block(unit("web", 4, ""), attributes, "true")]).await;
    control
}

fn pace(batch: u32, surge: u32) -> RolloutOptions {
    let mut options = RolloutOptions::default();
    (options.batch, options.surge) = (batch, surge);
    options
}

fn rollout(control: &Control) -> Rollout {
    control.world().select("acme", "web").unwrap().unit.rollout.clone().unwrap()
}

/// The deployments' commits at each stage, such as `1122`, until the rollout ends.
async fn stages(control: &Control, condition: impl Fn(&Deployment) -> Condition) -> String {
    let mut stages = Vec::new();
    for _ in 0..100 {
        stages.push(String::from_iter(commits(control, "web").iter().map(u32::to_string)));
        if !rollout(control).state.is_active() {
            stages.dedup();
            return stages.join(" ");
        }
        converge_as(control, &condition).await;
    }
    panic!("it never ends: {stages:?}");
}

#[tokio::test]
async fn batches_keep_to_their_size_and_surge_as_the_plan_said() {
    for (attributes, options, expected) in [
        ("{phase=reload}", pace(1, 1), "2111 2211 2221 2222"),
        ("{phase=reboot}", pace(3, 1), "2221 2222"),
        ("", pace(1, 1), "11112 1112 11122 1122 11222 1222 12222 2222"),
        ("", pace(2, 2), "111122 1122 112222 2222"),
        ("", pace(2, 0), "11 1122 22 2222"),
    ] {
        let control = outdated(fresh().await, attributes).await;
        let planned = changes(&control.dry_run().rollout("acme", "web", &options).await.unwrap());
        assert_eq!(commits(&control, "web"), [1; 4]);
        control.rollout("acme", "web", &options).await.unwrap();
        assert_eq!(stages(&control, |_| Condition::Healthy).await, expected);
        assert_eq!(rollout(&control).state, RolloutState::Done);

        let count = |verb| planned.iter().filter(|it| it.starts_with(verb)).count();
        let steps = ["migrate", "reboot", "create", "destroy"].map(count);
        let reboots = live(&control, "web").iter().filter(|it| it.reboots == 1).count();
        assert_eq!(steps, if attributes.is_empty() { [0, 0, 4, 4] } else { [4, reboots, 0, 0] });
        assert_eq!(reboots, if attributes.contains("reboot") { 4 } else { 0 });
    }
}

#[tokio::test]
async fn a_failure_turns_it_back() {
    for (attributes, expected) in
        [("{phase=reboot}", "2111 2211 2111 1111"), ("", "11112 1112 11122 1112 11121 1111")]
    {
        let control = outdated(fresh().await, attributes).await;
        control.rollout("acme", "web", &pace(1, 1)).await.unwrap();
        let second_fails = |it: &Deployment| {
            let is_new = control.world().commit(it.commit).unwrap().index == 2;
            if is_new && it.sequence % 4 == 1 { Condition::Failed } else { Condition::Healthy }
        };
        assert_eq!(stages(&control, second_fails).await, expected);
        assert_eq!(rollout(&control).state, RolloutState::Reverted);
        control.scale("acme", "web", 5).await.unwrap();
        assert_eq!(commits(&control, "web"), [1; 5], "new deployments get the good commit");
    }
}

#[tokio::test]
async fn it_halts_if_going_back_fails_too() {
    let control = outdated(fresh().await, "{phase=reboot}").await;
    control.rollout("acme", "web", &pace(1, 1)).await.unwrap();
    assert_eq!(stages(&control, |_| Condition::Failed).await, "2111 1111");
    assert_eq!(rollout(&control).state, RolloutState::Halted);
}

#[tokio::test]
async fn a_batch_that_takes_too_long_fails_under_the_next_daemon_too() {
    let store = Arc::new(MemoryStore::default());
    let control = outdated(with_node(builder(store.clone())).await, "").await;
    control.rollout("acme", "web", &pace(1, 1)).await.unwrap();
    for (seconds, expected) in [(599, RolloutState::Running), (600, RolloutState::Reverting)] {
        let clock = FixedClock(Timestamp::UNIX_EPOCH + Duration::from_secs(seconds));
        let later = builder(store.clone()).clock(Arc::new(clock)).open().await.unwrap();
        later.tick().await.unwrap();
        assert_eq!(rollout(&later).state, expected);
    }
}

#[tokio::test]
async fn only_a_rollback_interrupts_one() {
    let control = outdated(fresh().await, "{phase=reload}").await;
    control.rollout("acme", "web", &pace(2, 1)).await.unwrap();
    for result in [
        control.rollout("acme", "web", &pace(1, 1)).await,
        control.migrate("acme", "web", None).await,
    ] {
        assert_eq!(result.unwrap_err().code(), "rollout_active");
    }
    control.rollback("acme", "web", &pace(1, 1)).await.unwrap();
    stages(&control, |_| Condition::Healthy).await;
    assert_eq!(commits(&control, "web"), [1; 4]);
}

#[tokio::test]
async fn replacing_with_the_same_commit_renews_each_machine_once() {
    for (count, surge, expected) in [(2, 1, &[2, 3][..]), (1, 0, &[1])] {
        let control = fresh().await;
        apply(&control, [unit("web", count, "")]).await;
        let mut options = pace(1, surge);
        options.strategy = Some(Strategy::Replace);
        control.rollout("acme", "web", &options).await.unwrap();
        stages(&control, |_| Condition::Healthy).await;
        assert_eq!(Vec::from_iter(live(&control, "web").iter().map(|it| it.sequence)), expected);
    }
}
