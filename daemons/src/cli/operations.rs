//! The commands that ask the daemon for one change, and can wait for it or only show it.

use std::path::PathBuf;

use anyhow::Result;
use pritunl_api::{Client, RolloutOptions, Strategy};

use super::changes::{Following, apply_pod, explain};
use super::choice::Choice;
use super::settings::Given;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Operation {
    /// Make a pod match its files
    Apply {
        #[command(flatten)]
        following: Following,
        #[command(flatten)]
        application: Box<Application>,
    },
    /// Destroy a pod's deployments, units and resources; its disks stay, but for an appliance's that
    /// are not protected
    Delete {
        pod: String,
        #[command(flatten)]
        following: Following,
    },
    /// Set how many deployments a unit keeps
    Scale {
        unit: String,
        count: u32,
        #[command(flatten)]
        following: Following,
    },
    /// Make deployments by hand, beyond the unit's count
    Deploy {
        unit: String,
        #[command(flatten)]
        commit: Commit,
        /// How many
        #[arg(long, default_value_t = 1)]
        count: u32,
        #[command(flatten)]
        following: Following,
    },
    /// Run an image unit's blocks, capture its root, and wait for that
    Build {
        unit: String,
        #[command(flatten)]
        commit: Commit,
        /// A tag for +/build/UNIT:TAG; it may be given more than once
        #[arg(long = "tag", value_name = "TAG")]
        tags: Vec<String>,
        /// Return once it has been started
        #[arg(short, long)]
        detach: bool,
        #[command(flatten)]
        following: Following,
    },
    /// Move deployments to a commit, all at once and without rebooting
    Migrate {
        #[command(flatten)]
        targeted: Targeted,
        #[command(flatten)]
        commit: Commit,
    },
    /// Move a unit to a commit a batch at a time, and back again if one is not healthy
    Rollout(Roll),
    /// Move a unit back to the commit that it ran before
    Rollback(Roll),
    /// Stop deployments gracefully and boot them again
    Reboot(Targeted),
    /// Run failed blocks again
    Retry(Targeted),
    /// Stop deployments, keep their roots, free their disks, and lower their unit's count
    Archive(Targeted),
    /// Boot archived deployments, and raise their unit's count
    Restore(Targeted),
    /// Stop and erase deployments, and lower their unit's count
    Destroy(Targeted),
    /// Make one deployment its unit's primary
    Primary(Targeted),
    /// Set deployments' tags; with none, clear them
    Tag {
        #[command(flatten)]
        targeted: Targeted,
        tags: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub(super) struct Targeted {
    /// One deployment, or all of a unit's
    #[arg(value_name = "UNIT[/N]")]
    target: String,
    #[command(flatten)]
    following: Following,
}

#[derive(Debug, clap::Args)]
pub(super) struct Commit {
    /// A commit's index, or the start of its id [default: the newest; for rollback, the last one run]
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Roll {
    unit: String,
    #[command(flatten)]
    commit: Commit,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    following: Following,
}

#[derive(Debug, clap::Args)]
#[group(id = "pace", multiple = true)]
pub(super) struct Pace {
    /// Replace each deployment [default: for a patch, or if a change needs that]
    #[arg(long)]
    replace: bool,
    /// Migrate each deployment, and reboot it if a change waits for that
    #[arg(long, conflicts_with = "replace")]
    in_place: bool,
    /// How many deployments change together [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// How many of a batch's replacements start before the old ones stop [default: 1]
    #[arg(long, value_name = "N")]
    surge: Option<u32>,
    /// How long a batch has to become healthy, such as 90s [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    timeout: Option<u32>,
}

pub(crate) fn seconds(text: &str) -> Result<u32, &'static str> {
    let seconds = pritunl_spec::parse_duration(text).and_then(|it| it.as_secs().try_into().ok());
    seconds.filter(|it| *it > 0).ok_or("write one of at least a second, such as 90s or 5m")
}

impl Pace {
    pub(super) fn options(&self, commit: Option<String>) -> RolloutOptions {
        let mut options = RolloutOptions::default();
        options.commit = commit;
        options.strategy = self
            .replace
            .then_some(Strategy::Replace)
            .or(self.in_place.then_some(Strategy::InPlace));
        options.batch = self.batch.unwrap_or(options.batch);
        options.surge = self.surge.unwrap_or(options.surge);
        options.timeout_seconds = self.timeout.unwrap_or(options.timeout_seconds);
        options
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_group("pace", |group| group.requires("rollout")))]
pub(super) struct Application {
    /// A pod folder, one unit file in it, a file of manifests, or a git URL
    #[arg(required_unless_present = "template")]
    path: Option<PathBuf>,
    /// Deploy this registered template instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["path", "rollout", "revision", "folder"])]
    template: Option<String>,
    /// Also roll each changed unit out to its new commit
    #[arg(long)]
    rollout: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    given: Given,
}

impl Application {
    pub(super) async fn run(self, client: &Client, following: Following) -> Result<()> {
        let settings = self.given.read()?;
        if let Some(template) = &self.template {
            let pod = self.choice.name.as_ref().unwrap_or(template);
            let install =
                async |it: &Client| explain(&[], it.install(pod, Some(template), &settings).await);
            return following.run_for(client, pod, install).await;
        }
        let mut pod = self.choice.read(&self.path.unwrap_or_default())?;
        (pod.upload.rollout, pod.upload.settings) =
            (self.rollout.then(|| self.pace.options(None)), settings);
        match pod.appliance_name() {
            Some(_) => {
                following.run_for(client, &pod.name, async |it| apply_pod(it, &pod).await).await
            }
            None => following.run(client, async |it| apply_pod(it, &pod).await).await,
        }
    }
}

impl Operation {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Apply { application, following } => application.run(client, following).await,
            Self::Delete { pod, following } => {
                following.run(client, async |it| it.delete_pod(&pod).await).await
            }
            Self::Scale { unit, count, following } => {
                following.run(client, async |it| it.scale(&unit, count).await).await
            }
            Self::Deploy { unit, commit: Commit { commit }, count, following } => {
                following
                    .run(client, async |it| it.deploy(&unit, commit.as_deref(), count).await)
                    .await
            }
            Self::Build { unit, commit: Commit { commit }, tags, detach, following } => {
                let build = async |it: &Client| it.build(&unit, commit.as_deref(), &tags).await;
                following.waiting(!detach).run(client, build).await
            }
            Self::Migrate { targeted: to, commit: Commit { commit } } => {
                to.following
                    .run(client, async |it| it.migrate(&to.target, commit.as_deref()).await)
                    .await
            }
            Self::Rollout(Roll { unit, commit, pace, following }) => {
                following
                    .run(client, async |it| it.rollout(&unit, &pace.options(commit.commit)).await)
                    .await
            }
            Self::Rollback(Roll { unit, commit, pace, following }) => {
                following
                    .run(client, async |it| it.rollback(&unit, &pace.options(commit.commit)).await)
                    .await
            }
            Self::Reboot(to) => {
                to.following.run(client, async |it| it.reboot(&to.target).await).await
            }
            Self::Retry(to) => {
                to.following.run(client, async |it| it.retry(&to.target).await).await
            }
            Self::Archive(to) => {
                to.following.run(client, async |it| it.archive(&to.target).await).await
            }
            Self::Restore(to) => {
                to.following.run(client, async |it| it.restore(&to.target).await).await
            }
            Self::Destroy(to) => {
                to.following.run(client, async |it| it.destroy(&to.target).await).await
            }
            Self::Primary(to) => {
                to.following.run(client, async |it| it.set_primary(&to.target).await).await
            }
            Self::Tag { targeted: to, tags } => {
                to.following.run(client, async |it| it.tag(&to.target, tags).await).await
            }
        }
    }
}
