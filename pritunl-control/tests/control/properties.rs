use std::collections::BTreeSet;

use pritunl_control::{ControlError, Unit, World, plan};
use pritunl_spec::Sensitive;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

/// What to do, to which pod, to which of its units, and a small number.
type Operation = (u8, usize, usize, u32);

async fn perform(control: &Control, (what, pod, name, n): Operation) -> Result<(), ControlError> {
    let (other, pod, name) = (["blog", "shop"][pod], ["shop", "blog"][pod], ["web", "db"][name]);
    let target = format!("{pod}:{name}");
    let extra = match n {
        0 => "deleteProtection: true".to_owned(),
        1 => format!("pods: [+/pod/{other}]"),
        2 => "secrets: [+/secret/token]".to_owned(),
        _ => PORT.to_owned(),
    };
    let applied = async |files| control.apply("acme", &PodSource::new(pod, files)).await;
    let declared = [
        subnet("extra", &format!("10.97.{}.0/24", 8 + n)),
        "kind: secret\nname: token\ndata: {n: own}".to_owned(),
    ];
    match what {
        0 | 1 => applied(vec![unit("web", n, ""), unit("db", 2, &extra)]).await,
        2 => applied(vec![unit(name, n, &extra)]).await,
        3 => applied(vec![unit(name, 1, &extra), resources(&declared[n as usize % 2])]).await,
        4 => control.scale("acme", &target, n).await,
        5 => control.destroy("acme", &format!("{target}/{}", n % 2)).await,
        6 => control.reboot("acme", &target).await,
        7 => control.set_secret("acme", "token", &Sensitive::new(format!(r#"{{"n":{n}}}"#))).await,
        _ => {
            converge(control).await;
            return Ok(());
        }
    }
    .map(drop)
}

fn units(world: &World) -> Vec<&Unit> {
    world.pods_of("acme").flat_map(|pod| world.units_of(pod.id)).collect()
}

fn check_step(before: &World, world: &World) {
    let (mut addresses, mut slots) = (BTreeSet::new(), BTreeSet::new());
    for it in world.deployments() {
        assert!(addresses.insert((it.vpc, it.address)) && slots.insert(it.host_slot.unwrap()));
        let view = world.view(it).unwrap();
        if let Some(old) = before.deployment(it.id)
            && before.view(old) != Some(view)
        {
            assert_ne!(before.view_stamp(old), world.view_stamp(it));
        }
    }
    for unit in units(world) {
        let live = world.deployments_of(unit.id).filter(|it| !it.destroying);
        assert_eq!(live.count(), unit.count as usize);
        assert_eq!(plan(world, &[unit.id], Default::default(), 0), Default::default());
    }
}

fn assert_same(a: &World, b: &World) {
    assert_eq!((a.revision(), units(a)), (b.revision(), units(b)));
    assert!(a.deployments().eq(b.deployments()));
    for it in a.deployments() {
        assert_eq!((a.view(it), a.report(it.id)), (b.view(it), b.report(it.id)));
        assert_eq!(a.commits_of(it.unit), b.commits_of(it.unit));
    }
}

async fn check(operations: Vec<Operation>) {
    let store = Arc::new(MemoryStore::default());
    let (control, twin) = (with_node(builder(store.clone()).seed(1)).await, fresh().await);
    let follower = builder(store.clone()).open().await.unwrap();
    for operation in operations {
        let (before, followed) = (control.world(), follower.world());
        if perform(&control, operation).await.is_err() {
            assert_same(&before, &control.world());
        }
        let _ = perform(&twin, operation).await;
        check_step(&before, &control.world());
        tokio::select! {
            error = follower.follow() => panic!("{error}"),
            world = follower.world_after(control.world().revision() - 1) => check_step(&followed, &world),
        }
    }
    for other in [twin, follower, builder(store).open().await.unwrap()] {
        assert_same(&control.world(), &other.world());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_history_keeps_the_invariants(
        operations in prop::collection::vec((0..10u8, 0..2usize, 0..2usize, 0..4u32), 1..40)
    ) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(check(operations));
    }
}
