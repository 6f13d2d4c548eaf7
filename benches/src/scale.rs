//! Pods beside itself: a node with 200 deployments, and one with 20.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::isolation::unless_interrupted;
use crate::pods::Pods;
use crate::report::{self, Row, Target};
use crate::setup::{Setup, after_clean_up};
use crate::turns::take_turns;

const FLEET: &str = "fleet";
const READER: &str = "reader";
const ONE: Target = Target::RatioAtMost(1.5);
const ALL: Target = Target::RatioAtMost(12.0);

pub(crate) async fn run(setup: &Setup) -> Result<ExitCode> {
    let compare = async |program: PathBuf, state: PathBuf| {
        let large = Pods::start(&program, &state.join("large")).await?;
        let beside_small = async {
            let small = Pods::start(&program, &state.join("small")).await?;
            let rows = unless_interrupted(measure(&large, &small, setup.rounds)).await;
            after_clean_up(rows, small.stop().await)
        };
        let rows = after_clean_up(beside_small.await, large.stop().await)?;
        Ok(report::table(["among 200", "among 20"], &rows))
    };
    setup.run(compare).await
}

async fn measure(large: &Pods, small: &Pods, rounds: u32) -> Result<Vec<Row>> {
    large.run_readers(FLEET, 200).await?;
    small.run_readers(FLEET, 20).await?;
    let mut readers = (large.run_readers(READER, 1).await?, small.run_readers(READER, 1).await?);
    Ok(vec![
        take_turns(
            "a secret that one reads",
            ONE,
            rounds,
            async |it| large.time_reload((READER, &mut readers.0), it).await,
            async |it| small.time_reload((READER, &mut readers.1), it).await,
        )
        .await?,
        take_turns(
            "migrating one",
            ONE,
            rounds,
            async |it| large.time_migration(FLEET, &format!("commit-{it}")).await,
            async |it| small.time_migration(FLEET, &format!("commit-{it}")).await,
        )
        .await?,
        take_turns(
            "starting one more",
            ONE,
            rounds,
            async |it| large.time_start_and_remove(it, 1).await,
            async |it| small.time_start_and_remove(it, 1).await,
        )
        .await?,
        take_turns(
            "a secret that all read",
            ALL,
            rounds,
            async |it| large.time_reloads(FLEET, it).await,
            async |it| small.time_reloads(FLEET, it).await,
        )
        .await?,
    ])
}
