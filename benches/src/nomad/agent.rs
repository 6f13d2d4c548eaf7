//! A development agent of Nomad, running `raw_exec` tasks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use futures_util::stream;
use hyper::Method;
use nix::mount::{MntFlags, umount2};
use nix::sys::stat::Mode;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::api::call;
use super::cgroups;
use crate::processes::Processes;
use crate::workload::{SERVICE, patiently, stamp, stamped, until};

const MILLISECOND: u64 = 1_000_000;

pub(super) struct Nomad {
    agent: Child,
    pid: i32,
    log: PathBuf,
    data: PathBuf,
    /// Tasks print their timestamps into this pipe, since a change script has no log.
    stamp_pipe: PathBuf,
    stamps: Lines<BufReader<pipe::Receiver>>,
    cgroups: Vec<PathBuf>,
    /// For its plugins' sockets, which need a short path.
    _sockets: TempDir,
}

impl Nomad {
    /// Call [`ready`](Self::ready) next, and [`stop`](Self::stop) whatever happens.
    pub(super) fn spawn(program: &Path, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let [config, log, data, stamp_pipe] =
            ["agent.hcl", "log", "data", "stamps"].map(|it| folder.join(it));
        fs::write(&config, include_str!("agent.hcl"))?;
        nix::unistd::mkfifo(&stamp_pipe, Mode::S_IRWXU)?;
        let stamps = pipe::OpenOptions::new().read_write(true).open_receiver(&stamp_pipe)?;
        let (output, sockets, cgroups) = (File::create(&log)?, TempDir::new()?, cgroups::absent());
        let agent = Command::new(program)
            .args(["agent", "-dev", "-config"])
            .arg(config)
            .arg("-data-dir")
            .arg(&data)
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("TMPDIR", sockets.path())
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let pid = agent.id().context("Nomad ended at once")?.try_into()?;
        let stamps = BufReader::new(stamps).lines();
        Ok(Self { agent, pid, log, data, stamp_pipe, stamps, cgroups, _sockets: sockets })
    }

    pub(super) async fn ready(&mut self) -> Result<()> {
        until("Nomad to start", async || {
            if let Some(status) = self.agent.try_wait()? {
                bail!("it ended with {status}:\n{}", fs::read_to_string(&self.log)?);
            }
            let nodes = call(Method::GET, "nodes", None).await.unwrap_or_default();
            Ok(nodes[0]["Status"] == "ready" && nodes[0]["Drivers"]["raw_exec"]["Healthy"] == true)
        })
        .await
    }

    /// A development agent stops its tasks as it leaves.
    pub(super) async fn stop(mut self) -> Result<()> {
        if let Some(pid) = self.agent.id().and(Pid::from_raw(self.pid)) {
            kill_process(pid, Signal::INT)?;
        }
        patiently("Nomad to stop", async { Ok(self.agent.wait().await?) }).await?;
        self.unmount_task_folders();
        cgroups::remove(&self.cgroups)
    }

    /// The agent may exit before it has unmounted these, and then its folder cannot be removed.
    fn unmount_task_folders(&self) {
        for allocation in self.data.join("alloc").read_dir().into_iter().flatten().flatten() {
            for folder in ["main/secrets", "main/private"] {
                let _ = umount2(&allocation.path().join(folder), MntFlags::MNT_DETACH);
            }
        }
    }

    pub(super) fn pid(&self) -> i32 {
        self.pid
    }

    fn processes(&self) -> Result<Processes> {
        Ok(Processes::all()?.split_at(self.pid).0)
    }

    /// Submits a job of `count` tasks, and waits until they run.
    pub(super) async fn run(&self, name: &str, count: u32) -> Result<()> {
        call(Method::PUT, "jobs", Some(&self.job(name, count, &[]))).await?;
        self.settle(name, count).await
    }

    /// Waits until the job's tasks and their helpers are gone. It must be the only job.
    pub(super) async fn remove(&self, name: &str) -> Result<()> {
        call(Method::DELETE, &format!("job/{name}?purge=true"), None).await?;
        until("Nomad's tasks to end", async || Ok(self.processes()?.count() == 1)).await
    }

    /// From submitting a new job until the command of each of its tasks has begun.
    pub(super) async fn time_start_and_remove(
        &mut self,
        name: &str,
        count: u32,
    ) -> Result<Duration> {
        let job = self.job(name, count, &[]);
        let asked = SystemTime::now();
        call(Method::PUT, "jobs", Some(&job)).await?;
        let mut running = asked;
        for _ in 0..count {
            running = running.max(self.stamped(name).await?);
        }
        self.settle(name, count).await?;
        self.remove(name).await?;
        Ok(running.duration_since(asked)?)
    }

    /// Starts a task whose change script prints the job's variable.
    pub(super) async fn run_reader(&self, name: &str) -> Result<()> {
        let text = r#"{{ with nomadVar "nomad/jobs/NAME" }}{{ .value }}{{ end }}"#;
        let template = json!({
            "EmbeddedTmpl": text.replace("NAME", name),
            "DestPath": "local/value",
            "Splay": 0,
            "Wait": { "Min": MILLISECOND, "Max": MILLISECOND },
            "ChangeMode": "script",
            "ChangeScript": {
                "Command": "/bin/bash",
                "Args": ["-c", stamp_into_pipe(r#"$(cat "$NOMAD_TASK_DIR/value")"#)],
                "Timeout": 30_000 * MILLISECOND,
            },
        });
        set_variable(name, name).await?;
        call(Method::PUT, "jobs", Some(&self.job(name, 1, &[template]))).await?;
        self.settle(name, 1).await
    }

    /// From changing the reader's variable to the start of the change script that sees `value`.
    pub(super) async fn time_reload(&mut self, reader: &str, value: &str) -> Result<Duration> {
        let asked = SystemTime::now();
        set_variable(reader, value).await?;
        Ok(self.stamped(value).await?.duration_since(asked)?)
    }

    fn job(&self, name: &str, count: u32, templates: &[Value]) -> Value {
        let script = format!("{}; {SERVICE}", stamp_into_pipe(name));
        let task = json!({
            "Name": "main",
            "Driver": "raw_exec",
            "Config": { "command": "/bin/bash", "args": ["-c", script] },
            "Env": { "STAMPS": self.stamp_pipe },
            "Resources": { "CPU": 20, "MemoryMB": 64 },
            "Templates": templates,
        });
        // Without a rolling update to watch over, Nomad has less to do.
        let group = json!({
            "Name": "main", "Count": count, "Update": { "MaxParallel": 0 }, "Tasks": [task],
        });
        json!({ "Job": { "ID": name, "Type": "service", "TaskGroups": [group] } })
    }

    async fn stamped(&mut self, label: &str) -> Result<SystemTime> {
        let lines = stream::try_unfold(&mut self.stamps, async |lines| {
            Ok(lines.next_line().await?.map(|line| (line, lines)))
        });
        stamped(lines, label).await.context("Nomad's task did not report")
    }

    async fn settle(&self, name: &str, count: u32) -> Result<()> {
        until("Nomad's tasks to run", async || {
            let summary = call(Method::GET, &format!("job/{name}/summary"), None).await?;
            Ok(summary["Summary"]["main"]["Running"] == count)
        })
        .await
    }
}

async fn set_variable(job: &str, value: &str) -> Result<()> {
    let variable = json!({ "Items": { "value": value } });
    call(Method::PUT, &format!("var/nomad/jobs/{job}"), Some(&variable)).await.map(drop)
}

fn stamp_into_pipe(label: &str) -> String {
    format!(r#"{} > "$STAMPS""#, stamp(label))
}
