//! `pods test`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures_util::{StreamExt, TryStreamExt};
use pritunl_api::local::{self, LocalPod};
use pritunl_api::{BlockResult, BlockState, Client, DeploymentStatus, LogOptions, Outcome};
use pritunl_spec::{Sensitive, UnitKind};
use serde::Serialize;

use super::choice::Choice;
use super::output::{print, print_json, print_text, tell};
use super::settings::Given;
use super::{Context, Format, changes, private_daemon, runs, up};
use crate::daemon::{Role, Settings};

const LINES_KEPT: usize = 100;

#[derive(Debug, clap::Args)]
pub(super) struct Test {
    /// A pod folder, one unit file in it, or a git URL
    path: PathBuf,
    /// A secret that the pod needs and does not declare, from a file with a JSON object
    #[arg(long = "secret", value_name = "NAME=FILE", value_parser = named_file)]
    secrets: Vec<(String, PathBuf)>,
    /// When to give up, such as 90s
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = runs::duration)]
    timeout: Duration,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    given: Given,
}

pub(crate) fn named_file(text: &str) -> Result<(String, PathBuf)> {
    text.split_once('=')
        .map(|(name, path)| (name.to_owned(), path.into()))
        .context("write NAME=FILE")
}

#[derive(Serialize)]
struct Tested {
    deployment: String,
    #[serde(flatten)]
    block: BlockResult,
    /// Its last lines.
    output: Vec<String>,
}

impl Test {
    pub(super) async fn run(mut self, context: &Context) -> Result<ExitCode> {
        let mut pod = up::read_pod(&self.path, &self.choice)?;
        pod.upload.settings = self.given.read()?;
        let interrupted = up::interruption()?;
        // Not in /tmp, which may be memory.
        context.home.create()?;
        let folder = tempfile::Builder::new().prefix("test-").tempdir_in(context.home.path())?;
        let home =
            context.home.nested(&folder.path().file_name().unwrap_or_default().to_string_lossy());
        self.settings.kernel = self.settings.kernel.or(context.home.built_kernel());
        let mut daemon = private_daemon::start_as(
            Role::Test,
            private_daemon::this_program()?,
            &home,
            &self.settings,
        )?;
        let private = Context { home, organization: context.organization.clone(), remote: None };
        let client = private.client()?;
        let result = tokio::select! {
            result = self.try_out(&client, &pod) => result,
            () = tokio::time::sleep(self.timeout) => Err(anyhow!("timed out after {:?}", self.timeout)),
            () = interrupted => Err(anyhow!("interrupted")),
        };
        tell("stopping");
        // That closes its standard input first.
        daemon.wait()?;
        let tests = result?;
        let failed = tests.iter().filter(|it| it.block.state != BlockState::Succeeded).count();
        match tests.len() {
            all if self.format.json => print_json(
                &serde_json::json!({"passed": all - failed, "failed": failed, "tests": tests}),
            ),
            0 => print("it became healthy, and has no `{phase=test}` block"),
            all => print(format_args!("{} passed, {failed} failed", all - failed)),
        }?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn try_out(&self, client: &Client, pod: &LocalPod) -> Result<Vec<Tested>> {
        for (name, file) in &self.secrets {
            client.set_secret(name, &Sensitive::new(local::read(file)?.text)).await?;
        }
        let outcome = changes::apply_pod(client, pod).await?;
        build_images(client, pod).await?;
        let (status, mut tests) = (changes::wait(client, &outcome).await?, Vec::new());
        let instances = status.units.iter().filter(|it| it.kind == UnitKind::Instance);
        for unit in instances.clone().filter(|it| it.deployments.is_empty()) {
            tell(format_args!("note: `{}` has no deployment, so it is not tested", unit.name));
        }
        for deployment in instances.flat_map(|it| &it.deployments) {
            for block in client.test(&deployment.id).await? {
                let test = tests.push_mut(with_output(client, deployment, block).await?);
                if !self.format.json {
                    test.show()?;
                }
            }
        }
        Ok(tests)
    }
}

/// A private daemon has none, so each one that a unit boots is built with the tag that it asks for.
async fn build_images(client: &Client, pod: &LocalPod) -> Result<()> {
    let mut all = Outcome::default();
    for image in pod.builds() {
        let tags = Vec::from_iter(image.tag.filter(|it| it != "latest"));
        all.deployments.extend(client.build(&image.name, None, &tags).await?.deployments);
    }
    if !all.deployments.is_empty() {
        changes::wait(client, &all).await?;
    }
    Ok(())
}

async fn with_output(
    client: &Client,
    deployment: &DeploymentStatus,
    block: BlockResult,
) -> Result<Tested> {
    let mut options = LogOptions::default();
    (options.source, options.tail) = (Some(block.source.clone()), Some(LINES_KEPT));
    let output = client.logs(&deployment.id, &options).await?.map(|line| line.map(|it| it.text));
    Ok(Tested { deployment: deployment.name.clone(), block, output: output.try_collect().await? })
}

impl Tested {
    fn show(&self) -> std::io::Result<()> {
        let BlockResult { line, reason, milliseconds, .. } = &self.block;
        let name = format!("test {} line {line}", self.deployment);
        if self.block.state == BlockState::Succeeded {
            return print(format_args!("{name}: ok, in {} ms", milliseconds.unwrap_or(0)));
        }
        print_text(&format!("{name}: FAILED: {}", reason.as_deref().unwrap_or("it did not run")))?;
        self.output.iter().try_for_each(|it| print_text(&format!("  | {it}")))
    }
}
