//! What every benchmark of a daemon is told, and where it runs.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::{host, isolation, pods};

const PODS_VARIABLE: &str = "PODS_BENCH_PODS";

#[derive(Debug, clap::Args)]
pub(crate) struct Setup {
    /// The `pods` program [default: a release build of this workspace]
    #[arg(long, value_name = "PATH", env = PODS_VARIABLE, hide_env = true)]
    pods: Option<PathBuf>,
    /// Where both keep their state for the run; on a disk [default: beside this program]
    #[arg(long, value_name = "FOLDER")]
    state: Option<PathBuf>,
    /// Samples of each latency, on each side
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(crate) rounds: u32,
}

impl Setup {
    /// Prints the table that `measure` makes, given `pods` and a state folder, in isolation.
    pub(crate) async fn run(
        &self,
        measure: impl AsyncFnOnce(PathBuf, PathBuf) -> Result<String>,
    ) -> Result<ExitCode> {
        let pods = match &self.pods {
            Some(path) => which::which(path)
                .with_context(|| format!("there is no program `{}`", path.display()))?,
            None => pods::build().await?,
        };
        if !isolation::is_inside() {
            return isolation::run_inside(&[(PODS_VARIABLE, &pods)]).await;
        }
        isolation::prepare().await?;

        let machine = host::describe()?;
        let state = host::folder_on_disk(&match &self.state {
            Some(folder) => std::path::absolute(folder)?,
            None => std::env::current_exe()?.with_file_name(""),
        })?;
        println!("{}", measure(pods, state.path().to_owned()).await?);
        println!("Medians, with the 10th and 90th percentiles; {} rounds.", self.rounds);
        println!("{machine}.");
        state.close().context("cannot remove the state folder")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Fails if either did, and loses neither reason.
pub(crate) fn after_clean_up<T>(result: Result<T>, clean_up: Result<()>) -> Result<T> {
    match (result, clean_up) {
        (Err(first), Err(second)) => Err(second.context(format!("{first:#}; then"))),
        (result, clean_up) => clean_up.and(result),
    }
}
