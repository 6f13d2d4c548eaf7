//! Kubirds' `Unit`, `Reactor` and `Inhibitor`.

use crate::parse::code::Code;
use crate::parse::field::{Field, Table};
use crate::parse::{duty, image, machine, machine_form};
use crate::{Block, Duty, ImageSource, Kind, Language, Phase, Reference, UnitKind, UnitSpec};

pub(super) fn read(
    document: &Field,
    metadata: &Table,
    kind: UnitKind,
    name: String,
) -> Option<UnitSpec> {
    let document = document.table(&["apiVersion", "kind", "metadata", "spec", "status"])?;
    let spec = document.require("spec", Code::KeyMissing, "{schedule: hourly}")?;
    let mut keys = Vec::from_iter(machine_form::known(kind)[2..].iter().map(|it| it.name));
    keys.retain(|key| !["files", "labels", "annotations"].contains(key));
    let spec = Field::document(spec.node, "machine", spec.at, spec.report).table(&keys)?;

    let mut duty = duty::read(&spec, kind, true);
    if let Some(Duty::Job(job)) = &mut duty {
        (job.labels, job.annotations) = (metadata.texts("labels"), metadata.texts("annotations"));
    }
    let host = Reference::new(Kind::Image, "host");
    let work = match kind {
        UnitKind::Inhibitor => Some((None, None, Vec::new())),
        _ => work(&spec),
    };
    let mut machine = machine::settings(&spec, kind, Some(name), Some(host))?;
    let (declared, own_image, blocks) = work?;
    (machine.image, machine.own_image) = (declared.unwrap_or(machine.image), own_image);
    machine.supplies.account.get_or_insert_with(|| "default".to_owned());
    let (firewall, domain, journal, files) = Default::default();
    Some(UnitSpec { machine, duty: Some(duty?), firewall, domain, journal, blocks, files })
}

/// Its image, which is a reference or else in a registry, and its command as a block.
fn work(spec: &Table) -> Option<(Option<Reference>, Option<ImageSource>, Vec<Block>)> {
    let image = spec.require("image", Code::UnitImageMissing, "{name: alpine, command: date}")?;
    let image = image.table(&["name", "pullPolicy", "command"])?;
    let pull_policy = image.get("pullPolicy").and_then(|it| it.keyword(Code::ValueInvalid));
    let block = image.require("command", Code::KeyMissing, "date").and_then(|field| {
        let code = field.text()?.trim_end_matches('\n').to_owned() + "\n";
        let line = field.report.line_of(&field.at);
        Some(vec![Block::new(Language::Shell, Phase::Initial, code).with_line(line)])
    });
    let name = image.require("name", Code::UnitImageMissing, "alpine")?;
    if name.written().starts_with("+/") {
        return Some((Some(name.reference(&[Kind::Image, Kind::Build])?), None, block?));
    }
    let registry = Some(image::registry(name)?);
    Some((None, Some(ImageSource { registry, pull_policy, ..ImageSource::default() }), block?))
}
