//! Reads the files of a pod together.

use std::collections::HashMap;

use super::code::Code;
use super::report::Filler;
use super::resources::read_resources;
use super::unit::read_unit;
use super::unit_signs::Claim;
use super::{ManifestFile, ResourceFile, UnitFile, manifest};
use crate::suggest::quote;
use crate::{Diagnostic, SourceFile};

/// What [`parse_pod`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodFiles {
    /// The path and content of each unit, in the order given.
    pub units: Vec<(String, UnitFile)>,
    /// The path and content of `resources.yaml`.
    pub resources: Option<(String, ResourceFile)>,
    /// The path and content of each file of manifests. Their namespaces say which pods they are for.
    pub manifests: Vec<(String, ManifestFile)>,
}

impl PodFiles {
    /// Whether any file has a [fatal](Diagnostic::is_fatal) error.
    pub fn has_errors(&self) -> bool {
        self.diagnostics().any(|(_, it)| it.is_fatal())
    }

    /// Every problem, with the path of its file.
    pub fn diagnostics(&self) -> impl Iterator<Item = (&str, &Diagnostic)> {
        let units = self.units.iter().map(|(path, it)| (path, &it.diagnostics));
        let resources = self.resources.iter().map(|(path, it)| (path, &it.diagnostics));
        let manifests = self.manifests.iter().map(|(path, it)| (path, &it.diagnostics));
        let files = units.chain(resources).chain(manifests);
        files.flat_map(|(path, all)| all.iter().map(move |it| (path.as_str(), it)))
    }
}

/// Reads the files of one pod: its units, its `resources.yaml` and any Kubirds manifests.
///
/// Other files are left out, and so is Markdown that was never meant as a unit. Beside an
/// `appliance.yaml`, parameters take their defaults, and values that have none are not checked.
///
/// ```
/// use pritunl_spec::{SourceFile, parse_pod};
///
/// let pod = parse_pod(&[
///     SourceFile::new("shop/README.md", "# Shop\n"),
///     SourceFile::new("shop/web.md", "```yml\nname: web\nkind: instance\n```\n"),
/// ]);
/// assert_eq!(pod.units.len(), 1);
/// assert!(pod.has_errors(), "the fence must say `yaml`");
/// ```
pub fn parse_pod(files: &[SourceFile]) -> PodFiles {
    #[cfg(feature = "appliance")]
    if let Some(file) = SourceFile::appliance_among(files) {
        let appliance = super::parse_appliance(&file.text).appliance;
        let filling = super::appliance::Filling::new(appliance.as_ref(), None);
        return read_pod(files, Some(&|node, report| filling.document(node, report)));
    }
    read_pod(files, None)
}

pub(super) fn read_pod(files: &[SourceFile], filler: Filler) -> PodFiles {
    let (mut pod, mut manifests) = (PodFiles::default(), Vec::new());
    let mut paths_by_name = HashMap::new();
    for file @ SourceFile { path, text } in files {
        let file_name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let Some((stem, extension)) = file_name.rsplit_once('.') else { continue };
        match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" if file.is_manifest() => manifests.push(file),
            "yaml" | "yml" if stem.eq_ignore_ascii_case("resources") => match &mut pod.resources {
                None => pod.resources = Some((path.clone(), read_resources(text, filler))),
                Some((_, first)) => {
                    let message =
                        format!("{} is a second resource file of this pod", quote(file_name));
                    first.diagnostics.insert(
                        0,
                        Code::ResourcesFileDuplicate.diagnostic(message, "merge the two"),
                    );
                }
            },
            "md" | "markdown" => {
                let mut unit = read_unit(text, filler);
                if unit.claim < claim_needed(stem) {
                    continue;
                }
                if let Some(name) = unit.name.clone()
                    && let Some(other) = paths_by_name.insert(name.clone(), file_name)
                {
                    refuse_name(&mut unit, &name, other);
                }
                pod.units.push((path.clone(), unit));
            }
            _ => {}
        }
    }
    // Otherwise they are for a Kubernetes that the pod's own units run.
    let is_kubirds = |it: &&SourceFile| it.text.to_ascii_lowercase().contains("kubirds.com/");
    if pod.units.is_empty() || manifests.iter().any(is_kubirds) {
        let mut taken = manifest::Taken::new();
        let read = |it: &SourceFile| (it.path.clone(), manifest::read(it, &mut taken, filler));
        pod.manifests = manifests.into_iter().map(read).collect();
    }
    pod
}

/// Files named like `README.md` or `CHANGELOG.md` often quote pieces of units.
fn claim_needed(stem: &str) -> Claim {
    const DOCUMENTS: [&str; 5] = ["readme", "changelog", "contributing", "license", "notes"];
    let stem = stem.to_ascii_lowercase();
    if DOCUMENTS.iter().any(|name| stem.split('.').next() == Some(name)) {
        Claim::Strong
    } else {
        Claim::Weak
    }
}

fn refuse_name(unit: &mut UnitFile, name: &str, other_file: &str) {
    let message = format!("the unit in {} is also called {}", quote(other_file), quote(name));
    let span = unit.span("machine.name");
    unit.add(Code::UnitDuplicateName.diagnostic(message, "rename one of them").at(span));
    unit.spec = None;
}
