//! The comparisons of start-up, in one table and one chart.

mod chart;
mod place;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use procfs::{CpuInfo, Current};

use self::place::Place;
use crate::pods;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The Firecracker program
    #[arg(long, value_name = "PATH", default_value = "firecracker")]
    firecracker: PathBuf,
    /// The Nomad program
    #[arg(long, value_name = "PATH", default_value = "nomad")]
    nomad: PathBuf,
    /// Draw the ratios into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

/// A row of one comparison's table.
struct Line {
    peer: String,
    /// The measure, both figures, the ratio, the target and the result.
    cells: [String; 6],
}

impl Options {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let find = |it: &PathBuf| {
            which::which(it).context(format!("there is no program `{}`", it.display()))
        };
        let (firecracker, nomad) = (find(&self.firecracker)?, find(&self.nomad)?);
        let pods = pods::build().await?;
        let flags = CpuInfo::current()?;
        let has_kvm =
            flags.flags(0).unwrap_or_default().iter().any(|it| ["vmx", "svm"].contains(it));
        let timed = if has_kvm { Place::Rig } else { Place::CountingRig };
        // The rig's first run builds kernels, in silence.
        ensure!(
            Place::Rig.command()?.arg("--help").output().await?.status.success(),
            "the rig does not start"
        );

        let (mut lines, mut notes) = (Vec::new(), String::new());
        for (place, words, programs) in [
            (timed, "monitor --mib=48", &[("--firecracker", &firecracker)][..]),
            (timed, "warm --rounds=7", &[("--pods", &pods)]),
            (Place::Rig, "clones --rounds=3", &[("--pods", &pods)]),
            (Place::Host, "nomad", &[("--nomad", &nomad), ("--pods", &pods)]),
        ] {
            let mut command = place.command()?;
            command.args(words.split(' '));
            programs.iter().for_each(|(option, path)| _ = command.arg(option).arg(path));
            let printed = place.output(command).await.context(format!("cannot run `{words}`"))?;
            let (table, note) = printed.split_once("\n\n").context("it printed no table")?;
            let own =
                read(table, if has_kvm || place == Place::Host { "" } else { ", in the rig" })?;
            notes += &format!("- `{words}`: {}\n", note.trim().replace('\n', " "));
            lines.extend(own);
        }

        println!("| measure | beside | Pods | peer | ratio | target | result |");
        println!("{}|", "| --- ".repeat(7));
        for Line { peer, cells: [measure, rest @ ..] } in &lines {
            println!("| {measure} | {peer} | {} |", rest.join(" | "));
        }
        print!("\n{notes}");
        if !has_kvm {
            println!("\nTimes from the rig count instructions, and are not times on hardware.");
        }
        self.chart.map(|path| std::fs::write(path, chart::draw(&lines))).transpose()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// At least one row.
fn read(table: &str, place: &str) -> Result<Vec<Line>> {
    let cells = |line: &str| {
        let cells: Vec<_> =
            line.trim_matches('|').split('|').map(|it| it.trim().to_owned()).collect();
        <[String; 6]>::try_from(cells).ok().with_context(|| format!("{line:?} is no row"))
    };
    let rows = table.lines().map(cells).collect::<Result<Vec<_>>>()?;
    ensure!(rows.len() > 2, "the table is empty");
    let line =
        |cells: &[String; 6]| Line { peer: format!("{}{place}", rows[0][2]), cells: cells.clone() };
    Ok(rows[2..].iter().map(line).collect())
}
