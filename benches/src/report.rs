//! The Markdown table of results.

use std::fmt::Write;

/// One measure, taken on both sides.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) measure: String,
    pub(crate) unit: &'static str,
    pub(crate) decimals: usize,
    pub(crate) samples: Pair<Vec<f64>>,
    pub(crate) target: Target,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pair<T> {
    pub(crate) pods: T,
    pub(crate) peer: T,
}

impl Pair<Vec<f64>> {
    pub(crate) fn push(&mut self, pods: f64, peer: f64) {
        self.pods.push(pods);
        self.peer.push(peer);
    }
}

/// What the median of Pods is held to.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    None,
    RatioAtMost(f64),
    RatioAtLeast(f64),
    AtMost(f64),
    Under(f64),
}

pub(crate) fn table([ours, peer]: [&str; 2], rows: &[Row]) -> String {
    let mut table = format!("| measure | {ours} | {peer} | ratio | target | result |\n");
    table.push_str("| --- | --- | --- | --- | --- | --- |\n");
    for row in rows {
        let _ = writeln!(table, "| {} |", row.cells().join(" | "));
    }
    table
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let Self { samples: Pair { pods, peer }, unit, .. } = self;
        let median = quantile(pods, 0.5);
        let ratio = median / quantile(peer, 0.5);
        let verdict = |met| if met { "met" } else { "**missed**" };
        let (target, result) = match self.target {
            Target::None => (String::new(), ""),
            Target::RatioAtMost(limit) => (format!("ratio ≤ {limit}"), verdict(ratio <= limit)),
            Target::RatioAtLeast(limit) => (format!("ratio ≥ {limit}"), verdict(ratio >= limit)),
            Target::AtMost(limit) => (format!("≤ {limit}{unit}"), verdict(median <= limit)),
            Target::Under(limit) => (format!("< {limit}{unit}"), verdict(median < limit)),
        };
        let (pods, peer) = (self.summary(pods), self.summary(peer));
        [self.measure.clone(), pods, peer, format!("{ratio:.3}"), target, result.to_owned()]
    }

    /// The median, and then the 10th and 90th percentiles.
    fn summary(&self, samples: &[f64]) -> String {
        let [low, median, high] =
            [0.1, 0.5, 0.9].map(|at| format!("{:.*}", self.decimals, quantile(samples, at)));
        format!("{median}{} ({low} to {high})", self.unit)
    }
}

/// Interpolates between the two nearest samples, of which there must be at least one.
#[allow(clippy::cast_possible_truncation)]
fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_are_held_to_their_targets() {
        let row = |target| Row {
            measure: "start".to_owned(),
            unit: " ms",
            decimals: 1,
            samples: Pair { pods: vec![30.0, 10.0, 20.0], peer: vec![50.0, 30.0] },
            target,
        };
        let targets = [
            (Target::RatioAtMost(0.5), "ratio ≤ 0.5 | met"),
            (Target::RatioAtMost(0.4), "ratio ≤ 0.4 | **missed**"),
            (Target::RatioAtLeast(0.5), "ratio ≥ 0.5 | met"),
            (Target::RatioAtLeast(0.6), "ratio ≥ 0.6 | **missed**"),
            (Target::AtMost(20.0), "≤ 20 ms | met"),
            (Target::Under(20.0), "< 20 ms | **missed**"),
        ];
        for (target, ending) in targets {
            let figures = "start | 20.0 ms (12.0 to 28.0) | 40.0 ms (32.0 to 48.0) | 0.500";
            assert_eq!(row(target).cells().join(" | "), format!("{figures} | {ending}"));
        }
    }
}
