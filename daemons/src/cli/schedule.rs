//! `pods schedule`: when a schedule would fire.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use jiff::civil::DateTime;
use pritunl_spec::{Schedule, ScheduleError, Series, time_zone};

use super::{Format, output};

#[derive(Debug, clap::Args)]
pub(super) struct Preview {
    /// A phrase such as "every weekday at 9:30", an RRULE, or the text of an iCalendar event
    rule: String,
    /// When it starts on the zone's clocks, such as 2030-01-31T09:00 [default: now]
    #[arg(long, value_name = "LOCAL_TIME", value_parser = local_time)]
    start: Option<DateTime>,
    /// The time zone, such as Europe/Paris
    #[arg(long, default_value = "UTC", value_name = "ZONE")]
    tz: String,
    /// The most times to print
    #[arg(long, default_value_t = 10, value_name = "N")]
    count: u32,
    #[command(flatten)]
    format: Format,
}

impl Preview {
    pub(super) fn run(self) -> Result<ExitCode> {
        let series = self.series().map_err(|it| anyhow!("{}; {}", it.problem, it.help))?;
        let mut times = (0..self.count)
            .zip(series.iter())
            .map(|(_, it)| it.display_with_offset(series.zone().to_offset(it)).to_string());
        if self.format.json {
            output::print_json(&serde_json::json!({"occurrences": Vec::from_iter(times)}))?;
        } else {
            times.try_for_each(output::print)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn series(&self) -> Result<Series, ScheduleError> {
        let zone = time_zone(&self.tz)?;
        let start = self.start.unwrap_or_else(|| zone.to_datetime(Timestamp::now()));
        self.rule.parse::<Schedule>()?.series(start, zone)
    }
}

/// An offset is refused, as it would otherwise be dropped unseen.
pub(crate) fn local_time(text: &str) -> Result<DateTime, &'static str> {
    if text.parse::<Timestamp>().is_ok() || text.contains('[') {
        return Err("leave out the offset, and name the zone with --tz");
    }
    text.parse().map_err(|_| "write a date and a time that exist, like 2030-01-31T09:00")
}
