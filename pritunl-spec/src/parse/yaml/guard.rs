//! Refuses YAML that the parser would be slow on, or would not say where it fails.

use crate::parse::code::Code;
use crate::parse::report::Report;
use crate::parse::{At, MAX_DEPTH};

/// The scanner's time for each token grows with the depth of `[` and `{`. This estimate of that
/// depth can run high, so it has a loose bound; the true limit is applied to the parsed tree.
const MAX_ESTIMATED_DEPTH: usize = 8 * MAX_DEPTH;

/// Whether `yaml`, a slice of the file, may go to the parser.
pub(super) fn admits(yaml: &str, report: &Report) -> bool {
    if let Some((_, character)) = yaml.match_indices(is_forbidden).next() {
        let message = "YAML cannot hold this control character or line separator";
        let help = "remove it, or write it as `\\uXXXX` in double quotes";
        report.add(Code::YamlInvalid, &report.locate(character), message, help);
    } else if let Some(line) = yaml.lines().find(|line| line.starts_with("%TAG")) {
        report.add(
            Code::YamlInvalid,
            &report.locate(line),
            "YAML tags are not supported",
            "remove this line",
        );
    } else if let Some(offset) = too_deep_at(yaml) {
        too_deep(&report.locate(&yaml[offset..=offset]), report);
    } else {
        return true;
    }
    false
}

pub(super) fn too_deep(at: &At, report: &Report) {
    let message = format!("YAML nests deeper than the limit of {MAX_DEPTH}");
    report.add(
        Code::NestingTooDeep,
        at,
        message,
        "check for an unclosed bracket, or an alias inside its own anchor",
    );
}

fn is_forbidden(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c)
}

/// Where a scanner can be inside brackets.
#[derive(Clone, Copy)]
enum State {
    Between,
    Plain,
    Single,
    Double,
    Escape,
    Comment,
    Anchor,
    Tag,
}
use State::{Anchor, Between, Comment, Double, Escape, Plain, Single, Tag};

const STATES: [State; 8] = [Between, Plain, Single, Double, Escape, Comment, Anchor, Tag];

/// The offset of the bracket at which nesting may pass the bound.
///
/// Whether a bracket opens a collection depends on indentation, but what follows one does not. So
/// this follows every bracket that could open one, keeping the greatest depth for each state.
fn too_deep_at(yaml: &str) -> Option<usize> {
    let bytes = yaml.as_bytes();
    let is_blank = |at: usize| bytes.get(at).is_none_or(u8::is_ascii_whitespace);
    let mut depths = [0; STATES.len()];
    for (at, &byte) in bytes.iter().enumerate().skip(yaml.find(['[', '{'])?) {
        let follows_blank = is_blank(at.wrapping_sub(1));
        let mut next = [0; STATES.len()];
        let mut reach =
            |state: State, depth: usize| next[state as usize] = depth.max(next[state as usize]);
        if follows_blank && matches!(byte, b'[' | b'{') {
            reach(Between, 1);
        }
        for (state, depth) in STATES.into_iter().zip(depths).filter(|(_, depth)| *depth > 0) {
            match (state, byte) {
                (Single, b'\'') | (Double, b'"') | (Comment, b'\n') => reach(Between, depth),
                (Double, b'\\') => reach(Escape, depth),
                (Escape, _) => reach(Double, depth),
                (Tag, b',') => [Tag, Between].into_iter().for_each(|state| reach(state, depth)),
                (Tag, _) if is_blank(at) => reach(Between, depth),
                (Single | Double | Comment | Tag, _) => reach(state, depth),
                (_, b'[' | b'{') if depth == MAX_ESTIMATED_DEPTH => return Some(at),
                (_, b'[' | b'{') => reach(Between, depth + 1),
                (_, b']' | b'}') => reach(Between, depth - 1),
                (_, b',') => reach(Between, depth),
                (Plain, b':') if is_blank(at + 1) => reach(Between, depth),
                (Plain, b'#') if follows_blank => reach(Comment, depth),
                (Plain, _) => reach(Plain, depth),
                (_, b' ' | b'\t' | b'\n' | b':' | b'?') => reach(Between, depth),
                (Anchor, _) | (_, b'&' | b'*') => reach(Anchor, depth),
                (_, b'\'') => reach(Single, depth),
                (_, b'"') => reach(Double, depth),
                (_, b'#') => reach(Comment, depth),
                (_, b'!') => reach(Tag, depth),
                _ => reach(Plain, depth),
            }
        }
        depths = next;
    }
    None
}
