//! One test's own state folder and, under root, its own network and mount namespaces.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use pritunl_api::{Client, DeploymentStatus, Status};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use rustix::thread::UnshareFlags;
use serde_json::Value;
use tempfile::TempDir;

const NOBODY: u32 = 65_534;
/// Not a measure of speed: it turns a hang into a failure.
const PATIENCE_SECONDS: u64 = 600;

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Fails in CI, and elsewhere prints a warning that no test runner hides.
fn not_run(lacking: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test needs {lacking}");
    let name = std::thread::current().name().unwrap().to_owned();
    let _ = writeln!(std::io::stderr(), "\nNOT RUN: {name} needs {lacking}");
}

/// A variable that `cargo xtask ci` sets.
pub(crate) fn needed(variable: &str) -> Option<String> {
    std::env::var(variable).inspect_err(|_| not_run(variable)).ok()
}

pub(crate) struct Lab {
    folder: TempDir,
    program: PathBuf,
    user: Option<u32>,
}

/// What a command did.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts exit status 1, with each of these on standard error.
    #[track_caller]
    pub(crate) fn fails(self, expected: &[&str]) {
        assert_eq!(self.status, Some(1), "{}{}", self.stdout, self.stderr);
        for text in expected {
            assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        }
    }
}

impl Lab {
    /// Acts as whoever runs the tests.
    #[allow(unsafe_code)]
    pub(crate) fn new() -> Self {
        if is_root() {
            let own = UnshareFlags::FS | UnshareFlags::NEWNS | UnshareFlags::NEWNET;
            // SAFETY: only unsharing the descriptor table can be unsound, and that is not asked for.
            unsafe { rustix::thread::unshare_unsafe(own) }.unwrap();
            mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
            host("ip link set lo up");
        }
        let folder = tempfile::Builder::new().prefix("pods-test").tempdir().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        Self { folder, program: env!("CARGO_BIN_EXE_pods").into(), user: None }
    }

    /// `None`, and a warning, unless the tests run as root.
    pub(crate) fn as_root() -> Option<Self> {
        if !is_root() {
            not_run("root");
        }
        is_root().then(Self::new)
    }

    /// Acts as a user who is not root. Under root that is `nobody`, with this in `/etc/subuid`.
    pub(crate) fn as_ordinary_user(subordinate_ids: &str) -> Self {
        let mut lab = Self::new();
        if is_root() {
            lab.replace_host_file("/etc/subuid", subordinate_ids);
            lab.replace_host_file("/etc/subgid", subordinate_ids);
            // The build folder may be closed to others. A copy made here could be busy when run.
            let copy = lab.path("pods");
            run(Command::new("install").arg(&lab.program).arg(&copy), b"").ok();
            chown(lab.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            (lab.program, lab.user) = (copy, Some(NOBODY));
        }
        lab
    }

    /// For this test's mount namespace only.
    pub(crate) fn replace_host_file(&self, path: &str, text: &str) {
        assert!(is_root());
        mount_bind(self.write(&path.replace('/', "_"), text), path).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Deeper than a socket address can name, and with what mount options would trip over.
    pub(crate) fn home(&self) -> PathBuf {
        self.path(&format!("state, {}:/home", "deep ".repeat(20)))
    }

    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn edit(&self, name: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(from), "no {from:?} in {name}");
        self.write(name, text.replace(from, to));
    }

    pub(crate) fn copy_example(&self, name: &str) {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
        for file in examples.join(name).read_dir().unwrap().flatten() {
            self.write(
                &format!("{name}/{}", file.file_name().display()),
                fs::read(file.path()).unwrap(),
            );
        }
    }

    /// Writes `POD/NAME.md`. Its YAML ends at line 9 plus the lines of `yaml`.
    pub(crate) fn unit(&self, path: &str, yaml: &str, blocks: &str) {
        let name = path.rsplit('/').next().unwrap();
        let count = if yaml.contains("count:") { "#" } else { "count: 1" };
        let text = format!(
            "```yaml\nname: {name}\nkind: instance\n{count}\nzone: +/zone/local\n\
             shape: +/shape/small\nvpc: +/vpc/vpc\nsubnet: +/subnet/primary\n\
             image: +/image/host\n{yaml}```\n{blocks}"
        );
        self.write(&format!("{path}.md"), text);
    }

    /// `pods` with these arguments, which are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.command_within(PATIENCE_SECONDS, arguments)
    }

    pub(crate) fn command_within(&self, seconds: u64, arguments: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--foreground", &seconds.to_string()]).arg(&self.program);
        command.args(arguments.split_whitespace());
        command.env("PODS_HOME", self.home()).current_dir(self.folder.path());
        command.env("PODS_RUNTIME", crate::RUNTIME);
        command.env("PODS_EMULATE", (crate::RUNTIME == "qemu").to_string());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub(crate) fn pods(&self, arguments: &str) -> Ran {
        self.pods_with_input(arguments, b"")
    }

    pub(crate) fn pods_with_input(&self, arguments: &str, input: &[u8]) -> Ran {
        run(&mut self.command(arguments), input)
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.pods(&format!("{arguments} --json")).ok()).unwrap()
    }

    /// Runs a script in a guest.
    pub(crate) fn try_sh(&self, target: &str, script: &str) -> Ran {
        run(self.command(&format!("exec {target} -- bash -c")).arg(script), b"")
    }

    #[track_caller]
    pub(crate) fn sh(&self, target: &str, script: &str) -> String {
        self.try_sh(target, script).ok().trim_end().to_owned()
    }

    /// Follows a deployment's logs up to the first line that has `text`.
    #[track_caller]
    pub(crate) fn logs_until(&self, target: &str, text: &str) -> Vec<String> {
        Running::start(&mut self.command(&format!("logs --follow {target}"))).read_until(text)
    }

    /// Waits for a status that passes the test.
    pub(crate) fn status_when(&self, wanted: impl Fn(&Status) -> bool) -> Status {
        Self::status_in(&self.home(), wanted)
    }

    pub(crate) fn status_in(home: &Path, wanted: impl Fn(&Status) -> bool) -> Status {
        let folder = fs::File::open(home).unwrap();
        let socket = format!("/proc/self/fd/{}/api.sock", std::os::fd::AsRawFd::as_raw_fd(&folder));
        let client = Client::new(socket, "default");
        let watch = async {
            let mut status = client.status().await.unwrap();
            while !wanted(&status) {
                let patience = std::time::Duration::from_secs(PATIENCE_SECONDS);
                let newer =
                    tokio::time::timeout(patience, client.status_after(status.revision)).await;
                status = newer.unwrap_or_else(|_| panic!("stuck at {status:#?}")).unwrap();
            }
            status
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(watch)
    }

    pub(crate) fn deployment_when(
        &self,
        name: &str,
        wanted: impl Fn(&DeploymentStatus) -> bool,
    ) -> DeploymentStatus {
        let find = |status: &Status| {
            status.deployments().find(|it| it.name == name && wanted(it)).cloned()
        };
        find(&self.status_when(|status| find(status).is_some())).unwrap()
    }

    pub(crate) fn deployment(&self, name: &str) -> DeploymentStatus {
        self.deployment_when(name, |_| true)
    }

    pub(crate) fn address(&self, name: &str) -> String {
        self.deployment(name).private_ips[0].to_string()
    }

    pub(crate) fn daemon_pid(&self) -> u32 {
        self.status_when(|_| true).daemon.pid
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let down = self.pods("down");
        if std::thread::panicking() {
            let log = fs::read_to_string(self.home().join("daemon.log")).unwrap_or_default();
            let _ = writeln!(std::io::stderr(), "daemon.log:\n{log}");
        } else {
            down.ok();
        }
    }
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Ran {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command that refuses early does not read it all.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Runs a script on this test's host.
#[track_caller]
pub(crate) fn host(script: &str) -> String {
    run(Command::new("sh").args(["-ec", &format!("PATH=$PATH:/usr/sbin; {script}")]), b"").ok()
}

/// A command in the background, which ends with the test.
pub(crate) struct Running {
    child: Child,
    stdout: BufReader<std::process::ChildStdout>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub(crate) fn read_until(&mut self, text: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for line in self.stdout.by_ref().lines() {
            lines.push(line.unwrap());
            if lines.last().unwrap().contains(text) {
                return lines;
            }
        }
        panic!("no {text:?} in {lines:#?}");
    }

    pub(crate) fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// All that it prints from here to its end.
    pub(crate) fn rest(&mut self) -> Vec<String> {
        self.stdout.by_ref().lines().map(Result::unwrap).collect()
    }

    pub(crate) fn end(&mut self, signal: Signal) -> Option<i32> {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end(Signal::TERM);
    }
}

/// The body of the reply, which must be a success.
#[track_caller]
pub(crate) fn http(address: &str, method: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address.parse::<SocketAddr>().unwrap()).unwrap();
    let request = format!("{method} / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let reply = std::io::read_to_string(stream).unwrap();
    assert!(reply.split(' ').nth(1) == Some("200"), "{reply}");
    reply.split_once("\r\n\r\n").unwrap().1.trim().to_owned()
}

/// Kills a process that the test started, unless it has ended, and waits until it has.
pub(crate) fn kill(pid: u32) {
    let pid = Pid::from_raw(pid.cast_signed()).unwrap();
    let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { return };
    let _ = pidfd_send_signal(&process, Signal::KILL);
    poll(&mut [PollFd::new(&process, PollFlags::IN)], None).unwrap();
}

/// A process and all below it.
pub(crate) fn family(pid: u32) -> Vec<u32> {
    let tasks = Path::new(&format!("/proc/{pid}/task")).read_dir().into_iter().flatten().flatten();
    let lists = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok());
    let children = lists.collect::<Vec<_>>().join(" ");
    let below = children.split_whitespace().flat_map(|child| family(child.parse().unwrap()));
    [pid].into_iter().chain(below).collect()
}

/// A process that has ended but whose parent has not collected it yet is not running.
pub(crate) fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// The mounts, links, routes, rules and settings of this test's host.
pub(crate) fn host_state() -> String {
    let rules = if is_root() { "nft list ruleset" } else { "true" };
    host(&format!(
        "cat /proc/self/mountinfo /proc/sys/net/ipv4/ip_forward; ip -o link; ip route; {rules}"
    ))
}

/// A `service` block that answers each TCP connection and UDP datagram on `port` with the address
/// that it came from, and a block that waits for it to listen.
pub(crate) fn echo_service(port: u16) -> String {
    format!(
        r#"
```python {{service=echo-{port}}}
import select, socket
udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
udp.bind(("::", {port}))
tcp = socket.create_server(("::", {port}), family=socket.AF_INET6, dualstack_ipv6=True)
name = lambda peer: peer[0].removeprefix("::ffff:").encode()
while True:
    if udp in select.select([udp, tcp], [], [])[0]:
        peer = udp.recvfrom(99)[1]
        udp.sendto(name(peer), peer)
    else:
        client, peer = tcp.accept()
        client.sendall(name(peer))
        client.close()
```

```shell {{phase=reboot}}
until cat < /dev/tcp/127.0.0.1/{port} > /dev/null; do sleep 0.05; done 2> /dev/null
```
"#
    )
}

impl Lab {
    /// Whether a guest's connection to `closed` is dropped. Silence is told from slowness by a
    /// later connection over the same path, to `open`, being answered first.
    pub(crate) fn is_dropped(&self, from: &str, closed: (&str, u16), open: (&str, u16)) -> bool {
        let script = r#"
import select, socket, sys
closed = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
closed.setblocking(False)
closed.connect_ex((sys.argv[1], int(sys.argv[2])))
assert socket.create_connection((sys.argv[3], sys.argv[4])).recv(99)
print("answered" if select.select([], [closed], [], 0)[1] else "dropped")
"#;
        let arguments =
            format!("exec {from} -- python3 - {} {} {} {}", closed.0, closed.1, open.0, open.1);
        self.pods_with_input(&arguments, script.as_bytes()).ok().trim() == "dropped"
    }
}
