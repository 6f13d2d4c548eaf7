//! Which image each deployment has, and what it takes to get it.

use pritunl_resolve::{Entry, Resolver};
use pritunl_spec::{
    Declaration, DiskFormat, DiskSource, ImageSource, Kind, Machine, PullPolicy, Reference,
    Resource as Body,
};
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::records::Resource;
use crate::{
    Action, Commit, Control, ControlError, Deployment, Id, Pod, World, catalogue, defaults,
};

/// An image that a node has to get hold of, as it was declared when it was chosen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WantedImage {
    /// The organisation that wants it. No other's copy will do.
    pub organization: String,
    /// The name that it is declared under.
    pub name: String,
    /// Where it comes from, with the tag that was asked for.
    pub source: ImageSource,
    /// The pod that declared it, whose secrets come first.
    pub(crate) pod: Option<String>,
    /// The image unit that makes it and the tag that was asked for, if it is a build.
    pub(crate) build: Option<(Id, Option<String>)>,
}

impl WantedImage {
    /// Whether it is the result of a build.
    pub fn is_build(&self) -> bool {
        self.build.is_some()
    }

    /// What a node's cache calls it: its place in a registry, its URL, or else its name.
    pub fn cache_name(&self) -> String {
        let url = self.source.download().map_or(&self.name, |it| &it.url);
        self.source.registry.as_ref().map_or(url.clone(), ToString::to_string)
    }
}

impl World {
    /// `None` for `+/image/host`, which every node has. An image that has both forms is a disk only
    /// for a full machine.
    pub(crate) fn wanted_image(
        &self,
        organization: &str,
        entry: &Entry,
        tag: Option<&str>,
        is_full_machine: bool,
    ) -> Result<Option<WantedImage>, ControlError> {
        let tag = tag.filter(|it| *it != "latest");
        let invalid = |why: String| ControlError::refused("tag_invalid", why);
        let (mut source, mut build) = (ImageSource::default(), None);
        match self.body(entry) {
            Some(Body::Image(declared)) => {
                source = declared.clone();
                if let (Some(image), Some(tag)) = (&mut source.registry, tag) {
                    *image = image.at(tag).map_err(|it| invalid(it.to_string()))?;
                }
            }
            Some(_) => return Ok(None),
            None if entry.kind == Kind::Image => {
                let release = catalogue::source(&entry.name, tag).filter(|it| !it.is_imported());
                source =
                    release.ok_or_else(|| invalid(format!("`{}` has no such tag", entry.name)))?;
            }
            None => build = entry.id.parse().ok().map(|it| (it, tag.map(str::to_owned))),
        }
        match &mut source.disk {
            Some(disk) if is_full_machine || source.registry.is_none() => {
                if tag.is_some()
                    && disk
                        .download
                        .as_ref()
                        .is_some_and(|it| self.body(entry).is_some() && !it.takes_tags())
                {
                    return Err(invalid(format!("the `url` of `{}` has no `{{tag}}`", entry.name)));
                }
                disk.download = disk.download.as_ref().map(|it| it.at(tag.unwrap_or("latest")));
                source.registry = None;
            }
            _ => source.disk = None,
        }
        let (name, pod) = (entry.name.clone(), entry.pod.clone());
        Ok(Some(WantedImage { organization: organization.to_owned(), name, source, pod, build }))
    }

    /// The image that a manifest names.
    pub(crate) fn own_image(&self, pod: &Pod, machine: &Machine) -> Option<WantedImage> {
        let source = machine.own_image.clone()?;
        let (name, organization) =
            (source.registry.as_ref()?.to_string(), pod.organization.clone());
        Some(WantedImage { organization, name, source, pod: Some(pod.name.clone()), build: None })
    }

    /// Gives it the login of the unit's service account, and has a patch ask its registry anew.
    pub(crate) fn adapt_image(&self, pod: &Pod, commit: &Commit, image: &mut WantedImage) {
        if commit.edition > Some(0) && image.source.pull_policy != Some(PullPolicy::Never) {
            image.source.pull_policy = Some(PullPolicy::Always);
        }
        let account = self.account(pod, &commit.spec.machine).ok().flatten();
        let offered = account.iter().flat_map(|it| &it.pull_secrets);
        let mut own = offered.filter(|it| self.login(&self.resolver(pod), it, image).is_some());
        if let Some(secret) = own.next().filter(|_| image.source.credentials.is_none()).cloned() {
            (image.source.credentials, image.pod) = (Some(secret), Some(pod.name.clone()));
        }
    }

    /// Finds a declared image by `NAME[:TAG]`, or takes `target` for an image in a registry if it
    /// has a slash. `prefer_disk` chooses between the forms of one that has both.
    pub fn select_image(
        &self,
        organization: &str,
        target: &str,
        prefer_disk: bool,
    ) -> Result<WantedImage, ControlError> {
        let invalid = |why: String| {
            ControlError::refused("name_invalid", format!("{target:?} is no image: {why}"))
        };
        if target.contains('/') {
            let mut source = ImageSource::default();
            source.registry = Some(target.parse().map_err(|it| invalid(format!("{it}")))?);
            let (organization, name) = (organization.to_owned(), target.to_owned());
            return Ok(WantedImage { organization, name, source, pod: None, build: None });
        }
        let reference: Reference =
            format!("+/image/{target}").parse().map_err(|it| invalid(format!("{it}")))?;
        let entry = Resolver::new(self, organization).resolve(&reference).map_err(|error| {
            ControlError::NotFound(format!("{error}; an undeclared one is `HOST/REPOSITORY[:TAG]`"))
        })?;
        let wanted =
            self.wanted_image(organization, &entry, reference.tag.as_deref(), prefer_disk)?;
        wanted
            .ok_or_else(|| ControlError::refused("image_built_in", "every node has `host` already"))
    }
}

impl Draft {
    /// In an appliance, the first digest that any deployment gets is the one that all get.
    pub(crate) fn give_image(&mut self, deployment: Deployment, digest: &str) {
        let digest = self.pin_image(&deployment, digest);
        let label = self.world.label(&deployment);
        self.log(deployment.unit, Some(deployment.id), &label, format!("its image is {digest}"));
        self.put(Deployment { image_digest: Some(digest), ..deployment });
    }
}

impl Control {
    /// Lets units refer to an image that is imported under this name: a disk, if it has a format.
    pub async fn declare_image(
        &self,
        organization: &str,
        name: &str,
        format: Option<DiskFormat>,
    ) -> Result<(), ControlError> {
        defaults::check_name(Kind::Image, name)?;
        let outcome = self.transact(|draft| {
            defaults::organization(draft, organization)?;
            let world = draft.world.clone();
            let namesakes = [None, Some(organization)].map(|it| world.resources_named(it, Kind::Image, name)).concat();
            let is_alike = |it: &ImageSource| it.is_imported() && it.disk.as_ref().map(|it| it.format) == format;
            if !namesakes.iter().all(|it| matches!(&it.current.resource, Body::Image(it) if is_alike(it))) {
                let message = format!("`{name}` names an image that is not imported, or has another `format`; choose another name");
                return Err(ControlError::refused("name_taken", message));
            }
            if namesakes.is_empty() {
                let mut source = ImageSource::default();
                source.disk = format.map(DiskSource::new);
                let id = draft.new_id();
                draft.put(Resource::new(id, Some(organization), Declaration::new(name, Body::Image(source))));
                draft.tell(Action::Create, Kind::Image, name, "");
            }
            Ok(())
        });
        outcome.await.map(drop)
    }

    /// Records, before a deployment first boots, the digest that it keeps for life.
    pub async fn image_chosen(&self, deployment: Id, digest: &str) -> Result<(), ControlError> {
        let outcome = self.transact(|draft| {
            let Some(old) = draft.world.deployment(deployment).cloned() else { return Ok(()) };
            if old.image_digest.is_none() {
                draft.give_image(old, digest);
            }
            Ok(())
        });
        outcome.await.map(drop)
    }
}
