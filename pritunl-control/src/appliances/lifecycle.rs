//! Deploying, updating and patching an appliance.

use pritunl_spec::{Appliance, Kind, Values};

use super::cloud::Organization;
use super::installation::{Edition, Installation};
use super::{Hushed, Settings, Template, templates};
use crate::apply::Occasion;
use crate::draft::Draft;
use crate::operations::commits::refuse_while_rolling;
use crate::{
    Action, Control, ControlError, Outcome, Pod, PodSource, RolloutOptions, RolloutState, Strategy,
    Unit, World,
};

/// One request about one appliance.
struct Request<'a> {
    organization: &'a str,
    pod: &'a str,
    template: Option<&'a str>,
    settings: &'a Settings,
    rollout: RolloutOptions,
    is_patch: bool,
}

impl Control {
    /// Deploys a template as a pod, or updates that pod. An update keeps the template's revision,
    /// the site's variables and each image's digest, and rolls out what its parameters change.
    pub async fn install(
        &self,
        organization: &str,
        pod: &str,
        template: Option<&str>,
        settings: &Settings,
    ) -> Result<Outcome, ControlError> {
        let rollout = RolloutOptions::default();
        let request = Request { organization, pod, template, settings, rollout, is_patch: false };
        self.transact_applying(|draft| request.run(draft)).await
    }

    /// Moves an appliance to its template's current revision, the site's current variables and its
    /// images' current digests. Without a strategy it replaces every deployment.
    pub async fn patch(
        &self,
        organization: &str,
        pod: &str,
        settings: &Settings,
        rollout: &RolloutOptions,
    ) -> Result<Outcome, ControlError> {
        let strategy = rollout.strategy.or(Some(Strategy::Replace));
        let rollout = RolloutOptions { strategy, ..rollout.clone() };
        let request =
            Request { organization, pod, template: None, settings, rollout, is_patch: true };
        self.transact_applying(|draft| request.run(draft)).await
    }

    pub(crate) async fn apply_appliance(
        &self,
        organization: &str,
        source: &PodSource,
    ) -> Result<Outcome, ControlError> {
        let name = templates::appliance(&source.files)?.name;
        let request = Request {
            organization,
            pod: &source.name,
            template: Some(&name),
            settings: &source.settings,
            rollout: source.rollout.clone().unwrap_or_default(),
            is_patch: false,
        };
        self.transact_applying(|draft| {
            draft.register(organization, &name, source, &Values::new())?;
            request.run(draft)
        })
        .await
    }
}

impl Request<'_> {
    fn run(&self, draft: &mut Draft) -> Result<(), ControlError> {
        let world = draft.world.clone();
        let known = world.select_pod(self.organization, self.pod);
        let (old, name) = match (known, self.template) {
            (Err(missing), None) => return Err(missing),
            (Err(_), Some(name)) => (None, name),
            (Ok(pod), _) => self.standing(&world, pod).map(|(old, name)| (Some(old), name))?,
        };
        let current = world.select_template(self.organization, name)?;
        let pod = draft.open_pod(self.organization, self.pod)?;
        let mut new = self.next(draft, &pod, old, current);
        let template = world.template(new.edition.template).unwrap_or(current);
        let appliance = template.appliance()?;
        self.settle(draft, &appliance, &mut new)?;
        new.merge_variables(&draft.world, &pod, (template, &appliance));
        self.announce(draft, old, &mut new, (template, current));

        let mut files = appliance.fill(&template.files, &new.variables.0);
        files.attach(&template.attachments);
        let mut source = PodSource::new(self.pod, template.files.clone());
        source.rollout = Some(self.rollout.clone());
        let number = new.edition.number;
        draft.put(new);
        draft.drop_unused_templates(self.organization);
        // How its last rollouts went has been taken into account, and must not be again.
        for unit in world.units_of(pod.id) {
            draft.put(Unit { rollout: None, ..unit.clone() });
        }
        let occasion =
            if self.is_patch { Occasion::Patch(number) } else { Occasion::Update(number) };
        draft.apply(self.organization, &source, &files, occasion)
    }

    /// The installation of a pod that may be changed now, and its template's name.
    fn standing<'w>(
        &self,
        world: &'w World,
        pod: &Pod,
    ) -> Result<(&'w Installation, &'w str), ControlError> {
        let refuse =
            |code, why: &str| ControlError::refused(code, format!("pod `{}` {why}", pod.name));
        let found = world
            .installation(pod.id)
            .and_then(|it| Some((it, world.template(it.edition.template)?)));
        let (old, template) =
            found.ok_or_else(|| refuse("not_an_appliance", "exists, and is not an appliance"))?;
        if pod.removed {
            return Err(refuse("pod_deleting", "is being deleted; wait for that"));
        }
        if self.template.is_some_and(|it| it != template.name) {
            let why = format!("is deployed from `{}`; choose another `--name`", template.name);
            return Err(refuse("name_taken", &why));
        }
        world.units_of(pod.id).into_iter().try_for_each(refuse_while_rolling)?;
        Ok((old, &template.name))
    }

    /// The installation in the edition that it is to have.
    fn next(
        &self,
        draft: &Draft,
        pod: &Pod,
        old: Option<&Installation>,
        current: &Template,
    ) -> Installation {
        let (site, now) = (Hushed(draft.world.site_variables()), draft.now);
        let edition = |number| Edition { number, template: current.id, site, images: Vec::new() };
        let Some(mut new) = old.cloned() else {
            let (ssh_key, former, patches, parameters, overrides, variables, patched) =
                Default::default();
            return Installation {
                pod: pod.id,
                edition: edition(0),
                created: now,
                updated: now,
                ssh_key,
                former,
                patches,
                parameters,
                overrides,
                variables,
                patched,
            };
        };
        let units = draft.world.units_of(pod.id).into_iter();
        let has_failed = units
            .filter_map(|it| it.rollout.as_ref())
            .any(|it| it.is_patch && it.state != RolloutState::Done);
        if let Some(former) = new.former.take().filter(|_| has_failed) {
            new.edition = former;
        }
        if self.is_patch {
            (new.patches, new.patched) = (new.patches + 1, Some(now));
            new.former = Some(std::mem::replace(&mut new.edition, edition(new.patches)));
        }
        new
    }

    /// Takes in the settings, or refuses with all that is wrong with them.
    fn settle(
        &self,
        draft: &Draft,
        appliance: &Appliance,
        new: &mut Installation,
    ) -> Result<(), ControlError> {
        let Settings { parameters, keep, overrides, ssh_key } = self.settings;
        if !overrides.is_empty() {
            draft.require_operator("override an appliance's variables")?;
        }
        new.overrides = new.overrides.changed(overrides)?;
        let is_kept = |name: &String| {
            (*keep || self.is_patch) && appliance.parameters.iter().any(|it| it.name == *name)
        };
        let mut given = new.parameters.0.clone();
        given.retain(|name, _| is_kept(name));
        given.extend(parameters.clone());
        let cloud = Organization { world: &draft.world, name: self.organization };
        let settled = appliance.settle(&given, &new.parameters.0, &cloud);

        new.ssh_key = ssh_key
            .as_ref()
            .map(|it| it.trim_start_matches('\u{feff}').trim().to_owned())
            .or(new.ssh_key.take());
        let is_key = |it: &str| {
            it.split(' ').any(|it| it.starts_with("AAAA")) && !it.contains(char::is_control)
        };
        let of_key = match &new.ssh_key {
            None if appliance.requires_ssh_key => {
                Some("it requires a public SSH key: give `--ssh-key FILE`")
            }
            Some(key) if !is_key(key) => Some("the SSH key must be the one line of a `.pub` file"),
            _ => None,
        };
        let by_name = settled.as_ref().err().map(|it| it.problems.clone()).unwrap_or_default();
        let problems = settled.as_ref().err().map(ToString::to_string).into_iter();
        let problems = Vec::from_iter(problems.chain(of_key.map(str::to_owned))).join("\n");
        new.parameters.0 = settled.ok().filter(|_| problems.is_empty()).ok_or_else(|| {
            let message = format!(
                "`{}` refuses these settings, and nothing was changed:\n{problems}",
                appliance.name
            );
            ControlError::Parameters { message, problems: by_name }
        })?;
        Ok(())
    }

    /// Names what changes, and never says to what.
    fn announce(
        &self,
        draft: &mut Draft,
        old: Option<&Installation>,
        new: &mut Installation,
        (template, current): (&Template, &Template),
    ) {
        let (pod, from) =
            (self.pod, format!("`{}` at revision {}", template.name, template.revision));
        if template.revision != current.revision {
            let note = format!(
                "`{pod}` stays on {from}; `pods patch {pod}` moves it to {}",
                current.revision
            );
            draft.outcome.notes.push(note);
        }
        let Some(old) = old else {
            return draft.tell(Action::Create, Kind::Appliance, pod, format!("from {from}"));
        };
        let (was, is) = (&old.variables.0, &new.variables.0);
        let names = is.keys().chain(was.keys().filter(|it| !is.contains_key(*it)));
        let mut changes = Vec::from_iter(names.filter(|it| was.get(*it) != is.get(*it)).cloned());
        if old.edition.number != new.edition.number {
            changes.insert(
                0,
                format!("{} {from}", if self.is_patch { "patch to" } else { "back to" }),
            );
        }
        if !changes.is_empty() {
            new.updated = draft.now;
            draft.tell(Action::Update, Kind::Appliance, pod, changes.join(", "));
        }
    }
}
