//! The engine's rules for blocks and services.

use std::time::Duration;

use pritunl_agent::{Delivery, Failure, ServiceError, Stage};
use pritunl_spec::Block;
use pritunl_spec::Phase::{Initial, Reboot, Reload, Stop, Test};
use proptest::prelude::*;

use crate::proptest_config;
use crate::sim::{Sim, block, service};

#[test]
fn each_trigger_runs_its_phases_in_document_order() {
    let mut sim =
        Sim::new(&[block(Reload, 1), block(Initial, 2), block(Stop, 3), block(Reboot, 4)]);
    assert_eq!(sim.engine.executor().saved, None, "a save delays the first block");
    assert_eq!(sim.finish(&[]), [1, 2, 4]);
    sim.change_view();
    assert!(sim.status().is_healthy(), "a reload leaves health alone");
    assert_eq!(sim.finish(&[]), [1]);
    sim.assign(|it| it.stop_timeout *= 2);
    assert_eq!((sim.status().busy, sim.status().settled), (false, 3));
    sim.reboot();
    assert_eq!(sim.finish(&[]), [1, 4]);
}

#[test]
fn test_blocks_run_on_request_after_the_boot_and_leave_health_alone() {
    let mut sim = Sim::new(&[block(Test, 1), block(Initial, 2), block(Test, 3)]);
    sim.engine.test(1, sim.now);
    sim.pass(250);
    assert_eq!((sim.status().tests, sim.finish(&[1])), (0, vec![2, 1, 3]));
    let status = sim.status();
    assert_eq!((status.tests, status.test_failures[0].line), (1, 1));
    assert!(status.is_healthy() && status.durations.contains(&(2, 250)), "{status:?}");
    sim.change_view();
    assert_eq!(sim.finish(&[]), [0; 0]);
    sim.engine.test(2, sim.now);
    assert_eq!((sim.finish(&[]), sim.status().test_failures), (vec![1, 3], vec![]));
}

#[test]
fn an_interrupted_first_boot_resumes() {
    let mut sim = Sim::new(&[block(Initial, 1), block(Reboot, 2), block(Initial, 3)]);
    sim.end(1, Ok(()));
    sim.end(2, Ok(()));
    sim.engine.stop(sim.now);
    sim.end(3, Err("killed by SIGTERM".into()));
    assert!(sim.engine.is_stopped() && sim.status().failures.is_empty());
    sim.reboot();
    assert_eq!(sim.finish(&[]), [2, 3]);
}

#[test]
fn a_failed_initial_block_stays_failed_until_a_retry() {
    let mut sim = Sim::new(&[block(Initial, 1), block(Initial, 2), block(Reboot, 3)]);
    assert_eq!(sim.finish(&[1, 3]), [1, 2, 3]);
    sim.assign(|it| it.retries = 1);
    assert_eq!(sim.status().retries, 0);
    assert_eq!(sim.finish(&[1]), [1, 3]);
    sim.reboot();
    assert_eq!(sim.finish(&[]), [3]);
    assert_eq!(
        (sim.status().failures, sim.status().retries),
        (vec![Failure::new(Initial, 1, "no")], 1)
    );
    sim.given.retries = 2;
    sim.reboot();
    assert_eq!(sim.finish(&[]), [1, 3]);
    assert!(sim.status().is_healthy());
}

#[test]
fn a_migration_reloads_and_keeps_only_the_failures_of_surviving_blocks() {
    let mut sim = Sim::new(&[block(Initial, 1), block(Reboot, 2)]);
    sim.finish(&[1, 2]);
    let moved = block(Initial, 1).with_line(10);
    sim.migrate(&[moved, block(Initial, 11), block(Reboot, 12), block(Reload, 13), service(14)]);
    assert_eq!(sim.finish(&[]), [13]);
    assert_eq!(sim.status().failures, [Failure::new(Initial, 10, "no")]);
    assert_eq!(sim.engine.restart_service("web", sim.now), Ok(Delivery::NotRunning));
    sim.reboot();
    assert_eq!(sim.finish(&[]), [12, 13]);
    assert_eq!(sim.status().services.len(), 1);
}

#[test]
fn a_unit_that_began_without_initial_blocks_never_runs_one() {
    let mut sim = Sim::new(&[]);
    sim.migrate(&[block(Initial, 1)]);
    sim.reboot();
    assert_eq!(sim.starts(), 0);
}

#[test]
fn a_timeout_fails_the_block_and_the_run_goes_on() {
    let slow = block(Initial, 1).with_timeout(Duration::from_secs(30));
    let mut sim = Sim::new(&[slow, block(Initial, 2).with_timeout(Duration::MAX)]);
    sim.pass(30_000);
    assert_eq!(sim.status().failures, [Failure::new(Initial, 1, "timed out after 30s")]);
    assert_eq!(sim.finish(&[]), [2]);
}

#[test]
fn a_crash_loop_never_looks_healthy_again() {
    let mut sim = Sim::new(&[service(1)]);
    sim.pass(2000);
    assert!(sim.status().is_healthy() && sim.engine.deadline().is_none());
    for crashes in 1..=12 {
        sim.end(1, Err("exit status 1".into()));
        let starts = sim.starts();
        while sim.starts() == starts {
            sim.pass(100);
        }
        sim.pass(2000);
        assert_eq!(
            (sim.status().services[0].up, sim.status().services[0].restarts),
            (false, crashes)
        );
    }
    sim.pass(10_000);
    assert_eq!((sim.status().services[0].up, sim.status().services[0].restarts), (true, 0));
    assert_eq!(sim.engine.deadline(), None);
}

#[test]
fn a_retry_starts_a_waiting_service_and_lasts_until_it_is_up() {
    let mut sim = Sim::new(&[service(1)]);
    sim.end(1, Ok(()));
    sim.assign(|it| it.retries = 1);
    assert_eq!((sim.starts(), sim.status().retries), (2, 0));
    sim.pass(1000);
    assert!(sim.status().is_healthy() && sim.status().retries == 1);
}

#[test]
fn a_removed_service_is_not_brought_back() {
    let mut sim = Sim::new(&[service(1)]);
    sim.migrate(&[]);
    sim.end(1, Ok(()));
    assert!(sim.status().is_healthy() && sim.engine.deadline().is_none());
}

#[test]
fn a_deliberate_restart_keeps_health_and_signals_wait_for_the_warm_up() {
    let mut sim = Sim::new(&[block(Reboot, 1), service(2)]);
    assert_eq!(sim.engine.signal_service("web", 1, sim.now), Ok(Delivery::NotRunning));
    assert_eq!(sim.engine.restart_service("db", sim.now), Err(ServiceError::Unknown("db".into())));
    sim.finish(&[]);
    assert_eq!(sim.engine.signal_service("web", 1, sim.now), Ok(Delivery::Accepted));
    assert_eq!(sim.engine.executor().signals, []);
    sim.pass(250);
    assert_eq!(sim.engine.executor().signals.len(), 1);

    let healthy = sim.status();
    sim.engine.restart_service("web", sim.now).unwrap();
    assert!(sim.engine.is_restarting("web"));
    sim.pass(10_000);
    assert_eq!((sim.starts(), sim.status()), (3, healthy));
}

#[test]
fn stop_blocks_share_the_stop_timeout_while_services_stay_up() {
    let own_time = block(Stop, 4).with_timeout(Duration::from_secs(60));
    let mut sim =
        Sim::new(&[service(1), block(Stop, 2), block(Stop, 3), own_time, block(Reload, 5)]);
    sim.finish(&[]);
    sim.engine.stop(sim.now);
    sim.change_view();
    sim.pass(10_000);
    assert_eq!((sim.status().stage, sim.status().running), (Stage::Stopping, Some((Stop, 4))));
    assert_eq!(sim.engine.executor().terminated, []);
    assert_eq!(sim.finish(&[]), [4]);
    assert!(sim.engine.executor().terminated.len() == 1 && !sim.engine.is_stopped());
    sim.pass(10_000);
    assert!(sim.engine.is_stopped());
}

#[test]
fn the_block_that_asks_for_a_reboot_may_finish() {
    let mut sim = Sim::new(&[block(Initial, 1), block(Initial, 2)]);
    sim.engine.wind_down(sim.now);
    sim.engine.stop(sim.now);
    assert_eq!(sim.finish(&[]), [1]);
    sim.reboot();
    assert_eq!(sim.finish(&[]), [2]);
}

proptest! {
    #![proptest_config(proptest_config())]

    /// Checks the engine against a model that is one queue of lines and one flag.
    #[test]
    fn runs_never_overlap_and_changes_queue_one_reload(
        phases in prop::collection::vec(prop::sample::select(vec![Initial, Reboot, Reload]), 1..6),
        actions in prop::collection::vec(0..8u8, 0..60),
    ) {
        let blocks: Vec<_> = phases.iter().zip(1..).map(|(phase, line)| block(*phase, line)).collect();
        let lines = |wanted: &dyn Fn(&Block) -> bool| -> Vec<u32> {
            blocks.iter().filter(|it| wanted(it)).map(|it| it.line).collect()
        };
        let mut sim = Sim::new(&blocks);
        let (mut run, mut queued, mut finished) = (lines(&|_| true), false, Vec::new());
        for action in actions {
            match action {
                0..4 if !run.is_empty() => {
                    finished.push(run.remove(0));
                    sim.end(finished[finished.len() - 1], if action == 0 { Err("no".into()) } else { Ok(()) });
                }
                4 | 5 => {
                    sim.change_view();
                    queued = true;
                }
                6 => {
                    sim.reboot();
                    run = lines(&|it| it.phase != Initial || !finished.contains(&it.line));
                    queued = false;
                }
                _ => sim.assign(|_| {}),
            }
            if run.is_empty() && std::mem::take(&mut queued) {
                run = lines(&|it| it.phase == Reload);
            }
            let running: Vec<_> = sim.engine.executor().running.iter().map(|it| it.1.line).collect();
            prop_assert_eq!(running, Vec::from_iter(run.first().copied()));
            prop_assert_eq!(sim.status().busy, !run.is_empty());
            prop_assert!(!run.is_empty() || sim.status().settled == sim.given.generation);
            prop_assert!(!queued || sim.status().settled != sim.given.generation);
        }
    }
}
