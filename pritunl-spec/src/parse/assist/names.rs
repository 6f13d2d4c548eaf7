//! What a pod's references can name, and where each is declared.

use crate::parse::pod::parse_pod;
use crate::{AddressKind, Kind, SourceFile, Span};

/// What a fresh installation has.
const BUILT_IN: [(Kind, &str); 6] = [
    (Kind::Zone, "local"),
    (Kind::Node, "local"),
    (Kind::Shape, "small"),
    (Kind::Vpc, "vpc"),
    (Kind::Subnet, "primary"),
    (Kind::Image, "host"),
];

pub(super) struct Named {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// Markdown.
    pub(super) about: String,
    pub(super) source: Option<(String, Span)>,
}

/// The pod's own come first.
pub(super) fn all(files: &[SourceFile]) -> Vec<Named> {
    let (pod, mut all) = (parse_pod(files), Vec::new());
    let file_name = |path: &str| path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned();
    for (path, file) in &pod.units {
        let Some(name) = &file.name else { continue };
        let machine = file.spec.as_ref().map(|it| &it.machine);
        let detail = machine.map_or(String::new(), |it| match it.kind {
            crate::UnitKind::Instance => format!(": {} of `{}`", it.count, it.image),
            kind => format!(", of kind `{kind}`"),
        });
        let is_build = machine.is_some_and(|it| it.kind == crate::UnitKind::Image);
        all.push(Named {
            kind: if is_build { Kind::Build } else { Kind::Unit },
            name: name.clone(),
            about: format!("The unit in `{}`{detail}.", file_name(path)),
            source: Some((path.clone(), file.span("machine.name"))),
        });
    }
    for (path, file) in pod.resources.iter() {
        all.extend(file.declarations.iter().enumerate().map(|(index, it)| Named {
            kind: it.kind(),
            name: it.name.clone(),
            about: format!("The {} that `{}` declares.", it.kind(), file_name(path)),
            source: Some((path.clone(), file.span(index, "name"))),
        }));
    }
    all.extend(BUILT_IN.map(|(kind, name)| Named {
        kind,
        name: name.to_owned(),
        about: format!("The {kind} that a fresh installation has."),
        source: None,
    }));
    all
}

/// What `pci get` can ask of something, or the most useful of that.
pub(super) fn keys(kind: Kind) -> Vec<String> {
    let own: &[&str] = match kind {
        Kind::Unit => &["count", "primary"],
        Kind::Instance => &["private_ips", "private_ips6", "public_ips", "host_ips", "deployment"],
        Kind::Node => &["public_ips", "public_ips6"],
        Kind::Vpc => &["network", "network6", "subnets"],
        Kind::Subnet => &["network"],
        Kind::Secret => &["data"],
        Kind::Certificate => &["certificate", "key"],
        _ => return Vec::new(),
    };
    let prefixes = ["", "healthy_", "unhealthy_"].into_iter().filter(|_| kind == Kind::Unit);
    let addresses =
        prefixes.flat_map(|it| AddressKind::ALL.iter().map(move |to| format!("{it}{}", to.key())));
    addresses.chain(own.iter().chain(&["id", "name"]).map(ToString::to_string)).collect()
}
