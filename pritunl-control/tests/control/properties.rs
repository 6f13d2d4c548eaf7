use std::collections::BTreeSet;

use pritunl_control::Condition::{Failed, Healthy};
use pritunl_control::{ControlError, RolloutOptions, Strategy, Unit, World, plan};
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
    let with_disks = || {
        let pool = resources("kind: disk\nname: data\ncount: 3\nsize: 1");
        vec![with_block(unit(name, 2, MOUNT), "{phase=reboot}", &n.to_string()), pool]
    };
    let mut options = RolloutOptions::default();
    (options.batch, options.strategy) = (n, (n % 2 == 1).then_some(Strategy::Replace));
    let one = format!("{target}/{}", n % 2);
    match what {
        0 | 1 => applied(vec![unit("web", n, ""), unit("db", 2, &extra)]).await,
        2 => applied(vec![unit(name, n, &extra)]).await,
        3 => applied(vec![unit(name, 1, &extra), resources(&declared[n as usize % 2])]).await,
        4 => control.scale("acme", &target, n).await,
        5 => control.destroy("acme", &one).await,
        6 => control.reboot("acme", &target).await,
        7 => control.set_secret("acme", "token", &Sensitive::new(format!(r#"{{"n":{n}}}"#))).await,
        8 | 9 => applied(with_disks()).await,
        10 => control.rollout("acme", &target, &options).await,
        11 => control.rollback("acme", &target, &options).await,
        12 => control.migrate("acme", &one, None).await,
        13 => control.archive("acme", &one).await,
        14 => control.restore("acme", &target).await,
        15 => control.deploy("acme", &target, None, 1).await,
        16 => control.delete_pod("acme", pod).await,
        _ => {
            let is_sick = |it: &Deployment| what == 17 && it.sequence % 4 == u64::from(n);
            converge_as(control, |it| [Healthy, Failed][usize::from(is_sick(it))]).await;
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
    let mut disks = BTreeSet::new();
    for old in before.deployments().filter(|it| !it.destroying) {
        let is_doomed = world.deployment(old.id).is_none_or(|it| it.destroying);
        assert!(!(is_doomed && before.is_protected(old) && world.is_protected(old)));
    }
    assert!(before.disks_of("acme").iter().all(|it| world.disk(it.id).is_some()));
    for it in world.deployments() {
        assert!(it.disks.iter().all(|disk| disks.insert(*disk)), "a disk is held twice");
        assert!(addresses.insert((it.vpc, it.address)) && slots.insert(it.host_slot.unwrap()));
        let view = world.view(it).unwrap();
        if let Some(old) = before.deployment(it.id)
            && (old, before.is_protected(old)) == (it, world.is_protected(it))
            && before.view(old) != Some(view)
        {
            assert_ne!(before.view_stamp(old), world.view_stamp(it));
        }
    }
    for unit in units(world) {
        let plan = plan(world, &[unit.id], Default::default(), 0);
        assert_eq!(plan.steps, []);
        let all = || world.deployments_of(unit.id);
        let tally = world.tally(unit.id);
        let healthy = all().filter(|it| it.should_run() && world.condition(it) == Healthy);
        assert_eq!(
            [tally.total, tally.healthy, tally.archived].map(|it| it as usize),
            [all().count(), healthy.count(), all().filter(|it| it.archived).count()]
        );
        if let Some(old) =
            before.unit(unit.id).filter(|it| (it.count, it.newest) != (unit.count, unit.newest))
        {
            assert!(world.pod(unit.pod).unwrap().revision > before.pod(old.pod).unwrap().revision);
        }
        let is_moving = all().any(|it| !it.should_run())
            || unit.rollout.as_ref().is_some_and(|it| it.state.is_active());
        if !is_moving && plan.blocked.is_empty() {
            assert_eq!(all().filter(|it| !it.by_hand).count(), unit.count as usize);
        }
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
    for _ in 0..40 {
        converge(&control).await;
    }
    let world = control.world();
    assert!(units(&world).iter().flat_map(|it| &it.rollout).all(|it| !it.state.is_active()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_history_keeps_the_invariants(
        operations in prop::collection::vec((0..22u8, 0..2usize, 0..2usize, 0..4u32), 1..80)
    ) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(check(operations));
    }
}
