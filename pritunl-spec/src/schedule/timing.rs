//! The times of jobs and the windows of inhibitors, from what their files say.

use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::{Result, Schedule, ScheduleError, Series, error, time_zone};
use crate::suggest::quote;
use crate::{Duty, Inhibitor, Timing};

/// A problem, and the key that it is about.
type Fault = (&'static str, ScheduleError);

impl Duty {
    /// Its times, if it has a schedule. One that names no start takes `applied`.
    pub fn series(&self, applied: Timestamp) -> Result<Option<Series>> {
        self.read(Some(applied)).map_err(|(_, error)| error)
    }

    /// With no time to start from, it finds the faults that any start would have.
    pub(crate) fn read(&self, applied: Option<Timestamp>) -> Result<Option<Series>, Fault> {
        let series = self.timing().map(|it| it.series(applied)).transpose()?;
        if let Self::Inhibitor(inhibitor) = self {
            inhibitor.length().map_err(|it| ("duration", it))?;
        }
        Ok(series)
    }
}

impl Timing {
    fn series(&self, applied: Option<Timestamp>) -> Result<Series, Fault> {
        let mut schedule: Schedule = self.schedule.parse().map_err(|it| ("schedule", it))?;
        let zone = self.time_zone.as_deref().map(time_zone).transpose();
        let zone = zone.map_err(|it| ("timeZone", it))?;
        let (start, zone) = match (&self.start, applied) {
            (Some(text), _) => written_start(text, zone).map_err(|it| ("startDate", it))?,
            (None, Some(applied)) => {
                let zone = zone.unwrap_or(TimeZone::UTC);
                (zone.to_datetime(applied), zone)
            }
            (None, None) => {
                // Another start would step through other days, so every one is tried.
                let event = &mut schedule.event;
                for rule in event.rule.iter_mut().filter(|_| event.start.is_none()) {
                    (rule.interval, rule.count) = (None, None);
                }
                (date(2000, 1, 1).into(), zone.unwrap_or(TimeZone::UTC))
            }
        };
        schedule.series(start, zone).map_err(|it| ("schedule", it))
    }
}

/// Without a zone, the start's own offset sets the clocks.
fn written_start(text: &str, zone: Option<TimeZone>) -> Result<(DateTime, TimeZone)> {
    let read = || {
        let pieces = Pieces::parse(text).ok().filter(|it| it.time_zone_annotation().is_none())?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        Some(match (pieces.to_numeric_offset(), zone) {
            (Some(offset), Some(zone)) => {
                (zone.to_datetime(offset.to_timestamp(local).ok()?), zone)
            }
            (offset, zone) => {
                (local, zone.or(offset.map(TimeZone::fixed)).unwrap_or(TimeZone::UTC))
            }
        })
    };
    let help = "write one such as `2030-01-31T09:00:00Z`, or `2030-01-31T09:00` with a `timeZone`";
    read().ok_or_else(|| error(format!("{} is not a date and time", quote(text)), help))
}

impl Inhibitor {
    /// Whether a window is open at an instant. `series` is its [own](Duty::series).
    pub fn is_open(&self, series: &Series, instant: Timestamp) -> bool {
        let now = instant.to_zoned_datetime(series.zone().clone());
        let earliest = self.length().ok().and_then(|it| now.checked_sub(it).ok());
        earliest.and_then(|it| series.after(it.timestamp())).is_some_and(|it| it <= instant)
    }

    fn length(&self) -> Result<Span> {
        let text = self.duration.to_ascii_lowercase().replace(" and ", " ");
        let is_sane = |it: &Span| it.is_positive() && date(2000, 1, 1).checked_sub(*it).is_ok();
        text.parse().ok().filter(is_sane).ok_or_else(|| {
            let help = "write one such as `90 minutes`, `2 days` or `1h30m`";
            error(format!("{} is not a duration", quote(&self.duration)), help)
        })
    }
}
