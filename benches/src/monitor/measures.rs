//! What is measured. The two sides take turns.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::contender::Contender;
use super::files::Machine;
use crate::report::{Pair, Row, Target};

/// Lets the kernel finish taking the last machine apart, and a new one fall idle.
const SETTLE: Duration = Duration::from_millis(200);

const SOONER: Target = Target::RatioAtMost(0.8);
const SMALLER: Target = Target::RatioAtMost(0.7);
const FASTER: Target = Target::RatioAtLeast(1.1);

/// A sample's key, and its row: the measure, unit, decimals and target.
type Measure = (&'static str, &'static str, &'static str, usize, Target);

const BOOT: [Measure; 4] = [
    ("boot", "cold boot, process start to init", " ms", 1, SOONER),
    ("monitor", "of which the monitor", " ms", 1, Target::None),
    ("kernel", "of which the guest's kernel", " ms", 1, Target::None),
    ("resident", "resident memory outside guest RAM", " MiB", 2, SMALLER),
];

const RESTORE: [Measure; 1] =
    [("restore", "restore, process start to first answer", " ms", 1, SOONER)];

/// `init.sh` reports all but the last.
const TRANSFERS: [Measure; 7] = [
    ("read", "block, 1 MiB reads", " MiB/s", 0, FASTER),
    ("write", "block, 1 MiB writes", " MiB/s", 0, FASTER),
    ("random-read", "block, 4 KiB random reads", " IOPS", 0, FASTER),
    ("random-write", "block, 4 KiB random writes", " IOPS", 0, FASTER),
    ("send", "network, from the guest", " Mbit/s", 0, FASTER),
    ("receive", "network, to the guest", " Mbit/s", 0, FASTER),
    ("resident", "resident memory after the transfers", " MiB", 2, SMALLER),
];

type Sample = HashMap<String, f64>;

#[derive(Debug)]
pub(super) struct Contest<'a> {
    pub(super) machine: &'a Machine,
    pub(super) sides: Pair<&'a Contender>,
}

impl Contest<'_> {
    pub(super) async fn boots(&self, rounds: u32) -> Result<Vec<Row>> {
        let short = self.machine.cut_short()?;
        let sample = async |side: &Contender| self.boot(side, &short).await;
        eprintln!("warming up");
        sample(self.sides.pods).await?;
        sample(self.sides.peer).await?;
        self.take_turns("boot", rounds, &BOOT, sample).await
    }

    pub(super) async fn restores(&self, rounds: u32) -> Result<Vec<Row>> {
        for side in [self.sides.pods, self.sides.peer] {
            side.save(self.machine).await?;
            side.time_restore(self.machine).await?;
        }
        let sample = async |side: &Contender| {
            tokio::time::sleep(SETTLE).await;
            let time = side.time_restore(self.machine).await?;
            Ok([("restore".to_owned(), time.as_secs_f64() * 1000.0)].into())
        };
        self.take_turns("restore", rounds, &RESTORE, sample).await
    }

    pub(super) async fn transfers(&self, rounds: u32, mib: u32) -> Result<Vec<Row>> {
        let sample = async |side: &Contender| self.transfer(side, mib).await;
        self.take_turns("transfers", rounds, &TRANSFERS, sample).await
    }

    async fn boot(&self, side: &Contender, short: &Machine) -> Result<Sample> {
        let time = async |machine| {
            tokio::time::sleep(SETTLE).await;
            let mut guest = side.start(machine, "")?;
            guest.reports_until("init").await?;
            anyhow::Ok((guest.age().as_secs_f64() * 1000.0, guest))
        };
        let (monitor, guest) = time(short).await?;
        guest.stop().await?;
        let (boot, guest) = time(self.machine).await?;
        tokio::time::sleep(SETTLE).await;
        let resident = guest.overhead()?;
        guest.stop().await?;
        let sample = [
            ("boot", boot),
            ("monitor", monitor),
            ("kernel", boot - monitor),
            ("resident", resident),
        ];
        Ok(sample.map(|(key, value)| (key.to_owned(), value)).into())
    }

    async fn transfer(&self, side: &Contender, mib: u32) -> Result<Sample> {
        let mut guest = side.start(self.machine, &format!("mib={mib}"))?;
        let mut sample = guest.reports_until("done").await?;
        sample.insert("resident".to_owned(), guest.overhead()?);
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
