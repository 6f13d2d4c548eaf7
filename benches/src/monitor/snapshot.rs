//! How each monitor is told to save a guest that echoes on vsock, and to restore it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::contender::{Contender, Extras, Kind};
use super::files::Machine;

const ECHO_PORT: u32 = 52;
const JOB: &str = "echo_port=52";
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_micros(200);

impl Contender {
    pub(super) async fn save(&self, machine: &Machine) -> Result<()> {
        let [vsock, api, state, memory] =
            ["vsock", "api", "state", "memory"].map(|it| self.path(it));
        if self.kind == Kind::Pods {
            let (listener, file) = (UnixListener::bind(vsock)?, File::create(state)?);
            let config = json!({ "vsock": forwarding(&listener)?, "save_fd": inherited(&file)? });
            let mut guest = self.start_with(machine, JOB, &Extras { config, api: None })?;
            guest.reports_until("listening").await?;
            return guest.end_by(Signal::USR1).await;
        }
        let config = json!({ "vsock": { "guest_cid": 3, "uds_path": vsock } });
        let mut guest = self.start_with(machine, JOB, &Extras { config, api: Some(&api) })?;
        guest.reports_until("listening").await?;
        request(&api, "PATCH /vm", &json!({ "state": "Paused" }))?;
        let files = json!({ "snapshot_path": state, "mem_file_path": memory });
        request(&api, "PUT /snapshot/create", &files)?;
        guest.stop().await
    }

    /// From starting the process to the echo of a first line.
    pub(super) async fn time_restore(&self, machine: &Machine) -> Result<Duration> {
        let [vsock, api, state, memory] =
            ["vsock", "api", "state", "memory"].map(|it| self.path(it));
        [&vsock, &api].iter().for_each(|socket| _ = fs::remove_file(socket));
        let (guest, mut stream);
        if self.kind == Kind::Pods {
            let (listener, file) = (UnixListener::bind(&vsock)?, File::open(state)?);
            let restore = json!({ "snapshot_fd": inherited(&file)?, "trusted": true });
            let config = json!({
                "vsock": forwarding(&listener)?, "restore": restore, "kernel": "", "command_line": "",
            });
            guest = self.start_with(machine, "", &Extras { config, api: None })?;
            stream = connect(&vsock)?;
        } else {
            guest = self.start_empty(&api)?;
            let memory = json!({ "backend_type": "File", "backend_path": memory });
            let load = json!({ "snapshot_path": state, "mem_backend": memory, "resume_vm": true });
            request(&api, "PUT /snapshot/load", &load)?;
            stream = connect(&vsock)?;
            ask(&mut stream, &format!("CONNECT {ECHO_PORT}\n"), "OK ")?;
        }
        ask(&mut stream, "ping\n", "ping")?;
        let time = guest.age();
        guest.stop().await.map(|()| time)
    }
}

fn inherited(file: impl AsFd) -> Result<i32> {
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file.as_fd().as_raw_fd())
}

fn forwarding(listener: &UnixListener) -> Result<Value> {
    Ok(json!({ "listener_fd": inherited(listener)?, "guest_port": ECHO_PORT }))
}

/// Firecracker makes its sockets itself, and does not say when.
fn connect(socket: &Path) -> Result<BufReader<UnixStream>> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Ok(stream) = UnixStream::connect(socket) {
            stream.set_read_timeout(Some(PATIENCE))?;
            return Ok(BufReader::new(stream));
        }
        std::thread::sleep(RETRY);
    }
    bail!("nothing listens on {}", socket.display())
}

fn ask(stream: &mut BufReader<UnixStream>, text: &str, expected: &str) -> Result<()> {
    stream.get_mut().write_all(text.as_bytes())?;
    let mut answer = String::new();
    stream.read_line(&mut answer)?;
    let rest = String::from_utf8_lossy(stream.buffer());
    ensure!(answer.starts_with(expected), "{text:?} was answered with {answer:?} {rest}");
    Ok(())
}

fn request(api: &Path, route: &str, body: &Value) -> Result<()> {
    let body = body.to_string();
    let text = format!("{route} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    ask(&mut connect(api)?, &text, "HTTP/1.1 204")
}
