//! The engine's rules for health checks and shipped files.

use pritunl_agent::{Assignment, CheckState};
use pritunl_spec::Phase::{Initial, Reload};
use pritunl_spec::{GuestFile, HealthCheck, Probe};

use crate::sim::{Sim, block};
use crate::view;

fn checked() -> Sim {
    let mut given = Assignment::new(1, "a", vec![block(Initial, 1)], view(0));
    given.checks.push(HealthCheck::new(Probe::Tcp(80)));
    let mut sim = Sim::boot(given, None);
    assert_eq!(sim.engine.executor().probing, [], "checks wait for the boot run");
    sim.finish(&[]);
    sim
}

/// Lets time pass until the next try, and ends it.
fn answer(sim: &mut Sim, passes: bool) -> CheckState {
    while sim.engine.executor().probing.is_empty() {
        sim.pass(50);
    }
    let job = sim.engine.executor().probing[0].0;
    sim.engine.executor_mut().end(job, if passes { Ok(()) } else { Err("refused".into()) });
    sim.engine.advance(sim.now);
    sim.status().checks.remove(0).state
}

#[test]
fn a_check_fails_after_three_failures_in_a_row_and_passes_at_once() {
    let mut sim = checked();
    assert!((0..10).all(|_| answer(&mut sim, false) == CheckState::Pending));
    assert!(!sim.status().is_healthy());
    for passes in [true, false, false, true, false, false] {
        assert_eq!(answer(&mut sim, passes), CheckState::Passing);
    }
    assert_eq!(answer(&mut sim, false), CheckState::Failing("refused".into()));
    assert!(!sim.status().is_healthy());
    answer(&mut sim, true);
    assert!(sim.status().is_healthy());
}

#[test]
fn a_check_that_hangs_fails_after_its_start_period() {
    let mut sim = checked();
    sim.pass(60_000);
    assert_eq!(sim.status().checks[0].state, CheckState::Pending);
    sim.pass(60_000);
    assert_eq!(sim.status().checks[0].state, CheckState::Failing("timed out after 5s".into()));
}

#[test]
fn a_migration_is_judged_only_by_a_try_after_its_reload() {
    let mut sim = checked();
    answer(&mut sim, true);
    sim.migrate(&[block(Reload, 2)]);
    sim.finish(&[]);
    assert_eq!(answer(&mut sim, false), CheckState::Passing);
    assert_ne!(sim.status().judged, Some(sim.given.commit.clone()));
    answer(&mut sim, true);
    assert_eq!(sim.status().judged, Some(sim.given.commit.clone()));
}

#[test]
fn a_migration_writes_changed_files_and_removes_dropped_ones() {
    let file = |path: &str, text: &str| GuestFile::new(path, 0o644, text.as_bytes());
    let mut given = Assignment::new(1, "a", Vec::new(), view(0));
    given.files = vec![file("/changed", "1"), file("/dropped", "1"), file("/same", "1")];
    let mut sim = Sim::boot(given, None);
    sim.engine.executor_mut().files.insert("/same".into(), file("/same", "edited in the guest"));
    sim.assign(|it| {
        (it.commit, it.files) = ("b".into(), vec![file("/changed", "2"), file("/same", "1")])
    });
    assert_eq!(
        Vec::from_iter(sim.engine.executor().files.values().cloned()),
        [file("/changed", "2"), file("/same", "edited in the guest")]
    );
}
