//! What is measured on both sides, and the targets.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::agent::Nomad;
use crate::pods::Pods;
use crate::processes::{Memory, Processes};
use crate::report::{Pair, Row, Target};
use crate::turns::take_turns;

const A_QUARTER: Target = Target::RatioAtMost(0.25);
const FLEET: u32 = 100;
const FLEET_ROUNDS: u32 = 3;
const DEPLOYMENTS: u32 = 20;
const SETTLING: Duration = Duration::from_secs(5);
const IDLE_WINDOWS: u32 = 5;
const IDLE_WINDOW: Duration = Duration::from_secs(6);

pub(super) struct Contest<'a> {
    pub(super) pods: &'a Pods,
    pub(super) nomad: &'a mut Nomad,
    pub(super) rounds: u32,
}

impl Contest<'_> {
    pub(super) async fn measure(mut self) -> Result<Vec<Row>> {
        self.nomad.ready().await?;
        // First, as a daemon that has already had deployments would grow less.
        let footprint = self.footprint().await?;
        let fleet = format!("{FLEET} sandboxes until all run ({FLEET_ROUNDS} rounds)");
        let latencies = [
            self.start("sandbox, apply to first block running", 1, self.rounds).await?,
            self.reload(A_QUARTER).await?,
            self.start(&fleet, FLEET, FLEET_ROUNDS).await?,
        ];
        Ok(latencies.into_iter().chain(footprint).collect())
    }

    pub(super) async fn measure_across_nodes(mut self) -> Result<Vec<Row>> {
        self.nomad.ready().await?;
        Ok(vec![self.reload(Target::RatioAtMost(1.0)).await?])
    }

    async fn start(&mut self, measure: &str, count: u32, rounds: u32) -> Result<Row> {
        let Self { pods, nomad, .. } = self;
        let name = |round: &str| format!("{round}-of-{count}");
        let on_pods = async |round: &str| pods.time_start_and_remove(&name(round), count).await;
        let on_nomad = async |round: &str| nomad.time_start_and_remove(&name(round), count).await;
        take_turns(measure, A_QUARTER, rounds, on_pods, on_nomad).await
    }

    async fn reload(&mut self, target: Target) -> Result<Row> {
        let Self { pods, nomad, rounds } = self;
        let mut reader = pods.run_readers("reader", 1).await?;
        nomad.run_reader("reader").await?;
        let on_pods = async |value: &str| pods.time_reload(("reader", &mut reader), value).await;
        let on_nomad = async |value: &str| nomad.time_reload("reader", value).await;
        let row =
            take_turns("secret change to reload block running", target, *rounds, on_pods, on_nomad);
        let row = row.await?;
        nomad.remove("reader").await.map(|()| row)
    }

    async fn footprint(&self) -> Result<[Row; 3]> {
        eprintln!("measuring memory and idle CPU with {DEPLOYMENTS} deployments");
        sleep(SETTLING).await;
        let empty = self.each_side(Processes::memory)?;
        self.pods.run("idle", DEPLOYMENTS).await?;
        self.nomad.run("idle", DEPLOYMENTS).await?;
        sleep(SETTLING).await;

        let [mut resident, mut proportional, mut cpu] = <[Pair<Vec<f64>>; 3]>::default();
        for _ in 0..IDLE_WINDOWS {
            let busy = self.idle_window().await?;
            cpu.push(busy.pods, busy.peer);
            let full = self.each_side(Processes::memory)?;
            let (pods, nomad) = (share(empty.pods, full.pods), share(empty.peer, full.peer));
            resident.push(pods.resident, nomad.resident);
            proportional.push(pods.proportional, nomad.proportional);
        }
        let Pair { pods, peer } = self.each_side(|it| Ok(u32::try_from(it.services())?))?;
        ensure!([pods, peer] == [DEPLOYMENTS; 2], "Pods ran {pods} services, and Nomad {peer}");
        self.pods.remove("idle").await?;
        self.nomad.remove("idle").await?;

        let row = |measure: &str, unit, decimals, samples, target| Row {
            measure: format!("{measure}, with {DEPLOYMENTS} deployments"),
            unit,
            decimals,
            samples,
            target,
        };
        Ok([
            row("resident memory (RSS) for each", " MiB", 2, resident, Target::AtMost(5.0)),
            row("proportional memory (PSS) for each", " MiB", 2, proportional, Target::None),
            row("share of a core when idle", "%", 3, cpu, Target::Under(1.0)),
        ])
    }

    /// The percentage of one core that each side uses while it is left alone.
    async fn idle_window(&self) -> Result<Pair<f64>> {
        let (before, began) = (self.each_side(Processes::cpu_time)?, Instant::now());
        sleep(IDLE_WINDOW).await;
        let (after, window) = (self.each_side(Processes::cpu_time)?, began.elapsed());
        let percent = |from, to: Duration| 100.0 * to.saturating_sub(from).div_duration_f64(window);
        Ok(Pair { pods: percent(before.pods, after.pods), peer: percent(before.peer, after.peer) })
    }

    /// Whatever does not descend from Nomad's agent counts against Pods.
    fn each_side<T>(&self, read: impl Fn(&Processes) -> Result<T>) -> Result<Pair<T>> {
        let (nomad, pods) = Processes::all()?.split_at(self.nomad.pid());
        Ok(Pair { pods: read(&pods)?, peer: read(&nomad)? })
    }
}

/// One deployment's share of the growth.
fn share(empty: Memory, full: Memory) -> Memory {
    Memory {
        resident: (full.resident - empty.resident) / f64::from(DEPLOYMENTS),
        proportional: (full.proportional - empty.proportional) / f64::from(DEPLOYMENTS),
    }
}
