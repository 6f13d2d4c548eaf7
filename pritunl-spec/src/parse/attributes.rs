//! The `{phase=reload, timeout=30s}` after a block's language.

use nom::branch::alt;
use nom::bytes::complete::{take_till, take_till1, take_while};
use nom::character::complete::{char, space0};
use nom::multi::many0;
use nom::sequence::{delimited, separated_pair, terminated};

use super::code::Code;
use super::grammar::{DURATION_HELP, NAME_HELP, duration, whole};
use super::report::Report;
use crate::keyword::Keyword;
use crate::suggest::{advice, nearest, quote};
use crate::{Block, Phase, is_valid_name};

const KEYS: [&str; 3] = ["phase", "service", "timeout"];

/// Sets on `block` what `text`, a slice of the file, says.
pub(super) fn apply(text: &str, block: &mut Block, report: &Report) {
    let [phase, service, timeout] = known_values(text, report);
    let refuse = |code, value: &str, message: String, help: &str| {
        report.add(code, &report.locate(value), message, help);
    };

    if let Some(word) = phase {
        match Phase::from_word(word) {
            Some(phase) if service.is_some() && phase != Phase::Reboot => {
                let message = format!("a service cannot have the phase `{phase}`");
                refuse(
                    Code::BlockServiceInvalid,
                    word,
                    message,
                    "remove `phase`: a service starts at every boot",
                );
            }
            Some(phase) => block.phase = phase,
            None => {
                let message = format!("{} is not a phase", quote(word));
                refuse(Code::BlockPhaseInvalid, word, message, &advice(word, Phase::words()));
            }
        }
    }

    if let Some(name) = service {
        if !is_valid_name(name) {
            let message = format!("{} is not a valid name for a service", quote(name));
            refuse(Code::BlockServiceInvalid, name, message, NAME_HELP);
        }
        block.service = Some(name.into());
        block.phase = Phase::Reboot;
    }

    match (timeout, timeout.and_then(duration)) {
        (None, _) => {}
        (Some(text), _) if service.is_some() => {
            let message = "a service cannot have a timeout".into();
            refuse(
                Code::BlockServiceInvalid,
                text,
                message,
                "remove `timeout`: a service runs until it is stopped",
            );
        }
        (_, Some(timeout)) if !timeout.is_zero() => block.timeout = Some(timeout),
        (Some(text), _) => {
            let message = format!("{} is not a duration above zero", quote(text));
            refuse(Code::BlockTimeoutInvalid, text, message, DURATION_HELP);
        }
    }
}

/// The value of each of [`KEYS`].
fn known_values<'a>(text: &'a str, report: &Report) -> [Option<&'a str>; 3] {
    let mut values = [None; 3];
    if text.is_empty() {
        return values;
    }
    let Some(pairs) = pairs(text) else {
        let message = format!("cannot read {} as the attributes of a block", quote(text));
        let help = "write them in braces, such as `{phase=reload, timeout=30s}`";
        report.add(Code::BlockAttributesInvalid, &report.locate(text), message, help);
        return values;
    };
    for (key, value) in pairs {
        let at = report.locate(key);
        if let Some(index) = KEYS.iter().position(|known| *known == key) {
            if values[index].replace(value).is_some() {
                report.add(
                    Code::BlockAttributesInvalid,
                    &at,
                    format!("`{key}` is set twice"),
                    "remove one",
                );
            }
            continue;
        }
        // With a misspelt `phase` the block would run at the wrong time, so that is no mere warning.
        let code = match nearest(key, KEYS) {
            Some(_) => Code::BlockAttributesInvalid,
            None => Code::BlockAttributeUnknown,
        };
        report.add(
            code,
            &at,
            format!("unknown attribute {}", quote(key)),
            advice(key, KEYS.into_iter()),
        );
    }
    values
}

fn pairs(text: &str) -> Option<Vec<(&str, &str)>> {
    let is_gap = |c: char| c == ',' || c.is_whitespace();
    let quoted = |mark| delimited(char(mark), take_till(move |c| c == mark), char(mark));
    let key = take_till1(|c| is_gap(c) || c == '=' || c == '}');
    let value = alt((quoted('"'), quoted('\''), take_till(|c| is_gap(c) || c == '}')));
    let pair = separated_pair(key, (space0, char('='), space0), value);
    whole(
        delimited(
            (char('{'), take_while(is_gap)),
            many0(terminated(pair, take_while(is_gap))),
            char('}'),
        ),
        text,
    )
}
