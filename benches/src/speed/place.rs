//! Where a comparison runs.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::process::Command;
use tokio::time::timeout;

use crate::pods;

/// While it counts instructions, QEMU now and then delivers an interrupt to a guest twice, the second
/// time with interrupts off. That guest may spin for ever.
const COUNTING_LIMIT: Duration = Duration::from_mins(5);
const ATTEMPTS: u32 = 6;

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
        let limit = if self == Self::CountingRig { COUNTING_LIMIT } else { Duration::MAX };
        // On the host, a comparison needs the chance to clean up.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(self == Self::CountingRig);
        for _ in 0..ATTEMPTS {
            if let Ok(output) = timeout(limit, command.spawn()?.wait_with_output()).await {
                let output = output?;
                ensure!(output.status.success(), "it failed");
                return Ok(String::from_utf8(output.stdout)?);
            }
            eprintln!("the emulator has hung a guest; starting that comparison again");
        }
        bail!("it did not end in {ATTEMPTS} attempts")
    }
}
