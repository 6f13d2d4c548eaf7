//! Reads the files of a pod together.

use std::collections::HashMap;

use super::code::Code;
use super::unit_signs::Claim;
use super::{ResourceFile, UnitFile, parse_resources, parse_unit};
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
}

impl PodFiles {
    /// Whether any file has an error.
    pub fn has_errors(&self) -> bool {
        let units = self.units.iter().flat_map(|(_, unit)| &unit.diagnostics);
        let resources = self.resources.iter().flat_map(|(_, resources)| &resources.diagnostics);
        units.chain(resources).any(Diagnostic::is_error)
    }
}

/// Reads the files of one pod: its units and its `resources.yaml`.
///
/// Other files are left out, and so is Markdown that was never meant as a unit.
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
    let mut pod = PodFiles::default();
    let mut paths_by_name = HashMap::new();
    for SourceFile { path, text } in files {
        let file_name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let Some((stem, extension)) = file_name.rsplit_once('.') else { continue };
        match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" if stem.eq_ignore_ascii_case("resources") => match &mut pod.resources {
                None => pod.resources = Some((path.clone(), parse_resources(text))),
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
                let mut unit = parse_unit(text);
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
