//! Builds. One is a deployment of an image unit, which stays on record once its root is captured.

use pritunl_spec::UnitKind;

use crate::draft::Draft;
use crate::planner::Step;
use crate::{
    Awaited, Condition, Control, ControlError, Deployment, Id, Outcome, Unit, WantedImage, World,
};

impl World {
    /// Whether a deployment is there to have its root captured.
    pub fn is_build(&self, deployment: &Deployment) -> bool {
        self.commit(deployment.commit).is_some_and(|it| it.spec.machine.kind == UnitKind::Image)
    }

    pub(crate) fn makes_images(&self, unit: &Unit) -> bool {
        self.commit(unit.newest).is_some_and(|it| it.spec.machine.kind == UnitKind::Image)
    }

    /// The builds that an image could mean, complete or not, oldest first.
    fn builds<'a>(&'a self, image: &'a WantedImage) -> impl Iterator<Item = &'a Deployment> {
        image.build.iter().flat_map(|(unit, tag)| {
            let all = self.deployments_of(*unit).filter(|it| !it.destroying);
            all.filter(move |it| tag.as_ref().is_none_or(|tag| it.tags.contains(tag)))
        })
    }

    /// The digest of the newest complete build that an image means.
    pub(crate) fn built(&self, image: &WantedImage) -> Option<String> {
        self.builds(image).filter_map(|it| it.built.as_ref()).last().cloned()
    }

    /// The build that a deployment cannot boot without, if it is not there yet.
    pub fn awaited_build(&self, deployment: &Deployment) -> Option<Awaited> {
        let image =
            deployment.wanted_image.as_ref().filter(|_| deployment.image_digest.is_none())?;
        let tag = image.build.as_ref()?.1.as_ref().map_or(String::new(), |it| format!(":{it}"));
        let is_coming = |it: &Deployment| {
            it.id != deployment.id
                && it.should_run()
                && !matches!(self.condition(it), Condition::Failing | Condition::Failed)
        };
        let unit = format!("+/build/{}{tag}", image.name);
        Some(Awaited { unit, hopeless: !self.builds(image).any(is_coming) })
    }
}

impl Draft {
    /// Gives each deployment that waits for a build the one that it now means.
    pub(crate) fn hand_out_builds(&mut self) {
        let world = self.world.clone();
        for waiting in world.deployments().filter(|it| it.image_digest.is_none()) {
            if let Some(digest) = waiting.wanted_image.as_ref().and_then(|it| world.built(it)) {
                self.give_image(waiting.clone(), &digest);
            }
        }
    }
}

impl Control {
    /// Starts a build of the image unit `[POD:]UNIT`. `commit` is an index or the start of an id;
    /// without one it is the newest.
    pub async fn build(
        &self,
        organization: &str,
        unit: &str,
        commit: Option<&str>,
        tags: &[String],
    ) -> Result<Outcome, ControlError> {
        let tags = crate::operations::checked_tags(tags)?;
        self.transact(|draft| {
            draft.deploy(organization, unit, commit, 1)?;
            let world = draft.world.clone();
            let made = draft.outcome.deployments.first().and_then(|id| world.deployment(*id));
            let build = made.filter(|it| world.is_build(it)).ok_or_else(|| {
                ControlError::refused("not_an_image", format!("`{unit}` is not of `kind: image`"))
            })?;
            draft.put(Deployment { tags: tags.clone(), ..build.clone() });
            Ok(())
        })
        .await
    }

    /// Records that a build's root has been captured, and has its guest stopped.
    pub async fn build_done(&self, deployment: Id, digest: &str) -> Result<(), ControlError> {
        let outcome = self.transact(|draft| {
            let build = draft.world.deployment(deployment).filter(|it| it.should_run()).cloned();
            let Some(build) = build else { return Ok(()) };
            draft.put(Deployment { built: Some(digest.to_owned()), ..build });
            let _ = draft.decide(|planner| {
                planner.take(Step::Archive(deployment), format!("it has been built as {digest}"));
                Ok(())
            });
            draft.hand_out_builds();
            Ok(())
        });
        outcome.await.map(drop)
    }
}
