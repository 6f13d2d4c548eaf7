//! `xtask` inside the rig: starts the host's command and relays its streams and status.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::thread;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::ioctl_fionread;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::wire::{self, Kind};

/// The name that QEMU gives the port.
pub(super) const PORT: &str = "pods-rig";

pub(crate) fn serve() -> Result<()> {
    let port = open_port()?;
    // A write waits until the host is connected, where a read would report the end.
    wire::send(&port, Kind::Ready, &[])?;
    let mut command = receive_command(&port)?;

    // `command` keeps the writing ends, so the pipes never hang up and only the exit ends a relay.
    let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
    let status = match command.stdin(Stdio::piped()).stdout(stdout_end).stderr(stderr_end).spawn() {
        Ok(mut child) => {
            let (input, stdin) = (port.try_clone()?, child.stdin.take());
            thread::spawn(move || relay_input(&input, stdin));
            relay_output(&port, child, [(Kind::Stdout, &stdout), (Kind::Stderr, &stderr)])?
        }
        Err(error) => {
            let (message, status) = super::not_started(&command, &error);
            wire::send(&port, Kind::Stderr, format!("rig: {message}\n").as_bytes())?;
            status
        }
    };
    wire::send(&port, Kind::Exit, &status.into_raw().to_le_bytes())?;
    // Output may still be on its way. The host ends the machine once it has all of it.
    loop {
        thread::park();
    }
}

fn open_port() -> Result<File> {
    for port in fs::read_dir("/sys/class/virtio-ports").into_iter().flatten().flatten() {
        if fs::read_to_string(port.path().join("name")).is_ok_and(|name| name.trim() == PORT) {
            let device = Path::new("/dev").join(port.file_name());
            return Ok(File::options().read(true).write(true).open(device)?);
        }
    }
    bail!("this is not the rig: there is no port named {PORT}")
}

fn receive_command(port: &File) -> Result<Command> {
    let mut command = Command::new(OsString::from_vec(wire::receive(port)?.1));
    command.env_clear();
    loop {
        let (kind, body) = wire::receive(port)?;
        match kind {
            Kind::Argument => command.arg(OsStr::from_bytes(&body)),
            Kind::Variable => {
                let at = body.iter().position(|&it| it == b'=').context("a nameless variable")?;
                command.env(OsStr::from_bytes(&body[..at]), OsStr::from_bytes(&body[at + 1..]))
            }
            Kind::Start => {
                command.current_dir(OsStr::from_bytes(&body));
                return Ok(command);
            }
            _ => bail!("the host sent {kind:?} before the command"),
        };
    }
}

/// It reads on after the input has ended, as a full port takes no more pulses.
fn relay_input(port: &File, mut stdin: Option<ChildStdin>) -> io::Result<()> {
    loop {
        if let (Kind::Stdin, bytes) = wire::receive(port)? {
            stdin.take_if(|it| bytes.is_empty() || it.write_all(&bytes).is_err());
        }
    }
}

/// Relays what is written until the child exits. What it leaves running is not waited for.
fn relay_output(
    port: &File,
    mut child: Child,
    pipes: [(Kind, &PipeReader); 2],
) -> Result<ExitStatus> {
    let exit = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
    loop {
        let [stdout, stderr] = pipes.map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN));
        poll(&mut [stdout, stderr, PollFd::new(&exit, PollFlags::IN)], None)?;
        let status = child.try_wait()?;
        for (kind, mut pipe) in pipes {
            let mut bytes = vec![0; ioctl_fionread(pipe)?.try_into()?];
            if !bytes.is_empty() {
                pipe.read_exact(&mut bytes)?;
                wire::send(port, kind, &bytes)?;
            }
        }
        if let Some(status) = status {
            return Ok(status);
        }
    }
}
