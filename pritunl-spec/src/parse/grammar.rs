//! The small grammars of values: durations, ports, numbers, paths.

use std::time::Duration;

use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::{char, space0, u16 as port, u32 as amount};
use nom::combinator::{all_consuming, eof, opt, value};
use nom::multi::fold_many1;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use crate::PortRange;

pub(super) const DURATION_HELP: &str =
    "write a whole number with `ms`, `s`, `m`, `h` or `d`, such as `30s` or `1m30s`, up to `365d`";
pub(super) const NAME_HELP: &str =
    "use 1 to 128 letters, digits, `-`, `_` and `.`; `self`, `.` and `..` are reserved";

/// Reads a duration as unit files write it: `1h30m`, `500ms`, or a number of seconds.
pub fn duration(text: &str) -> Option<Duration> {
    const DAY: Duration = Duration::from_hours(24);
    let unit = alt((
        value(Duration::from_millis(1), tag("ms")),
        value(Duration::from_secs(1), tag("s")),
        value(Duration::from_mins(1), tag("m")),
        value(Duration::from_hours(1), tag("h")),
        value(DAY, tag("d")),
    ));
    let term = (amount, delimited(space0, unit, space0)).map(|(amount, unit)| unit * amount);
    let terms = fold_many1(term, Duration::default, Duration::saturating_add);
    let seconds = terminated(amount, eof).map(|seconds| Duration::from_secs(seconds.into()));
    whole(alt((seconds, terms)), text).filter(|duration| *duration <= DAY * 365)
}

/// `80`, or `8000-8080` with the second port above the first.
pub(super) fn port_range(text: &str) -> Option<PortRange> {
    match whole((port, opt(preceded((space0, char('-'), space0), port))), text)? {
        (0, _) => None,
        (start, None) => Some(PortRange::new(start, start)),
        (start, Some(end)) => (start < end).then_some(PortRange::new(start, end)),
    }
}

/// A whole number in any of YAML 1.1's spellings, except `010`, which parsers disagree on.
pub(super) fn whole_number(text: &str) -> Option<u32> {
    let digits = text.replace('_', "");
    let digits = match digits.split_once('.') {
        Some((whole, "0")) => whole,
        _ => &digits,
    };
    match digits.split_at_checked(2) {
        Some(("0x", rest)) => u32::from_str_radix(rest, 16).ok(),
        Some(("0o", rest)) => u32::from_str_radix(rest, 8).ok(),
        Some(("0b", rest)) => u32::from_str_radix(rest, 2).ok(),
        Some((start, _)) if start.starts_with('0') => {
            digits.parse().ok().filter(|&number| number < 8)
        }
        _ => digits.parse().ok(),
    }
}

/// A boolean in any of YAML 1.1's spellings.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" => Some(true),
        "false" | "no" | "off" | "n" => Some(false),
        _ => None,
    }
}

pub(super) const PATH_HELP: &str = "write an absolute path of at most 256 bytes, without `..`";

/// An absolute path, tidied of `.` and spare slashes.
pub(super) fn absolute_path(text: &str) -> Option<String> {
    const MAX_PATH_BYTES: usize = 256;
    let parts: Vec<_> =
        text.strip_prefix('/')?.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_valid =
        text.len() <= MAX_PATH_BYTES && !text.contains(char::is_control) && !parts.contains(&"..");
    is_valid.then(|| format!("/{}", parts.join("/")))
}

/// Runs `parser` over all of `text`.
pub(super) fn whole<'a, T>(
    parser: impl Parser<&'a str, Output = T, Error = ()>,
    text: &'a str,
) -> Option<T> {
    let result: IResult<_, _, ()> = all_consuming(parser).parse(text);
    result.ok().map(|(_, output)| output)
}
