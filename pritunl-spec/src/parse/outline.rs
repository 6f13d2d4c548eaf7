//! Finds the fences and HTML comments of a Markdown text. The only user of `markdown`.
//!
//! That parser takes time quadratic in the lines it is given, and more for deep nesting. So it
//! sees a sketch of each line, which keeps only what decides block structure, and a few dozen
//! lines at a time.

use std::collections::BTreeMap;

use markdown::mdast::Node;
use markdown::{Constructs, ParseOptions};

use super::MAX_DEPTH;
use super::fence::Fence;
use super::text::Text;

const WINDOW_LINES: usize = 64;
/// Room for the markers and indentation of more containers than may nest.
const MAX_LEAD_BYTES: usize = 256;

/// Lines whose content is not Markdown.
pub(super) struct Region<'a> {
    /// The opening fence; `None` for a comment.
    pub(super) fence: Option<Fence<'a>>,
    pub(super) first: usize,
    /// The closing line, or the line count when there is none.
    pub(super) last: usize,
}

/// The line on which containers nest too deep.
pub(super) struct TooDeep(pub(super) usize);

/// The fences outside lists and quotes, and all comments, in order.
pub(super) fn outline(text: &Text) -> Result<Vec<Region<'_>>, TooDeep> {
    let sketches = sketch_lines(text);
    let options = ParseOptions { constructs: block_constructs(), ..ParseOptions::default() };
    let mut found = BTreeMap::new();
    // A window is the first line of a node and then the lines from `next`. For a node too long
    // for one window, that leaves out its middle, which has no say in where it ends.
    let (mut first, mut next) = (0, 1);
    loop {
        let end = sketches.len().min(next + WINDOW_LINES);
        let window: Vec<_> = [first].into_iter().chain(next..end).collect();
        let source: String = window.iter().map(|&index| sketches[index].1.as_str()).collect();
        // Only MDX, which is off, has syntax errors.
        let root = markdown::to_mdast(&source, &options).unwrap_or_else(|_| empty_root());
        let line_of = |row: usize| sketches[window[row]].0;
        collect(&root, 0, &line_of, &mut found)?;
        if end == sketches.len() {
            return Ok(found
                .into_iter()
                .filter_map(|(first, it)| it.into_region(text, first))
                .collect());
        }
        (first, next) = match last_node(&root).map(|node| rows(node).0) {
            Some(0) => (first, end - 1),
            Some(row) => (window[row], window[row] + 1),
            None => (end, end + 1),
        };
    }
}

fn empty_root() -> Node {
    Node::Root(markdown::mdast::Root { children: Vec::new(), position: None })
}

/// The last node from whose first line parsing can start afresh.
fn last_node(parent: &Node) -> Option<&Node> {
    match parent.children()?.last()? {
        // After an item with an open fence, the parser puts the other items in an inner list.
        list @ Node::List(_) => last_node(list),
        node => Some(node),
    }
}

/// The first and last row of a node in its window, from 0.
fn rows(node: &Node) -> (usize, usize) {
    node.position().map_or((0, 0), |at| {
        // A node that takes in its last line feed ends at the start of the next row.
        let last = at.end.line - usize::from(at.end.column == 1);
        (at.start.line - 1, last.max(at.start.line) - 1)
    })
}

/// Adds comments, and code outside containers. A later window may correct where one ends.
fn collect(
    node: &Node,
    depth: usize,
    line_of: &impl Fn(usize) -> usize,
    found: &mut BTreeMap<usize, Found>,
) -> Result<(), TooDeep> {
    let (first, last) = rows(node);
    let depth = depth + usize::from(matches!(node, Node::Blockquote(_) | Node::ListItem(_)));
    if depth > MAX_DEPTH {
        return Err(TooDeep(line_of(first)));
    }
    let is_comment = matches!(node, Node::Html(_));
    if is_comment || (depth == 0 && matches!(node, Node::Code(_))) {
        found.insert(line_of(first), Found { is_comment, last: line_of(last) });
    }
    node.children()
        .into_iter()
        .flatten()
        .try_for_each(|child| collect(child, depth, line_of, found))
}

struct Found {
    is_comment: bool,
    last: usize,
}

impl Found {
    /// `None` for indented code, which the parser does not tell from a fence.
    fn into_region(self, text: &Text, first: usize) -> Option<Region<'_>> {
        let fence = Fence::parse(text.line(first)).filter(Fence::is_at_margin);
        (self.is_comment || fence.is_some()).then_some(Region { fence, first, last: self.last })
    }
}

/// Line numbers and sketches, ending with a line of prose that only an unclosed region takes in.
fn sketch_lines(text: &Text) -> Vec<(usize, String)> {
    let mut sketches: Vec<_> =
        (0..text.line_count()).map(|line| (line, sketch(text.line(line)))).collect();
    // A second blank line, or a second line of plain text, changes no structure.
    sketches.dedup_by(|(_, line), (_, before)| line == before && matches!(line.trim(), "" | "x"));
    sketches.push((text.line_count(), "x\n".into()));
    sketches
}

/// Keeps a line's leading markers and reduces the rest to `x` and any comment marks.
///
/// HTML other than comments becomes text, so a fence right under `<details>` still counts.
fn sketch(line: &str) -> String {
    let is_marker = |byte: &u8| byte.is_ascii_digit() || b" \t>-+*_#.)`~".contains(byte);
    let (lead, rest) =
        line.split_at(line.bytes().take(MAX_LEAD_BYTES).take_while(is_marker).count());
    let rest = rest.trim_start_matches(|c| lead.ends_with(c)).trim_end_matches([' ', '\t']);
    let mut sketch = with_bullets(lead, rest.is_empty());
    if rest.starts_with("<!--") {
        sketch.push_str("<!--");
    }
    if !rest.is_empty() {
        sketch.push('x');
        // A backtick after a run of them makes it inline code, not a fence.
        for mark in ["`", "-->"].into_iter().filter(|mark| rest.contains(mark)) {
            sketch.push_str(mark);
        }
    }
    sketch + "\n"
}

/// Turns the markers of numbered items into bullets of the same width.
///
/// The parser panics when an item with an open fence is followed by the other sort of list.
fn with_bullets(lead: &str, ends_line: bool) -> String {
    let mut result = String::with_capacity(lead.len());
    let mut chars = lead.chars().peekable();
    while let Some(c) = chars.next() {
        let number = result.trim_end_matches(|c: char| c.is_ascii_digit()).len()..result.len();
        let is_spaced = chars.peek().map_or(ends_line, |next| matches!(next, ' ' | '\t'));
        if matches!(c, '.' | ')') && !number.is_empty() && is_spaced {
            result.truncate(number.start);
            result.push('+');
            result.extend(number.map(|_| ' '));
        } else {
            result.push(c);
        }
    }
    result
}

fn block_constructs() -> Constructs {
    Constructs {
        attention: false,
        autolink: false,
        character_escape: false,
        character_reference: false,
        code_text: false,
        definition: false,
        hard_break_escape: false,
        hard_break_trailing: false,
        heading_setext: false,
        html_text: false,
        label_start_image: false,
        label_start_link: false,
        label_end: false,
        ..Constructs::default()
    }
}
