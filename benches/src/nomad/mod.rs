//! Pods beside Nomad.

mod agent;
mod api;
mod cgroups;
mod measures;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::process::Command;

use self::agent::Nomad;
use self::measures::Contest;
use crate::pods::{self, Pods};
use crate::report::{self, Row};
use crate::{host, isolation};

const PODS_VARIABLE: &str = "PODS_BENCH_PODS";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The Nomad program
    #[arg(long, value_name = "PATH", default_value = "nomad")]
    nomad: PathBuf,
    /// The `pods` program [default: a release build of this workspace]
    #[arg(long, value_name = "PATH", env = PODS_VARIABLE, hide_env = true)]
    pods: Option<PathBuf>,
    /// Where both keep their state for the run; on a disk [default: beside this program]
    #[arg(long, value_name = "FOLDER")]
    state: Option<PathBuf>,
    /// Samples of each latency, on each side
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
}

impl Options {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let nomad = which::which(&self.nomad).ok().with_context(|| {
            format!(
                "Nomad is missing: there is no program `{}`. Install it (conda-forge has it), \
                 and put it on PATH or give --nomad PATH",
                self.nomad.display()
            )
        })?;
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
        let version = host::output_of(Command::new(&nomad).arg("version")).await?;
        let state = host::folder_on_disk(&self.state_parent()?)?;
        let rows = self.compare(&pods, &nomad, state.path()).await?;
        println!("{}", report::table(version.lines().next().unwrap_or("Nomad"), &rows));
        println!("Medians, with the 10th and 90th percentiles; {} rounds.", self.rounds);
        println!("{machine}.");
        state.close().context("cannot remove the state folder")?;
        Ok(ExitCode::SUCCESS)
    }

    fn state_parent(&self) -> Result<PathBuf> {
        Ok(match &self.state {
            Some(folder) => std::path::absolute(folder)?,
            None => std::env::current_exe()?.with_file_name(""),
        })
    }

    /// Stops both whatever happens, since cgroups would outlive the namespaces.
    async fn compare(&self, pods: &Path, nomad: &Path, state: &Path) -> Result<Vec<Row>> {
        let pods = Pods::start(pods, &state.join("pods")).await?;
        let beside_nomad = async {
            let mut nomad = Nomad::spawn(nomad, &state.join("nomad"))?;
            let contest = Contest { pods: &pods, nomad: &mut nomad, rounds: self.rounds };
            let rows = isolation::unless_interrupted(contest.measure()).await;
            after_clean_up(rows, nomad.stop().await)
        };
        after_clean_up(beside_nomad.await, pods.stop().await)
    }
}

/// Fails if either did, and loses neither reason.
fn after_clean_up<T>(result: Result<T>, clean_up: Result<()>) -> Result<T> {
    match (result, clean_up) {
        (Err(first), Err(second)) => Err(second.context(format!("{first:#}; then"))),
        (result, clean_up) => clean_up.and(result),
    }
}
