//! Which image each deployment has, and what it takes to get it.

use pritunl_resolve::{Entry, Resolver};
use pritunl_spec::{
    Declaration, DiskFormat, DiskSource, ImageSource, Kind, Reference, Resource as Body, Sensitive,
};
use serde::{Deserialize, Serialize};

use crate::records::Resource;
use crate::{Action, Control, ControlError, Deployment, Id, World, catalogue, defaults};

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
    pod: Option<String>,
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

    /// The user's name and password for an image's registry, if it names a secret.
    pub fn registry_login(
        &self,
        image: &WantedImage,
    ) -> Result<Option<[Sensitive; 2]>, ControlError> {
        let Some(reference) = &image.source.credentials else { return Ok(None) };
        let resolver = Resolver::new(self, &image.organization);
        let resolver = image.pod.iter().fold(resolver, |it, pod| it.in_pod(pod));
        match ["username", "password"].map(|it| self.secret_field(&resolver, reference, it)) {
            [Some(user), Some(password)] => Ok(Some([user, password])),
            _ => Err(ControlError::refused(
                "credentials_missing",
                format!(
                    "image `{}` needs the text fields `username` and `password` of `{reference}`",
                    image.name
                ),
            )),
        }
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
                let label = draft.world.label(&old);
                draft.log(old.unit, Some(old.id), &label, format!("its image is {digest}"));
                draft.put(Deployment { image_digest: Some(digest.to_owned()), ..old });
            }
            Ok(())
        });
        outcome.await.map(drop)
    }
}
