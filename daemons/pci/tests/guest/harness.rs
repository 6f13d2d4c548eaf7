//! Boots the real `pci` as PID 1 of namespaces and a root that the test makes.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::process::{Child, Command};
use std::time::Duration;

use pritunl_agent::{
    Agent, Assignment, Boot, Event, Events, ExecEvent, ExecOutput, ExecRequest, Exit, LogLine,
    Status,
};
use pritunl_resolve::View;
use pritunl_spec::{Block, Language, Phase};
use tempfile::TempDir;
use tokio::net::UnixStream;

pub(crate) fn sh(phase: Phase, code: &str) -> Block {
    Block::new(Language::Shell, phase, code)
}

/// A view whose `+/instance/self/name` is `name`.
pub(crate) fn view(name: &str) -> View {
    let instance = serde_json::json!({"name": name, "roles": ["a", "b"]});
    serde_json::from_value(serde_json::json!({"own": {"instance": instance}})).unwrap()
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("the guest is stuck")
}

/// A deployment: a root that outlasts its boots.
pub(crate) struct Machine {
    folder: TempDir,
    pub boot: Boot,
    pub assignment: Assignment,
    /// Shell code that runs in the new root just before `pci`.
    pub prepare: &'static str,
}

impl Machine {
    /// The blocks are at lines 10, 20 and so on.
    pub(crate) fn new(blocks: impl IntoIterator<Item = Block>) -> Self {
        let blocks = blocks.into_iter().zip(1..).map(|(it, at)| it.with_line(10 * at)).collect();
        let mut assignment = Assignment::new(1, "commit", blocks, view("first"));
        // Longer than a test waits, so that a stop which needs SIGKILL fails it.
        assignment.stop_timeout = Duration::from_secs(600);
        let folder = tempfile::tempdir().unwrap();
        Self { folder, boot: Boot::new("Web_0"), assignment, prepare: "" }
    }

    pub(crate) async fn start(&self) -> (Init, Host) {
        let socket = self.folder.path().join("host.sock");
        let _ = std::fs::remove_file(&socket);
        let process = Command::new("unshare")
            .args(["--map-root-user", "--mount", "--pid", "--net", "--uts", "--ipc"])
            .args(["--kill-child", "sh", "-c", include_str!("enter.sh"), "enter"])
            .arg(self.folder.path())
            .args([env!("CARGO_BIN_EXE_pci"), self.prepare])
            .stdin(OwnedFd::from(UnixListener::bind(socket).unwrap()))
            .spawn()
            .expect("these tests need util-linux's unshare");
        (Init(process), self.attach().await)
    }

    pub(crate) async fn attach(&self) -> Host {
        let stream = UnixStream::connect(self.folder.path().join("host.sock")).await.unwrap();
        let (agent, events) = Agent::attach(stream, self.boot.clone(), self.assignment.clone());
        Host { agent, events, statuses: Vec::new(), lines: Vec::new(), requested: None }
    }

    pub(crate) fn change_view(&mut self, name: &str) -> Assignment {
        self.assignment.generation += 1;
        self.assignment.view = view(name);
        self.assignment.clone()
    }

    /// A file of the guest's.
    pub(crate) fn path(&self, path: &str) -> std::path::PathBuf {
        self.folder.path().join(path.trim_start_matches('/'))
    }
}

/// Dropping it cuts the guest's power.
pub(crate) struct Init(pub Child);

impl Drop for Init {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Host {
    pub agent: Agent,
    events: Events,
    pub statuses: Vec<Status>,
    pub lines: Vec<LogLine>,
    pub requested: Option<Exit>,
}

impl Host {
    async fn step(&mut self) -> Option<Exit> {
        let event = soon(self.events.next()).await.expect("the guest is gone");
        match event.unwrap() {
            Event::Status(status) => self.statuses.push(status),
            Event::Logs(lines) => self.lines.extend(lines),
            Event::Requested(exit) => self.requested = Some(exit),
            Event::Exiting(exit) => return Some(exit),
            other => panic!("unexpected {other:?}"),
        }
        None
    }

    pub(crate) async fn until(&mut self, done: impl Fn(&Self) -> bool) {
        while !done(self) {
            assert_eq!(self.step().await, None, "{:?}", self.lines);
        }
    }

    pub(crate) async fn status(&mut self, wanted: impl Fn(&Status) -> bool) -> Status {
        self.until(|host| host.statuses.last().is_some_and(&wanted)).await;
        self.statuses.last().unwrap().clone()
    }

    pub(crate) async fn settled(&mut self, generation: u64) -> Status {
        self.status(|status| status.settled == generation).await
    }

    pub(crate) async fn line(&mut self, text: &str) {
        self.until(|host| host.lines.iter().any(|line| line.text == text)).await;
    }

    pub(crate) fn printed(&self) -> Vec<&str> {
        self.lines.iter().map(|line| &*line.text).collect()
    }

    /// Waits for the guest to end.
    pub(crate) async fn exit(&mut self) -> Exit {
        loop {
            if let Some(exit) = self.step().await {
                assert!(soon(self.events.next()).await.is_none());
                return exit;
            }
        }
    }

    /// Runs shell code, and returns its output, errors and status.
    pub(crate) async fn run(&self, code: &str) -> (String, String, i32) {
        let (out, err, status) = collect(self.agent.exec(bash(code)).1).await;
        (String::from_utf8(out).unwrap(), err, status)
    }

    pub(crate) async fn output(&self, code: &str) -> String {
        let (out, err, status) = self.run(code).await;
        assert_eq!((&*err, status), ("", 0), "{code}: {out}");
        out
    }
}

pub(crate) fn bash(code: &str) -> ExecRequest {
    ExecRequest::new(["bash", "-c", code].map(String::from).into())
}

pub(crate) async fn collect(mut output: ExecOutput) -> (Vec<u8>, String, i32) {
    let (mut out, mut err) = (Vec::new(), Vec::new());
    loop {
        match soon(output.next()).await.expect("no exit status") {
            ExecEvent::Stdout(data) => out.extend(data),
            ExecEvent::Stderr(data) => err.extend(data),
            ExecEvent::Exited(status) => return (out, String::from_utf8(err).unwrap(), status),
            other => panic!("unexpected {other:?}"),
        }
    }
}
