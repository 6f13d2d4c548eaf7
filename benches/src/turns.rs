//! Latencies of two sides, taken in turn.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::report::{Pair, Row, Target};

/// Lets the last sample's work end. Nomad also delays a change within 120 ms of the one before.
const PAUSE: Duration = Duration::from_millis(300);

/// Times the two in turn, so that a change in the machine's load falls on both.
pub(crate) async fn take_turns(
    measure: &str,
    target: Target,
    rounds: u32,
    mut pods: impl AsyncFnMut(&str) -> Result<Duration>,
    mut peer: impl AsyncFnMut(&str) -> Result<Duration>,
) -> Result<Row> {
    eprintln!("measuring {measure}");
    let mut samples = Pair::<Vec<f64>>::default();
    let warm_up = (rounds / 3).clamp(1, 3);
    for round in 0..warm_up + rounds {
        let label = format!("round-{round}");
        sleep(PAUSE).await;
        let ours = pods(&label).await?;
        sleep(PAUSE).await;
        let theirs = peer(&label).await?;
        if round >= warm_up {
            samples.push(ours.as_secs_f64() * 1e3, theirs.as_secs_f64() * 1e3);
        }
    }
    Ok(Row { measure: measure.to_owned(), unit: " ms", decimals: 1, samples, target })
}
