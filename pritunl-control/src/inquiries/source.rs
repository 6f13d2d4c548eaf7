//! A unit's files, as they were last applied.

use pritunl_spec::{Attachment, SourceFile, parse_unit};

use crate::{Commit, PodSource, Unit, World};

impl World {
    /// What to [apply](crate::Control::apply), once edited, to change only this unit. As it is, it
    /// changes nothing.
    pub fn source_of(&self, unit: &Unit) -> Option<PodSource> {
        let commit = self.commit(unit.newest)?;
        let mut file = SourceFile::new(format!("{}.yaml", unit.name), &commit.text);
        if parse_unit(&commit.text).spec.is_some() || !file.is_manifest() {
            file =
                SourceFile::new(format!("{}.md", unit.name), with_count(commit, unit.file_count));
        }
        let mut source = PodSource::new(&self.pod(unit.pod)?.name, vec![file]);
        (source.partial, source.attachments) = (true, attachments(commit));
        Some(source)
    }
}

/// A file whose `count` alone changed made no commit, so the commit's text has the old one.
fn with_count(commit: &Commit, count: u32) -> String {
    let text = commit.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if commit.spec.machine.count == count {
        return text;
    }
    let file = parse_unit(&text);
    let (written, kind) = (file.span("machine.count"), file.span("machine.kind"));
    let edit = |(number, line): (u32, &str)| {
        let offset = |column: u32| {
            line.char_indices().nth(column as usize - 1).map_or(line.len(), |it| it.0)
        };
        let (before, after) =
            (&line[..offset(written.column)], &line[offset(written.column + written.length)..]);
        match line.rfind("kind").map(|at| line.split_at(at)) {
            _ if number != written.line => line.to_owned(),
            // With no `count`, the nearest thing that is written is the document's `kind`.
            Some((lead, rest)) if written == kind && lead.trim().is_empty() => {
                format!("{lead}count: {count}\n{lead}{rest}")
            }
            Some((lead, rest)) if written == kind => format!("{lead}count: {count}, {rest}"),
            _ => format!("{before}{count}{after}"),
        }
    };
    (1..).zip(text.split_inclusive('\n')).map(edit).collect()
}

fn attachments(commit: &Commit) -> Vec<Attachment> {
    let shipments = &commit.spec.machine.files;
    let attachment = |file: &pritunl_spec::GuestFile| {
        let below = |it: &pritunl_spec::Shipment| {
            let rest = file
                .path
                .strip_prefix(&it.path)
                .filter(|it| it.is_empty() || it.starts_with('/'))?;
            Some((rest.len(), format!("{}{rest}", it.source), it.mode.is_none()))
        };
        let (_, path, keeps_mode) = shipments.iter().filter_map(below).min()?;
        let mut attachment = Attachment::new(path, file.content.as_bytes());
        attachment.executable = keeps_mode && file.mode & 0o100 != 0;
        Some(attachment)
    };
    // Of two with one path the last counts, and that should be one that knows its mode.
    let mut all = Vec::from_iter(commit.spec.files.iter().filter_map(attachment));
    all.sort_by_key(|it| it.executable);
    all
}
