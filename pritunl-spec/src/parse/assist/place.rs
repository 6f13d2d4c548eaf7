//! What sort of place a cursor is in. The text is half written, so no parser would take it.

use crate::parse::fence::Fence;
use crate::parse::form::{Forms, Key, Shape};
use crate::parse::outline::outline;
use crate::parse::text::Text;
use crate::parse::{resource_form, unit};

pub(super) enum Place {
    /// Where one of these keys could start. Those that its mapping has are left out.
    Key(Vec<Key>),
    Value(Key),
    /// The value of a document's `kind`.
    Kind(Vec<&'static str>),
    /// Between the braces of a fence, after `KEY=` if there is one.
    Attribute(Option<String>),
    /// Code or prose.
    Elsewhere,
}

/// `before` is the cursor's line up to the word that it is in.
pub(super) fn find(text: &Text, is_markdown: bool, line: usize, before: &str) -> Option<Place> {
    if !is_markdown {
        return in_yaml(text, 0..text.line_count(), (line, before), &resource_form::forms());
    }
    let regions = outline(text).ok()?;
    let fences = || regions.iter().filter_map(|it| Some((it, it.fence?)));
    if let Some((_, fence)) = fences().find(|it| it.0.first == line) {
        let (_, attributes) = before.split_once('{').filter(|_| fence.runs().is_some())?;
        let key = attributes.strip_suffix('=').and_then(|it| it.rsplit([',', ' ']).next());
        return Some(Place::Attribute(key.map(str::to_owned)));
    }
    match fences().find(|it| Fence::is_yaml(&it.1)).map(|it| it.0.first + 1..it.0.last) {
        Some(block) if block.contains(&line) => {
            in_yaml(text, block, (line, before), &unit::forms())
        }
        _ => Some(Place::Elsewhere),
    }
}

/// A line's indentation with and without its dashes, and what follows those.
fn split(line: &str) -> (usize, usize, &str) {
    let mut rest = line.trim_start_matches(' ');
    let outer = line.len() - rest.len();
    while let Some(after) = rest.strip_prefix("- ") {
        rest = after.trim_start_matches(' ');
    }
    (outer, line.len() - rest.len(), rest)
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

fn key_of(text: &str) -> Option<&str> {
    text.split_once(':').filter(|it| !it.0.starts_with(['#', '{'])).map(|it| unquoted(it.0))
}

fn in_yaml(
    text: &Text,
    all: std::ops::Range<usize>,
    (line, before): (usize, &str),
    forms: &Forms,
) -> Option<Place> {
    let is_break = |number: &usize| text.line(*number).starts_with("---");
    let start = (all.start..line).rfind(is_break).map_or(all.start, |it| it + 1);
    let end = (line + 1..all.end).find(is_break).unwrap_or(all.end);
    let written = |number| Some(split(text.line(number))).filter(|it| key_of(it.2).is_some());
    let (outer, inner, rest) = split(before);
    if rest.starts_with('#') || rest.contains(" #") {
        return None;
    }

    // A list may be indented as little as its key.
    let (mut path, mut limit) = (Vec::new(), outer + usize::from(inner > outer));
    for (its_outer, its_inner, entry) in (start..line).rev().filter_map(written) {
        if its_inner < limit {
            path.extend(key_of(entry));
        }
        if its_outer < limit {
            limit = its_outer + usize::from(its_inner > its_outer);
        }
    }
    path.reverse();
    let (own, at_value) = within_line(rest);
    let is_flow = rest.contains('{');
    path.extend(own);

    let top = (start..end).filter_map(written).map(|it| it.1).min();
    let mut entries = (start..end).filter_map(written).filter(|it| Some(it.1) == top);
    let kind = entries.find(|it| key_of(it.2) == Some("kind")).and_then(|it| it.2.split_once(':'));
    let kind = kind.map_or("", |it| unquoted(it.1.split('#').next().unwrap_or_default()));
    if path == ["kind"] {
        return Some(Place::Kind(forms.iter().map(|it| it.0).collect()));
    }
    let mut keys = match forms.iter().find(|it| it.0.eq_ignore_ascii_case(kind)) {
        Some((_, keys)) => keys.clone(),
        None => forms.first()?.1[..2].to_vec(),
    };
    let mut holder = None;
    for step in path {
        let key = *keys.iter().find(|it| it.name == step)?;
        let tables = key.shape.leaves().into_iter();
        keys = tables
            .flat_map(|it| if let Shape::Table(it) = it { it } else { &[] })
            .copied()
            .collect();
        holder = Some(key);
    }
    if at_value || keys.is_empty() {
        return holder.map(Place::Value);
    }
    if !is_flow {
        // A dash starts another mapping.
        let mut is_first = inner > outer;
        let above = (start..line).rev().filter_map(written).take_while(|it| {
            it.1 >= inner && !std::mem::replace(&mut is_first, it.1 == inner && it.0 < inner)
        });
        let below = (line + 1..end).filter_map(written).take_while(|it| it.0 >= inner);
        let siblings = above.chain(below).filter(|it| it.1 == inner);
        let taken = Vec::from_iter(siblings.filter_map(|it| key_of(it.2)));
        keys.retain(|it| !taken.contains(&it.name));
    }
    Some(Place::Key(keys))
}

/// The keys that are open at the end of a line, and whether a value comes next.
fn within_line(text: &str) -> (Vec<&str>, bool) {
    // For the line and each bracket: whether it holds a mapping, and the key that it has come to.
    let (mut levels, mut start) = (vec![(true, None)], 0);
    for (at, mark) in text.match_indices([':', ',', '{', '}', '[', ']']) {
        let depth = levels.len();
        match (mark, levels.last_mut()) {
            (":", Some((true, key @ None))) => *key = Some(unquoted(&text[start..at])),
            (",", Some((_, key))) if depth > 1 => *key = None,
            ("{" | "[", _) => levels.push((mark == "{", None)),
            ("}" | "]", _) if depth > 1 => drop(levels.pop()),
            _ => {}
        }
        start = at + 1;
    }
    let at_value = !matches!(levels.last(), Some((true, None)));
    (levels.into_iter().filter_map(|it| it.1).collect(), at_value)
}
