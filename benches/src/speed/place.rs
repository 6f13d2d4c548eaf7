//! Where a comparison runs.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use crate::pods;

/// While it counts instructions, QEMU now and then delivers an interrupt to a guest twice, the second
/// time with interrupts off. That guest may spin for ever.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
const ATTEMPTS: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Host,
    /// Which is the host too, if that has KVM.
    Rig,
    CountingRig,
}

impl Place {
    /// This program, there.
    pub(super) fn command(self) -> Result<Command> {
        let this = std::env::current_exe()?;
        if self == Self::Host {
            return Ok(Command::new(this));
        }
        let mut command = Command::new(pods::cargo());
        command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["xtask", "rig"]);
        command.args((self == Self::CountingRig).then_some("--icount")).arg("--").arg(this);
        Ok(command)
    }

    pub(super) async fn output(self, mut command: Command) -> Result<String> {
        let is_counting = self == Self::CountingRig;
        let limit = if is_counting { SILENCE_LIMIT } else { Duration::MAX };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // On the host, a comparison needs the chance to clean up.
        command.kill_on_drop(is_counting);
        for _ in 0..ATTEMPTS {
            let mut child = command.spawn()?;
            let mut progress = BufReader::new(child.stderr.take().context("no pipe")?).lines();
            while let Ok(line) = timeout(limit, progress.next_line()).await {
                let Some(line) = line? else {
                    let output = child.wait_with_output().await?;
                    ensure!(output.status.success(), "it failed");
                    return Ok(String::from_utf8(output.stdout)?);
                };
                eprintln!("{line}");
            }
            eprintln!("the emulator has hung a guest; starting that comparison again");
        }
        bail!("it did not end in {ATTEMPTS} attempts")
    }
}
