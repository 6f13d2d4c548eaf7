//! What one apply does to one pod.

use std::collections::{BTreeMap, BTreeSet};

use pritunl_spec::{Diagnostic, Kind, ResourceFile, UnitFile};

use super::{PodSource, admission, finding, resources, units};
use crate::draft::Draft;
use crate::operations::commits::refuse_while_rolling;
use crate::{Action, Blocked, ControlError, Finding, Id, Pod, Rollout, Unit, defaults};

/// Why files are being applied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Plain,
    Deletion,
    /// An appliance is deployed or updated, in this edition.
    Update(u32),
    Patch(u32),
}

impl Occasion {
    pub(super) fn edition(self) -> Option<u32> {
        match self {
            Self::Plain | Self::Deletion => None,
            Self::Update(edition) | Self::Patch(edition) => Some(edition),
        }
    }
}

pub(super) struct Application<'a> {
    organization: &'a str,
    pub(super) name: &'a str,
    pub(super) source: &'a PodSource,
    pub(super) occasion: Occasion,
    /// Each with its path.
    pub(super) units: Vec<(&'a str, &'a UnitFile)>,
    pub(super) resources: Vec<(&'a str, &'a ResourceFile)>,
}

impl<'a> Application<'a> {
    pub(super) fn new(
        organization: &'a str,
        name: &'a str,
        source: &'a PodSource,
        occasion: Occasion,
    ) -> Self {
        Self { organization, name, source, occasion, units: Vec::new(), resources: Vec::new() }
    }

    /// A folder is never the whole of a pod that is named otherwise.
    pub(super) fn is_partial(&self) -> bool {
        self.source.partial || self.name != self.source.name
    }

    pub(super) fn run(&self, draft: &mut Draft) -> Result<Vec<Finding>, ControlError> {
        let pod = draft.open_pod(self.organization, self.name)?;
        if self.occasion == Occasion::Plain && draft.world.installation(pod.id).is_some() {
            let message = format!(
                "pod `{}` is an appliance; apply its whole folder, or run `pods update`",
                pod.name
            );
            return Err(ControlError::refused("is_an_appliance", message));
        }
        // Units first, since a role firewall may name one. They are judged once all else is in.
        let (units, mut findings) = units::record(draft, &pod, self);
        findings.extend(resources::record(draft, &pod, self)?);
        let (admitted, mut remarks) = admission::decide(draft, &pod);
        remarks.extend(self.begin_rollouts(draft, &units)?);
        remarks.extend(draft.settle(&units));
        draft.settle(&admitted);
        remarks.extend(units::review(draft, &pod, self));
        let mut seen = BTreeSet::new();
        remarks.retain(|it| seen.insert((it.unit, it.path.clone(), it.diagnostic.code.clone())));
        findings.extend(self.locate(draft, remarks));
        if !findings.iter().any(|it| it.diagnostic.is_error()) {
            draft.rehearse(&units);
            draft.concern(&units);
        }
        Ok(findings)
    }

    fn begin_rollouts(
        &self,
        draft: &mut Draft,
        units: &[Id],
    ) -> Result<Vec<Blocked>, ControlError> {
        let (world, mut blocked) = (draft.world.clone(), Vec::new());
        let Some(options) = &self.source.rollout else { return Ok(blocked) };
        let all = units.iter().filter_map(|id| world.unit(*id));
        for unit in all.filter(|unit| !unit.removed && world.duty(unit).is_none()) {
            refuse_while_rolling(unit)?;
            let target = world.select_commit(unit, None)?;
            // Units that have not changed are left alone, even where replacing is asked for.
            let mut deployments = world.deployments_of(unit.id);
            if deployments.any(|it| it.commit != target.id || !world.awaiting_reboot(it).is_empty())
            {
                let begun = draft.decide(|it| it.begin_rollout(unit, target, options, true));
                blocked.extend(begun.err().into_iter().flatten());
            }
            let begun = draft.world.unit(unit.id).cloned();
            if let (Occasion::Patch(_), Some(unit)) = (self.occasion, begun) {
                let rollout = unit.rollout.map(|it| Rollout { is_patch: true, ..it });
                draft.put(Unit { rollout, ..unit });
            }
        }
        draft.note_rollouts(units);
        Ok(blocked)
    }

    /// Places each remark in its unit's file. That of a unit whose file is gone goes to the pod.
    fn locate(&self, draft: &Draft, remarks: Vec<Blocked>) -> Vec<Finding> {
        let files = self.units.iter();
        let files: BTreeMap<_, _> =
            files.filter_map(|it| Some((&it.1.spec.as_ref()?.machine.name, it))).collect();
        let file_of = |unit| files.get(&draft.world.unit(unit)?.name);
        let locate = |Blocked { unit, path: key, diagnostic }| match file_of(unit) {
            Some((path, file)) => finding(path, Diagnostic::at(diagnostic, file.span(&key))),
            None => finding(self.name, diagnostic),
        };
        remarks.into_iter().map(locate).collect()
    }
}

impl Draft {
    /// Finds a pod or makes it, and calls off its deletion.
    pub(crate) fn open_pod(&mut self, organization: &str, name: &str) -> Result<Pod, ControlError> {
        defaults::check_name(Kind::Pod, name)?;
        defaults::organization(self, organization)?;
        let known = self.world.select_pod(organization, name).ok().map(|it| (it.id, it.revision));
        let (id, revision) = known.unwrap_or_else(|| (self.new_id(), 0));
        let (organization, name) = (organization.to_owned(), name.to_owned());
        if known.is_none() {
            self.tell(Action::Create, Kind::Pod, &name, "");
        }
        let pod = Pod { id, organization, name, removed: false, revision };
        self.put(pod.clone());
        Ok(pod)
    }
}
