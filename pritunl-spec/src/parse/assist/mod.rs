//! What an editor offers at one place of a pod's files.

mod names;
mod place;

use std::ops::Range;

use self::names::Named;
use self::place::Place;
use super::form::{Key, Shape};
use super::text::{Text, normalize};
use crate::{AddressKind, Kind, MAX_RESOURCES_BYTES, MAX_UNIT_BYTES, Phase, SourceFile, Span};

const ATTRIBUTES: [(&str, &str); 3] = [
    ("phase", "When the block runs; `initial` by default."),
    ("service", "Makes the block a supervised process of this name."),
    ("timeout", "How long the block may run, such as `30s`."),
];
const OWN: [Kind; 4] = [Kind::Instance, Kind::Node, Kind::Vpc, Kind::Subnet];

/// A place in a unit file or in `resources.yaml`, which need not be valid.
///
/// ```
/// use pritunl_spec::{Cursor, SourceFile};
///
/// let files = [SourceFile::new("web.md", "```yaml\nkind: instance\nimage: +/\n```")];
/// let cursor = Cursor::new(&files, "web.md", 3, 10).unwrap();
/// assert_eq!(cursor.completions()[0].text, "+/image/host");
/// ```
pub struct Cursor<'a> {
    files: &'a [SourceFile],
    text: Text,
    /// The bytes of the word that it is in, and where it is in them.
    word: Range<usize>,
    offset: usize,
    place: Place,
}

/// Something that could be written in place of the [word](Cursor::word) at a cursor.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// What to write.
    pub text: String,
    /// What it is.
    pub kind: CompletionKind,
    /// Markdown that explains it, or nothing.
    pub about: String,
}

/// What a [`Completion`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompletionKind {
    /// A YAML key, which wants a colon after it.
    Key,
    /// A block's attribute, which wants `=` after it.
    Attribute,
    /// One of a fixed set.
    Word,
    /// A reference or a query.
    Reference,
}

fn offer(kind: CompletionKind, text: impl Into<String>, about: &str) -> Completion {
    Completion { text: text.into(), kind, about: about.to_owned() }
}

fn about_phase(phase: Phase) -> &'static str {
    match phase {
        Phase::Initial => "Once in a deployment's life.",
        Phase::Reboot => "At every boot.",
        Phase::Reload => "At every boot, and whenever what the deployment can see changes.",
        Phase::Stop => "Before the deployment stops.",
        Phase::Test => "When `pods test` asks. Any command that fails, fails it.",
    }
}

impl<'a> Cursor<'a> {
    /// Before this character of this line, both from 1, in the one of a pod's `files` that has
    /// this path. `None` where there is nothing to say.
    pub fn new(files: &'a [SourceFile], path: &str, line: u32, column: u32) -> Option<Self> {
        let name = path.rsplit(['/', '\\']).next()?.to_ascii_lowercase();
        let (is_markdown, limit) = match name.rsplit_once('.')? {
            (_, "md" | "markdown") => (true, MAX_UNIT_BYTES),
            ("resources", "yaml" | "yml") => (false, MAX_RESOURCES_BYTES),
            _ => return None,
        };
        let text = normalize(&files.iter().find(|it| it.path == path)?.text);
        let text = Some(text).filter(|it| it.len() <= limit).map(Text::new)?;
        let line = (line as usize).checked_sub(1).filter(|it| *it < text.line_count())?;
        let (start, written) = (text.line_start(line), text.line(line));
        let mut characters = written.char_indices().map(|it| it.0);
        let at = characters.nth((column as usize).saturating_sub(1)).unwrap_or(written.len());
        let is_part = |it: char| it.is_ascii_alphanumeric() || "_-.+/".contains(it);
        let before = written[..at].trim_end_matches(is_part);
        let end = written.len() - written[at..].trim_start_matches(is_part).len();
        let place = place::find(&text, is_markdown, line, before)?;
        let (word, offset) = (start + before.len()..start + end, start + at);
        Some(Self { files, text, word, offset, place })
    }

    /// The word or reference that it is in, which may be empty.
    pub fn word(&self) -> Span {
        self.text.span(&self.word)
    }

    /// What could be written there. The editor is left to narrow it by what has been typed.
    pub fn completions(&self) -> Vec<Completion> {
        use CompletionKind::{Attribute, Word};
        match &self.place {
            Place::Key(keys) => {
                keys.iter().map(|it| offer(CompletionKind::Key, it.name, it.about)).collect()
            }
            Place::Kind(kinds) => kinds.iter().map(|it| offer(Word, *it, "")).collect(),
            Place::Value(key) => {
                key.shape.leaves().into_iter().flat_map(|it| self.values(it)).collect()
            }
            Place::Attribute(None) => ATTRIBUTES.map(|it| offer(Attribute, it.0, it.1)).into(),
            Place::Attribute(Some(key)) if key == "phase" => {
                Phase::ALL.iter().map(|it| offer(Word, it.as_str(), about_phase(*it))).collect()
            }
            Place::Elsewhere if self.typed().starts_with("+/") => self.queries(),
            _ => Vec::new(),
        }
    }

    /// Markdown about the key, attribute or reference that it is in.
    pub fn hover(&self) -> Option<String> {
        let word = &self.text.as_str()[self.word.clone()];
        if let Some((kind, name)) = self.reference() {
            let elsewhere = || {
                format!(
                    "No {kind} of this pod is called `{name}`, so its organisation must have one."
                )
            };
            let own = (name == "self").then(|| format!("The deployment's own {kind}."));
            return Some(own.or(self.named().map(|it| it.about)).unwrap_or_else(elsewhere));
        }
        match &self.place {
            Place::Key(keys) => keys.iter().find(|it| it.name == word).map(describe),
            Place::Value(key) if !word.is_empty() => Some(describe(key)),
            _ => self.completions().into_iter().find(|it| it.text == word).map(|it| it.about),
        }
        .filter(|it| !it.is_empty())
    }

    /// The file that declares what the reference there names, and the name's place in it.
    pub fn definition(&self) -> Option<(String, Span)> {
        self.named()?.source
    }

    fn typed(&self) -> &str {
        &self.text.as_str()[self.word.start..self.offset]
    }

    fn reference(&self) -> Option<(Kind, &str)> {
        let word = self.text.as_str()[self.word.clone()].trim_end_matches('.');
        let mut parts = word.strip_prefix("+/")?.split('/');
        Some((parts.next()?.parse().ok()?, parts.next().filter(|it| !it.is_empty())?))
    }

    fn named(&self) -> Option<Named> {
        let wanted = self.reference()?;
        names::all(self.files).into_iter().find(|it| (it.kind, it.name.as_str()) == wanted)
    }

    fn values(&self, shape: Shape) -> Vec<Completion> {
        let words = match shape {
            Shape::Boolean => vec!["true", "false"],
            Shape::Words(words) => words(),
            Shape::Reference(kinds) => {
                let mut all = names::all(self.files);
                all.retain(|it| kinds.contains(&it.kind));
                let is_peer =
                    matches!(self.place, Place::Value(Key { name: "source" | "destination", .. }));
                let keys = AddressKind::ALL.iter().filter(|_| is_peer).map(|it| it.key().into());
                return self.references(all, |_| keys.clone().collect());
            }
            _ => Vec::new(),
        };
        words.into_iter().map(|it| offer(CompletionKind::Word, it, "")).collect()
    }

    fn queries(&self) -> Vec<Completion> {
        let mut all = names::all(self.files);
        all.retain(|it| matches!(it.kind, Kind::Unit | Kind::Secret | Kind::Certificate));
        let about = || "The deployment's own.".to_owned();
        all.extend(OWN.map(|kind| Named {
            kind,
            name: "self".into(),
            about: about(),
            source: None,
        }));
        self.references(all, names::keys)
    }

    /// Each of these, or once one has been typed with a slash after it, each of its keys.
    fn references(&self, all: Vec<Named>, keys: impl Fn(Kind) -> Vec<String>) -> Vec<Completion> {
        let each = |Named { kind, name, about, .. }| {
            let reference = format!("+/{kind}/{name}");
            let texts = match self.typed().starts_with(&format!("{reference}/")) {
                true => keys(kind).iter().map(|key| format!("{reference}/{key}")).collect(),
                false => vec![reference],
            };
            texts.into_iter().map(move |it| offer(CompletionKind::Reference, it, &about))
        };
        all.into_iter().flat_map(each).collect()
    }
}

fn describe(key: &Key) -> String {
    format!("`{}`{}: {}", key.name, if key.is_required { " (required)" } else { "" }, key.about)
}

impl std::fmt::Debug for Cursor<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cursor").field("word", &self.word()).finish_non_exhaustive()
    }
}
