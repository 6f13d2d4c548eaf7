//! The shell code that both sides run, and the timestamps that it prints.

use std::pin::pin;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use futures_util::{Stream, TryStreamExt};

/// The program that stands for a user's service. Its memory and CPU count for neither side.
pub(crate) const SERVICE_PROGRAM: &str = "sleep";
pub(crate) const SERVICE: &str = "exec sleep infinity";

/// How long anything may take before the run is given up.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Bash that reads the clock before all else, and then prints the time and `label`, expanded.
pub(crate) fn stamp(label: &str) -> String {
    format!(r#"now=$EPOCHREALTIME; echo "$now {label}""#)
}

/// The time in the next of `lines` that has this label.
pub(crate) async fn stamped(
    lines: impl Stream<Item = Result<String>>,
    label: &str,
) -> Result<SystemTime> {
    let search = async {
        let mut lines = pin!(lines);
        while let Some(line) = lines.try_next().await? {
            if let Some((seconds, _)) = line.split_once(' ').filter(|(_, rest)| *rest == label) {
                return Ok(UNIX_EPOCH + Duration::try_from_secs_f64(seconds.parse()?)?);
            }
        }
        bail!("the output ended")
    };
    patiently(&format!("the timestamp of {label}"), search).await
}

pub(crate) async fn patiently<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(PATIENCE, work).await;
    result.map_err(Into::into).flatten().with_context(|| format!("cannot wait for {what}"))
}

/// Polls, so it is for set-up only and never for anything that is timed.
pub(crate) async fn until(what: &str, mut is_so: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let polling = async {
        while !is_so().await? {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    };
    patiently(what, polling).await
}
