//! Pods beside itself: what schedules cost while they wait, and what runs leave behind.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use pritunl_api::PodUpload;
use pritunl_control::{
    Clock, Condition, Control, EmbeddedStore, KEPT_OUTPUT_BYTES, NodeOffer, PodSource, Report,
    SealingKey, Stage, Store, Verdict,
};
use pritunl_spec::SourceFile;

use crate::isolation::unless_interrupted;
use crate::pods::Pods;
use crate::processes::Processes;
use crate::report::{self, Pair, Row, Target};
use crate::setup::{Setup, after_clean_up};

const SCHEDULES: usize = 10_000;
/// Long enough for the daemon to look at its clock once.
const IDLE_WINDOW: Duration = Duration::from_secs(31);
const JOBS: usize = 100;

pub(crate) async fn run(setup: &Setup) -> Result<ExitCode> {
    let compare = async |program: PathBuf, state: PathBuf| {
        let busy = Pods::start(&program, &state.join("busy")).await?;
        let beside_bare = async {
            let bare = Pods::start(&program, &state.join("bare")).await?;
            let row = unless_interrupted(idle(&busy, &bare, setup.rounds)).await;
            after_clean_up(row, bare.stop().await)
        };
        let idle = after_clean_up(beside_bare.await, busy.stop().await)?;
        let history = history(&state.join("store.redb")).await?;
        Ok(report::table(["10,000 schedules", "none"], &[idle])
            + "\n"
            + &report::table(["after 100,000 runs", "after 2,000"], &history))
    };
    setup.run(compare).await
}

fn jobs(count: usize, yaml: &str) -> Vec<SourceFile> {
    let text = |number| format!("```yaml\nname: job-{number}\nkind: job\n{yaml}\n```\n");
    (0..count).map(|number| SourceFile::new(format!("{number}.md"), text(number))).collect()
}

async fn idle(busy: &Pods, bare: &Pods, rounds: u32) -> Result<Row> {
    let tomorrow = Timestamp::now().checked_add(Duration::from_hours(24))?;
    let files = jobs(SCHEDULES, &format!("schedule: every 5 minutes\nstartDate: {tomorrow}"));
    busy.client.apply("checks", &PodUpload::new(files)).await?;
    let units = busy.client.status().await?.units;
    let waiting = units.iter().filter_map(|it| it.duty.as_ref()?.next_run).count();
    ensure!(waiting == SCHEDULES, "only {waiting} jobs are scheduled");

    let pids = [busy.client.daemon().await?.pid, bare.client.daemon().await?.pid];
    let used = |pid: u32| Processes::all()?.split_at(pid.cast_signed()).0.cpu_time();
    let mut samples = Pair::<Vec<f64>>::default();
    for _ in 0..rounds {
        let (began, before) = (Instant::now(), [used(pids[0])?, used(pids[1])?]);
        tokio::time::sleep(IDLE_WINDOW).await;
        let share = |side: usize| {
            anyhow::Ok((used(pids[side])? - before[side]).div_duration_f64(began.elapsed()) * 100.0)
        };
        samples.push(share(0)?, share(1)?);
    }
    let measure = "share of a core when idle".to_owned();
    Ok(Row { measure, unit: "%", decimals: 4, samples, target: Target::Under(0.01) })
}

#[derive(Default)]
struct Minutes(AtomicI64);

impl Clock for Minutes {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(60 * self.0.load(Ordering::Relaxed)).unwrap_or_default()
    }
}

/// The real planner and store, with a clock that is moved on and a node that is played.
async fn history(path: &Path) -> Result<Vec<Row>> {
    let (store, clock) = (Arc::new(EmbeddedStore::open(path)?), Arc::new(Minutes::default()));
    let builder = Control::builder(store.clone(), SealingKey::generate()?).clock(clock.clone());
    let control = builder.open().await?;
    control.register_node(NodeOffer::new("local", "local", "sandbox")).await?;
    let source = PodSource::new("checks", jobs(JOBS, "schedule: every minute\nhistory: 10"));
    control.apply("default", &source).await?;

    let (output, mut runs, mut sizes) = ("x".repeat(KEPT_OUTPUT_BYTES), 0, Vec::new());
    for goal in [2000, 100_000] {
        while runs < goal {
            control.tick().await?;
            let (world, mut erased) = (control.world(), Vec::new());
            for guest in world.deployments() {
                control.run_begins(guest.id).await?;
                control.run_ended(guest.id, &Verdict::Succeeded, &output).await?;
                erased.push(Report::new(guest, Stage::Destroyed, Condition::Unknown));
            }
            ensure!(erased.len() == JOBS, "{} jobs ran in one minute", erased.len());
            control.report(&erased).await?;
            clock.0.fetch_add(1, Ordering::Relaxed);
            runs += JOBS;
        }
        let records = store.load().await?.writes;
        let bytes: usize = records.iter().flat_map(|it| &it.value).map(Vec::len).sum();
        sizes.push([records.len() as f64, bytes as f64 / 1e6, path.metadata()?.len() as f64 / 1e6]);
    }
    // Runs' numbers grow a digit or two.
    let measures =
        [("records", "", 0, 1.0), ("their size", " MB", 2, 1.01), ("the file", " MB", 2, 1.1)];
    let row = |(index, (measure, unit, decimals, most)): (usize, (&str, _, _, _))| Row {
        measure: measure.to_owned(),
        unit,
        decimals,
        samples: Pair { pods: vec![sizes[1][index]], peer: vec![sizes[0][index]] },
        target: Target::RatioAtMost(most),
    };
    Ok(measures.into_iter().enumerate().map(row).collect())
}
