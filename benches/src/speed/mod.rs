//! The comparisons of start-up, in one table and one chart.

mod chart;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use procfs::{CpuInfo, Current};
use tokio::process::Command;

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
        let pods = OsString::from(pods::build().await?);
        let flags = CpuInfo::current()?;
        let has_kvm =
            flags.flags(0).unwrap_or_default().iter().any(|it| ["vmx", "svm"].contains(it));
        let (rig, place): (&[_], _) =
            if has_kvm { (&["rig"], "") } else { (&["rig", "--icount"], ", in the rig") };

        let (mut lines, mut notes) = (Vec::new(), String::new());
        for (needs_kvm, arguments) in [
            (true, vec!["monitor".into(), "--firecracker".into(), firecracker.into()]),
            (true, vec!["warm".into(), "--rounds=7".into(), "--pods".into(), pods.clone()]),
            (false, vec!["nomad".into(), "--nomad".into(), nomad.into(), "--pods".into(), pods]),
        ] {
            let mut command = Command::new(std::env::current_exe()?);
            if needs_kvm {
                command = Command::new(pods::cargo());
                command.current_dir(env!("CARGO_MANIFEST_DIR")).arg("xtask").args(rig).arg("--");
                command.arg(std::env::current_exe()?);
            }
            let output =
                command.args(&arguments).stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
            ensure!(output.status.success(), "the comparison `{}` failed", arguments[0].display());
            let printed = String::from_utf8(output.stdout)?;
            let (table, note) = printed.split_once("\n\n").context("it printed no table")?;
            let own = read(table, if needs_kvm { place } else { "" })?;
            notes += &format!("- **{}.** {}\n", own[0].peer, note.trim().replace('\n', " "));
            lines.extend(own);
        }

        println!("| measure | beside | Pods | peer | ratio | target | result |");
        println!("{}|", "| --- ".repeat(7));
        for Line { peer, cells: [measure, rest @ ..] } in &lines {
            println!("| {measure} | {peer} | {} |", rest.join(" | "));
        }
        print!("\n{notes}");
        if !has_kvm {
            println!("\nFigures from the rig count instructions, and are not times on hardware.");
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
