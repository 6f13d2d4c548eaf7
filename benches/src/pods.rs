//! A private Pods daemon, driven through its HTTP API.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use pritunl_api::{Client, LogOptions, Outcome, PodUpload};
use pritunl_spec::{Sensitive, SourceFile};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::host::output_of;
use crate::workload::{SERVICE, patiently, stamp, stamped};

const ORGANIZATION: &str = "default";

pub(crate) fn cargo() -> std::ffi::OsString {
    std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

/// Builds the release `pods` of this workspace, and returns where it is.
pub(crate) async fn build() -> Result<PathBuf> {
    let build = Command::new(cargo())
        .args(["build", "--release", "--package", "pods", "--bin", "pods"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run cargo to build `pods`; give --pods PATH")?;
    let output = build.wait_with_output().await?;
    ensure!(output.status.success(), "cannot build `pods`");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let program = messages.flatten().find_map(|it| it["executable"].as_str().map(PathBuf::from));
    program.context("cargo did not say where `pods` is")
}

pub(crate) struct Pods {
    program: PathBuf,
    home: PathBuf,
    is_cluster: bool,
    pub(crate) client: Client,
    /// The socket is named through this, as a socket's address is too short for a deep folder.
    _folder: File,
}

/// A running deployment, and what it prints.
pub(crate) struct Deployment(BoxStream<'static, Result<String>>);

impl Pods {
    /// Starts a daemon that has no deployments, with its state in `folder`.
    pub(crate) async fn start(program: &Path, folder: &Path) -> Result<Self> {
        Self::start_with(program, folder, &["--runtime=sandbox"]).await
    }

    pub(crate) async fn start_with(
        program: &Path,
        folder: &Path,
        options: &[&str],
    ) -> Result<Self> {
        let empty = folder.join("empty");
        fs::create_dir_all(&empty)?;
        fs::write(empty.join("empty.md"), unit("empty", 0, false))?;
        let pods = Self::new(program, folder, false)?;
        output_of(pods.command().args(["up", "--detach"]).args(options).arg(empty)).await?;
        Ok(pods)
    }

    /// Starts three nodes on etcd. The one that takes the requests is drained, so that every guest
    /// is on another.
    pub(crate) async fn start_cluster(program: &Path, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let pods = Self::new(program, folder, true)?;
        output_of(pods.command().args(["cluster", "up", "--runtime", "sandbox"])).await?;
        pods.client.drain_node("node1").await?;
        Ok(pods)
    }

    fn new(program: &Path, folder: &Path, is_cluster: bool) -> Result<Self> {
        let (opened, node) = (File::open(folder)?, if is_cluster { "cluster/node1/" } else { "" });
        let socket = format!("/proc/self/fd/{}/home/{node}api.sock", opened.as_raw_fd());
        Ok(Self {
            program: program.to_owned(),
            home: folder.join("home"),
            is_cluster,
            client: Client::new(socket, ORGANIZATION),
            _folder: opened,
        })
    }

    pub(crate) async fn stop(self) -> Result<()> {
        let down = self.is_cluster.then_some("cluster").into_iter().chain(["down"]);
        patiently("Pods to stop", output_of(self.command().args(down))).await.map(drop)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.arg("--home").arg(&self.home).args(["--org", ORGANIZATION]);
        command
    }

    /// Applies a pod of `count` deployments, and waits until they are healthy.
    pub(crate) async fn run(&self, name: &str, count: u32) -> Result<()> {
        let outcome = self.client.apply(name, &upload(name, count, false)).await?;
        self.settle(&outcome).await
    }

    /// Applies a pod of one file, and waits until it is healthy.
    pub(crate) async fn run_text(&self, name: &str, text: String) -> Result<()> {
        let upload = PodUpload::new(vec![SourceFile::new(format!("{name}.md"), text)]);
        self.settle(&self.client.apply(name, &upload).await?).await
    }

    /// The command that runs its further arguments in a deployment of a cluster.
    pub(crate) fn exec(&self, deployment: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("--home").arg(self.home.join("cluster/node1"));
        command.args(["--org", ORGANIZATION, "exec", deployment, "--"]);
        command
    }

    /// Waits until the unit's deployments are gone.
    pub(crate) async fn remove(&self, name: &str) -> Result<()> {
        self.settle(&self.client.scale(name, 0).await?).await
    }

    /// From applying a new pod until the first block of each of its deployments has begun.
    pub(crate) async fn time_start_and_remove(&self, name: &str, count: u32) -> Result<Duration> {
        let upload = upload(name, count, false);
        let asked = SystemTime::now();
        let outcome = self.client.apply(name, &upload).await?;
        self.settle(&outcome).await?;
        let running = self.last_stamp(name, name).await?;
        self.remove(name).await?;
        Ok(running.duration_since(asked)?)
    }

    /// From applying a new pod until the node has the line that its first block prints. That is by
    /// the host's clock, from which a virtual machine's differs by milliseconds.
    pub(crate) async fn time_first_line_and_remove(&self, name: &str) -> Result<Duration> {
        let asked = SystemTime::now();
        let outcome = self.client.apply(name, &upload(name, 1, false)).await?;
        self.settle(&outcome).await?;
        let id = outcome.deployments.first().context("Pods made no deployment")?;
        let lines: Vec<_> =
            self.client.logs(id, &LogOptions::default()).await?.try_collect().await?;
        let line = lines.iter().find(|it| it.text.ends_with(name)).context("it printed nothing")?;
        self.remove(name).await?;
        let received = SystemTime::UNIX_EPOCH + line.time.as_duration().unsigned_abs();
        Ok(received.duration_since(asked)?)
    }

    async fn last_stamp(&self, unit: &str, label: &str) -> Result<SystemTime> {
        let mut last = None;
        for deployment in self.client.unit(unit).await?.deployments {
            last = last.max(Some(stamped(self.follow(&[deployment.id]).await?.0, label).await?));
        }
        last.context("Pods made no deployment")
    }

    /// From applying a new pod with no blocks, on an image in a registry, to its being healthy.
    pub(crate) async fn time_start_from(&self, name: &str, image: &str) -> Result<Duration> {
        let text = unit(name, 1, false).replace("+/image/host", "+/image/it");
        let yaml = text.split_inclusive("\n```\n").next().unwrap_or_default();
        let resources = format!("kind: image\nname: it\nregistry: {image}");
        let files =
            vec![SourceFile::new("it.md", yaml), SourceFile::new("resources.yaml", resources)];
        let asked = Instant::now();
        self.settle(&self.client.apply(name, &PodUpload::new(files)).await?).await?;
        let time = asked.elapsed();
        self.remove(name).await.map(|()| time)
    }

    /// The most MiB that the daemon has had resident, once it has pulled an image.
    pub(crate) async fn peak_of_pull(&self, image: &str) -> Result<f64> {
        self.client.pull_image(image, |_, _| {}).await?;
        let daemon = procfs::process::Process::new(self.client.daemon().await?.pid.try_into()?)?;
        Ok(daemon.status()?.vmhwm.context("the daemon has no memory")? as f64 / 1024.0)
    }

    /// Starts deployments whose reload block prints the secret of their name, and follows the first.
    pub(crate) async fn run_readers(&self, name: &str, count: u32) -> Result<Deployment> {
        self.set_secret(name, name).await?;
        let outcome = self.client.apply(name, &upload(name, count, true)).await?;
        self.settle(&outcome).await?;
        self.follow(&outcome.deployments).await
    }

    /// From changing the secret to the start of the reload block that sees `value`.
    pub(crate) async fn time_reload(
        &self,
        (name, reader): (&str, &mut Deployment),
        value: &str,
    ) -> Result<Duration> {
        let asked = SystemTime::now();
        self.set_secret(name, value).await?;
        Ok(stamped(&mut reader.0, value).await?.duration_since(asked)?)
    }

    /// From changing the secret to the start of the last of its readers' reload blocks.
    pub(crate) async fn time_reloads(&self, name: &str, value: &str) -> Result<Duration> {
        let asked = SystemTime::now();
        self.settle(&self.set_secret(name, value).await?).await?;
        Ok(self.last_stamp(name, value).await?.duration_since(asked)?)
    }

    /// From migrating one reader to a new commit to the start of that commit's reload block.
    pub(crate) async fn time_migration(&self, name: &str, label: &str) -> Result<Duration> {
        let count = self.client.unit(name).await?.count;
        let block = format!("```shell {{phase=reload}}\n{}\n```\n", stamp(label));
        let text = unit(name, count, true).replacen("```shell", &format!("{block}```shell"), 1);
        let upload = PodUpload::new(vec![SourceFile::new(format!("{name}.md"), text)]);
        self.settle(&self.client.apply(name, &upload).await?).await?;
        let asked = SystemTime::now();
        let outcome = self.client.migrate(&format!("{name}/0"), None).await?;
        let running = stamped(self.follow(&outcome.deployments).await?.0, label).await?;
        self.settle(&outcome).await?;
        Ok(running.duration_since(asked)?)
    }

    async fn set_secret(&self, name: &str, value: &str) -> Result<Outcome> {
        let data = Sensitive::new(json!({ "value": value }).to_string());
        Ok(self.client.set_secret(name, &data).await?)
    }

    async fn settle(&self, outcome: &Outcome) -> Result<()> {
        let waiting = async { Ok(self.client.wait(outcome, |_| {}).await?) };
        patiently("Pods' deployments", waiting).await.map(drop)
    }

    async fn follow(&self, deployments: &[String]) -> Result<Deployment> {
        let id = deployments.first().context("Pods made no deployment")?;
        let mut options = LogOptions::default();
        options.follow = true;
        let lines = self.client.logs(id, &options).await?;
        Ok(Deployment(lines.map_ok(|line| line.text).err_into().boxed()))
    }
}

fn upload(name: &str, count: u32, reads_secret: bool) -> PodUpload {
    PodUpload::new(vec![SourceFile::new(format!("{name}.md"), unit(name, count, reads_secret))])
}

pub(crate) fn unit(name: &str, count: u32, reads_secret: bool) -> String {
    let (grant, phase, first_block) = if reads_secret {
        let value = format!("$(pci get +/secret/{name}/data.value)");
        (format!("+/secret/{name}"), "reload", stamp(&value))
    } else {
        (String::new(), "initial", stamp(name))
    };
    format!(
        "\
```yaml
name: {name}
kind: instance
count: {count}
zone: +/zone/local
shape: +/shape/small
vpc: +/vpc/vpc
subnet: +/subnet/primary
image: +/image/host
secrets: [{grant}]
```

```shell {{phase={phase}}}
{first_block}
```

```shell {{service=main}}
{SERVICE}
```
"
    )
}
