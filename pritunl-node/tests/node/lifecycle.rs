use pritunl_control::Stage;
use pritunl_node::{Machine, Runtime};
use pritunl_spec::Sensitive;
use tokio::time::Instant;

use crate::*;

#[tokio::test(start_paused = true)]
async fn only_readers_hear_of_a_change() {
    let (rig, node) = Rig::new().await;
    let set =
        async |json| rig.control.set_secret("acme", "db", &Sensitive::new(json)).await.unwrap();
    set(r#"{"a":1}"#).await;
    rig.apply(&node, [unit("reader", 1, "secrets: [+/secret/db]"), unit("other", 1, "")]).await;
    let (reader, other) = (rig.ids("reader")[0], rig.ids("other")[0]);
    let before = rig.runtime.assignment(other).unwrap();
    set(r#"{"a":2}"#).await;
    rig.control.apply("acme", &PodSource::new("blog", vec![unit("db", 1, "")])).await.unwrap();
    rig.settle(&node).await;
    assert_eq!(rig.get(reader, "+/secret/db/data.a"), "2");
    assert_eq!(rig.runtime.assignment(other), Some(before));
}

#[tokio::test(start_paused = true)]
async fn scaling_down_erases_and_a_reboot_does_not() {
    let (rig, node) = Rig::new().await;
    rig.apply(&node, [unit("web", 3, "")]).await;
    let kept = rig.ids("web")[0];
    rig.control.scale("acme", "web", 1).await.unwrap();
    rig.control.reboot("acme", "web/0").await.unwrap();
    rig.settle(&node).await;
    assert_eq!(rig.runtime.machines().await.unwrap(), [kept]);
    assert_eq!((rig.runtime.boots(kept), rig.network.topology().endpoints.len()), (2, 1));
    assert_eq!(rig.get(kept, "+/unit/web/healthy_private_ips"), "10.97.0.2");
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_keeps_crashing_is_booted_ever_later() {
    let (rig, node) = Rig::new().await;
    rig.apply(&node, [unit("web", 1, "")]).await;
    let id = rig.ids("web")[0];
    let crash = async || {
        let crashed = Instant::now();
        rig.runtime.crash(id);
        rig.until(|world| world.report(id).unwrap().stage == Stage::Stopped).await;
        let condition = rig.control.world().report(id).unwrap().condition;
        rig.settle(&node).await;
        (condition, crashed.elapsed().as_millis() / 100)
    };
    let (recovering, failing) = (Condition::Recovering, Condition::Failing);
    assert_eq!(
        [crash().await, crash().await, crash().await],
        [(recovering, 5), (recovering, 10), (failing, 20)]
    );
    tokio::time::advance(Duration::from_secs(60)).await;
    assert_eq!(crash().await, (recovering, 2), "a long life clears the record");
    assert_eq!(rig.runtime.boots(id), 5);
}

#[tokio::test(start_paused = true)]
async fn the_next_node_adopts_what_runs_and_removes_orphans() {
    let (rig, node) = Rig::new().await;
    rig.apply(&node, [unit("web", 3, "")]).await;
    let ids = rig.ids("web");
    drop(node);
    rig.runtime.crash(ids[1]);
    rig.control.destroy("acme", "web/2").await.unwrap();
    rig.runtime.start(&Machine::new(Id::default(), 1, 256), &*rig.network).await.unwrap();

    let node = rig.builder().start().await.unwrap();
    rig.settle(&node).await;
    assert_eq!([ids[0], ids[1]].map(|id| rig.runtime.boots(id)), [1, 2]);
    assert_eq!(rig.runtime.machines().await.unwrap().len(), 2);
    assert_eq!(rig.get(ids[0], "+/unit/web/healthy_private_ips"), "10.97.0.2,10.97.0.3");
}

#[tokio::test(start_paused = true)]
async fn shutting_down_keeps_roots_for_the_next_start() {
    let (rig, node) = Rig::new().await;
    rig.apply(&node, [unit("web", 2, "")]).await;
    let assert_down = |boots| {
        assert_eq!(rig.network.topology(), Default::default());
        for id in rig.ids("web") {
            assert_eq!((rig.runtime.assignment(id), rig.runtime.boots(id)), (None, boots));
            assert_eq!(rig.control.world().report(id).unwrap().stage, Stage::Stopped);
        }
    };
    node.shut_down().await.unwrap();
    assert_down(1);

    let node = rig.builder().start().await.unwrap();
    rig.settle(&node).await;
    drop(node);
    rig.builder().clean_up().await.unwrap();
    assert_down(2);
}
