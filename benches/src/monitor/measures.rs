//! What is measured. The two sides take turns.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::contender::Contender;
use super::files::Machine;
use crate::report::{Pair, Row, Target};

/// Lets the kernel finish taking the last machine apart, and a new one fall idle.
const SETTLE: Duration = Duration::from_millis(200);

const AT_MOST: Target = Target::RatioAtMost(1.0);
const AT_LEAST: Target = Target::RatioAtLeast(1.0);

/// A sample's key, and its row: the measure, unit, decimals and target.
type Measure = (&'static str, &'static str, &'static str, usize, Target);

const BOOT: [Measure; 3] = [
    ("boot", "process start to guest init", " ms", 1, AT_MOST),
    ("resident", "resident memory outside guest RAM", " MiB", 2, AT_MOST),
    ("anonymous", "of which anonymous", " MiB", 2, Target::None),
];

/// `init.sh` reports all but the last.
const TRANSFERS: [Measure; 7] = [
    ("read", "block, 1 MiB reads", " MiB/s", 0, AT_LEAST),
    ("write", "block, 1 MiB writes", " MiB/s", 0, AT_LEAST),
    ("random-read", "block, 4 KiB random reads", " IOPS", 0, AT_LEAST),
    ("random-write", "block, 4 KiB random writes", " IOPS", 0, AT_LEAST),
    ("send", "network, from the guest", " Mbit/s", 0, AT_LEAST),
    ("receive", "network, to the guest", " Mbit/s", 0, AT_LEAST),
    ("resident", "resident memory after the transfers", " MiB", 2, AT_MOST),
];

type Sample = HashMap<String, f64>;

#[derive(Debug)]
pub(super) struct Contest<'a> {
    pub(super) machine: &'a Machine,
    pub(super) sides: Pair<&'a Contender>,
}

impl Contest<'_> {
    pub(super) async fn boots(&self, rounds: u32) -> Result<Vec<Row>> {
        eprintln!("warming up");
        self.boot(self.sides.pods).await?;
        self.boot(self.sides.peer).await?;
        self.take_turns("boot", rounds, &BOOT, async |side| self.boot(side).await).await
    }

    pub(super) async fn transfers(&self, rounds: u32, mib: u32) -> Result<Vec<Row>> {
        let sample = async |side: &Contender| self.transfer(side, mib).await;
        self.take_turns("transfers", rounds, &TRANSFERS, sample).await
    }

    async fn boot(&self, side: &Contender) -> Result<Sample> {
        tokio::time::sleep(SETTLE).await;
        let mut guest = side.start(self.machine, "")?;
        guest.reports_until("init").await?;
        let boot = guest.age().as_secs_f64() * 1000.0;
        tokio::time::sleep(SETTLE).await;
        let memory = guest.overhead()?;
        guest.stop().await?;
        let sample =
            [("boot", boot), ("resident", memory.resident), ("anonymous", memory.anonymous)];
        Ok(sample.map(|(key, value)| (key.to_owned(), value)).into())
    }

    async fn transfer(&self, side: &Contender, mib: u32) -> Result<Sample> {
        let mut guest = side.start(self.machine, &format!("mib={mib}"))?;
        let mut sample = guest.reports_until("done").await?;
        sample.insert("resident".to_owned(), guest.overhead()?.resident);
        guest.stop().await?;
        Ok(sample)
    }

    async fn take_turns(
        &self,
        activity: &str,
        rounds: u32,
        measures: &[Measure],
        sample: impl AsyncFn(&Contender) -> Result<Sample>,
    ) -> Result<Vec<Row>> {
        let row = |&(_, measure, unit, decimals, target): &Measure| Row {
            measure: measure.to_owned(),
            unit,
            decimals,
            samples: Pair::default(),
            target,
        };
        let mut rows: Vec<_> = measures.iter().map(row).collect();
        for round in 1..=rounds {
            eprintln!("{activity}, round {round} of {rounds}");
            let (pods, peer) = (sample(self.sides.pods).await?, sample(self.sides.peer).await?);
            for (row, &(key, ..)) in rows.iter_mut().zip(measures) {
                let value = |of: &Sample| of.get(key).copied().context(format!("no `{key}` came"));
                row.samples.push(value(&pods)?, value(&peer)?);
            }
        }
        Ok(rows)
    }
}
