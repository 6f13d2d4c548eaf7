//! Sorts a file's fences into the unit block, code and prose.

use std::collections::HashMap;
use std::ops::Range;

use super::code::Code;
use super::fence::Fence;
use super::outline::Region;
use super::report::Report;
use super::unit_signs::Signs;
use super::{At, attributes};
use crate::suggest::quote;
use crate::{Block, Language, Phase};

const MAX_BLOCKS: usize = 1000;

/// What a file's fences hold.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) unit_block: Option<UnitBlock>,
    /// The first fence that holds a unit's YAML without being the unit block, and the remedy.
    pub(super) near_miss: Option<(At, &'static str)>,
    pub(super) blocks: Vec<Block>,
    /// Whether an unclosed fence or comment has swallowed part of the file.
    pub(super) is_cut_short: bool,
}

pub(super) struct UnitBlock {
    pub(super) fence: At,
    pub(super) yaml: At,
}

pub(super) fn read(regions: &[Region], report: &Report) -> Contents {
    let mut sorter = Sorter { report, contents: Contents::default(), services: HashMap::new() };
    let mut next = 0;
    for region in regions {
        sorter.prose(next..region.first);
        match region.fence {
            Some(fence) => sorter.fence(fence, region.first + 1..region.last),
            None => sorter.comment(region),
        }
        next = region.last + 1;
    }
    sorter.prose(next..report.text.line_count());
    sorter.contents.blocks.truncate(MAX_BLOCKS);
    sorter.contents
}

struct Sorter<'a> {
    report: &'a Report<'a>,
    contents: Contents,
    /// The line of each service so far.
    services: HashMap<String, u32>,
}

impl<'a> Sorter<'a> {
    fn fences_in(&self, lines: Range<usize>) -> impl Iterator<Item = (usize, Fence<'a>)> + use<'a> {
        let text = self.report.text;
        lines.filter_map(|line| Some((line, Fence::parse(text.line(line))?)))
    }

    fn bytes(&self, lines: &Range<usize>) -> At {
        self.report.text.line_start(lines.start)..self.report.text.line_start(lines.end)
    }

    /// Looks for fences that are inside a list or quote, or indented as code.
    fn prose(&mut self, lines: Range<usize>) {
        let mut fences = self.fences_in(lines.clone()).peekable();
        while let Some((line, fence)) = fences.next() {
            let end = fences.peek().map_or(lines.end, |(next, _)| *next);
            self.warn_if_meant(fence, line + 1..end);
        }
    }

    fn comment(&mut self, comment: &Region) {
        let text = self.report.text;
        if comment.last == text.line_count()
            && self.fences_in(comment.first..comment.last).next().is_some()
        {
            self.contents.is_cut_short = true;
            let message = "this comment is never closed, so it hides the blocks after it";
            self.report.add(
                Code::CommentUnclosed,
                &text.line_at(comment.first),
                message,
                "end it with `-->`",
            );
        }
    }

    fn fence(&mut self, fence: Fence, lines: Range<usize>) {
        let is_unit_block = fence.is_yaml() && self.contents.unit_block.is_none();
        if !self.is_closed(fence, &lines, is_unit_block || fence.runs().is_some()) {
            self.contents.is_cut_short = true;
        } else if is_unit_block {
            self.unit_block(fence, &lines);
        } else if let Some(language) = fence.runs() {
            self.block(fence, language, &lines);
        } else {
            self.warn_if_meant(fence, lines);
        }
    }

    /// A fence that lacks its closing line ends at the next block's, if there is one.
    fn is_closed(&self, fence: Fence, lines: &Range<usize>, counts: bool) -> bool {
        let (report, marker) = (self.report, describe_marker(fence));
        let swallowed = self.fences_in(lines.clone()).find(|(_, inner)| {
            inner.lead.is_empty()
                && inner.marker.starts_with(fence.marker)
                && (inner.runs().is_some() || inner.is_yaml())
        });
        let at = report.locate(fence.text);
        match swallowed {
            _ if lines.end == report.text.line_count() => {
                let help = format!("end it with a line of {marker} and nothing else");
                report.add(Code::FenceUnclosed, &at, "this fence is never closed", help);
                false
            }
            Some((line, _)) if counts => {
                let message =
                    format!("this fence is still open where the block on line {} starts", line + 1);
                let help = format!(
                    "end it with a line of {marker}; to hold a fence as text, it needs more of them"
                );
                report.add(Code::FenceUnclosed, &at, message, help);
                false
            }
            Some((_, inner)) => {
                let message = format!(
                    "this block is ignored: it is inside the fence on line {}",
                    lines.start
                );
                let help = format!("end that fence with a line of {marker} before this one");
                report.add(Code::FenceIgnored, &report.locate(inner.text), message, help);
                true
            }
            None => true,
        }
    }

    fn unit_block(&mut self, fence: Fence, lines: &Range<usize>) {
        if !fence.attributes.is_empty() {
            let at = self.report.locate(fence.attributes);
            self.report.add(
                Code::BlockAttributeUnknown,
                &at,
                "the unit block takes no attributes",
                "remove them",
            );
        }
        self.contents.unit_block =
            Some(UnitBlock { fence: self.report.locate(fence.text), yaml: self.bytes(lines) });
    }

    fn block(&mut self, fence: Fence, language: Language, lines: &Range<usize>) {
        let report = self.report;
        let (at, bytes) = (report.locate(fence.text), self.bytes(lines));
        if self.contents.blocks.len() == MAX_BLOCKS {
            let message = "a unit may have at most 1,000 blocks";
            report.add(
                Code::TooManyBlocks,
                &at,
                message,
                "join blocks that have the same language and phase",
            );
        }
        let code = &report.text.as_str()[bytes];
        if let Some((_, nul)) = code.match_indices('\0').next() {
            report.add(
                Code::BlockCodeInvalid,
                &report.locate(nul),
                "code cannot hold a NUL character",
                "remove it",
            );
        }
        let mut block = Block::new(language, Phase::Initial, code).with_line(report.line_of(&at));
        attributes::apply(fence.attributes, &mut block, report);
        if let Some(name) = &block.service
            && let Some(line) = self.services.insert(name.clone(), block.line)
        {
            let message = format!("the service {} is already defined on line {line}", quote(name));
            report.add(Code::BlockServiceDuplicate, &at, message, "give each service its own name");
        }
        self.contents.blocks.push(block);
    }

    /// Warns about a fence that is prose but does not look it.
    fn warn_if_meant(&mut self, fence: Fence, lines: Range<usize>) {
        const UNINDENT: &str = "start the fence in column 1, outside any list or quote";
        const BACKTICKS: &str = "write the fence with backticks, not tildes";
        let report = self.report;
        let at = report.locate(fence.text);
        let misplaced = (!fence.lead.is_empty()).then_some(UNINDENT);
        let misplaced = misplaced.or((!fence.has_backticks()).then_some(BACKTICKS));

        if fence.resembles().is_some() || fence.is_scheduled() {
            let (reason, remedy) = match (misplaced, fence.resembles()) {
                (Some(UNINDENT), _) => ("it is indented, or in a list or quote", UNINDENT.into()),
                (Some(remedy), _) => ("it is fenced with tildes", remedy.into()),
                (None, Some(language)) => {
                    ("only `shell` and `python` do", format!("write `{language}` as its language"))
                }
                (None, None) => {
                    ("only `shell` and `python` do", "write one of those as its language".into())
                }
            };
            let help = format!("to run it, {remedy}; to show it, use `text` or `console`");
            report.add(Code::FenceIgnored, &at, format!("this block does not run: {reason}"), help);
        } else if (fence.resembles_yaml() || fence.language.is_empty())
            && Signs::of(&report.text.as_str()[self.bytes(&lines)]).has_unit_document()
        {
            if self.contents.unit_block.is_some() {
                let message = "this YAML is prose: only the first `yaml` block describes the unit";
                report.add(
                    Code::YamlFenceIgnored,
                    &at,
                    message,
                    "move it into that block, after a line of `---`",
                );
            } else {
                let remedy = misplaced.unwrap_or("write `yaml` as the fence's language");
                report.add(
                    Code::YamlFenceIgnored,
                    &at,
                    "this YAML is prose, not the unit block",
                    remedy,
                );
                self.contents.near_miss.get_or_insert((at, remedy));
            }
        }
    }
}

fn describe_marker(fence: Fence) -> String {
    format!("{} {}", fence.marker.len(), if fence.has_backticks() { "backticks" } else { "tildes" })
}
