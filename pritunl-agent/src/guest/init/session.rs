//! One command that the host runs in the guest.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use rustix::io::{ioctl_fionbio, ioctl_fionread};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::link::Link;
use crate::ExecRequest;
use crate::guest::executor::Carried;
use crate::guest::poll::{Ready, Transfer, Watch};
use crate::guest::process::{Child, signal_group};
use crate::protocol::{CHUNK_WINDOW, GuestMessage, MAX_CHUNK};

/// More than a terminal holds. It cannot be asked how much that is.
const TERMINAL_BUFFER: u64 = 128 << 10;
const CTRL_D: u8 = 4;

pub(super) struct Session {
    id: u32,
    child: Child,
    status: Option<i32>,
    is_terminal: bool,
    stdin: Option<File>,
    input: VecDeque<Vec<u8>>,
    input_closed: bool,
    mid_line: bool,
    outputs: Vec<Stream>,
    window: usize,
}

struct Stream {
    file: File,
    message: fn(u32, Vec<u8>) -> GuestMessage,
    /// Once the command has ended, how much of its output may still be here.
    left: Option<u64>,
}

impl Session {
    pub(super) fn start(id: u32, request: &ExecRequest, carried: &Carried) -> io::Result<Self> {
        let (program, arguments) = request.command.split_first().ok_or(ErrorKind::NotFound)?;
        let mut command = carried.command(program);
        command.args(arguments);
        let stream = |fd: OwnedFd, message: fn(_, _) -> _| {
            ioctl_fionbio(&fd, true).map(|()| Stream { file: fd.into(), message, left: None })
        };
        let (stdin, outputs) = if let Some(terminal) = &request.terminal {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let master = openpt(flags)?;
            unlockpt(&master)?;
            tcsetwinsize(&master, size(terminal.rows, terminal.columns))?;
            let slave = ioctl_tiocgptpeer(&master, flags)?;
            command.env("TERM", &terminal.term);
            command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
            (master.try_clone()?, vec![stream(master, GuestMessage::Stdout)?])
        } else {
            let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
            command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
            let stdout = stream(stdout.0.into(), GuestMessage::Stdout)?;
            (stdin.1.into(), vec![stdout, stream(stderr.0.into(), GuestMessage::Stderr)?])
        };
        ioctl_fionbio(&stdin, true)?;

        let is_terminal = request.terminal.is_some();
        #[allow(unsafe_code)]
        // SAFETY: the hook only makes system calls; it takes no lock and does not allocate.
        unsafe {
            command.pre_exec(move || {
                setsid()?;
                if is_terminal {
                    ioctl_tiocsctty(rustix::stdio::stdin())?;
                }
                Ok(())
            });
        }
        Ok(Self {
            id,
            child: Child::spawn(command)?,
            status: None,
            is_terminal,
            stdin: Some(stdin.into()),
            input: VecDeque::new(),
            input_closed: false,
            mid_line: false,
            outputs,
            window: CHUNK_WINDOW,
        })
    }

    pub(super) fn owns(&self, pid: Pid) -> bool {
        self.status.is_none() && self.child.pid() == pid
    }

    pub(super) fn write(&mut self, data: Vec<u8>) {
        if let Some(last) = data.last() {
            self.mid_line = !b"\r\n".contains(last);
            self.input.push_back(data);
        }
    }

    pub(super) fn close_input(&mut self) {
        self.input_closed = true;
        if self.is_terminal {
            // In the middle of a line, the first one only hands that line over.
            self.input.push_back(vec![CTRL_D; 1 + usize::from(self.mid_line)]);
        }
    }

    pub(super) fn resize(&self, rows: u16, columns: u16) {
        if let Some(master) = self.outputs.first().filter(|_| self.is_terminal) {
            let _ = tcsetwinsize(&master.file, size(rows, columns));
        }
    }

    pub(super) fn output_taken(&mut self, chunks: usize) {
        self.window = self.window.saturating_add(chunks).min(CHUNK_WINDOW);
    }

    pub(super) fn hang_up(&self) {
        if self.status.is_none() {
            signal_group(self.child.pid(), Signal::HUP);
        }
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.status.is_none() {
            watch.readable(&self.child);
        }
        if let Some(stdin) = self.stdin.as_ref().filter(|_| !self.input.is_empty()) {
            watch.writable(stdin);
        }
        if self.window > 0 {
            self.outputs.iter().for_each(|stream| watch.readable(&stream.file));
        }
    }

    /// Returns whether the session goes on. Pipes that outlast it are moved to `abandoned`.
    pub(super) fn advance(
        &mut self,
        ready: &Ready,
        link: &mut Link,
        abandoned: &mut Vec<File>,
    ) -> bool {
        if self.status.is_none()
            && ready.has(&self.child)
            && let Some(status) = self.child.try_wait()
        {
            self.status = status.code().or(status.signal().map(|signal| 128 + signal));
            self.stdin = None;
            for stream in &mut self.outputs {
                let in_pipe = || ioctl_fionread(&stream.file).unwrap_or(0);
                stream.left = Some(if self.is_terminal { TERMINAL_BUFFER } else { in_pipe() });
            }
        }
        self.feed(link);
        self.relay(ready, link);

        let Some(status) = self.status else { return true };
        if self.outputs.iter().any(|stream| stream.left != Some(0)) {
            return true;
        }
        link.send(&GuestMessage::Exited(self.id, status));
        if !self.is_terminal {
            abandoned.extend(self.outputs.drain(..).map(|stream| stream.file));
        }
        false
    }

    /// Input that the command no longer takes is acknowledged and dropped.
    fn feed(&mut self, link: &mut Link) {
        while let Some(chunk) = self.input.front_mut() {
            match self.stdin.as_mut().map(|stdin| stdin.write(chunk).into()) {
                Some(Transfer::Later) => return,
                Some(Transfer::Bytes(count)) if count < chunk.len() => drop(chunk.drain(..count)),
                Some(Transfer::Closed) => self.stdin = None,
                Some(Transfer::Bytes(_)) | None => {
                    self.input.pop_front();
                    link.send(&GuestMessage::InputTaken(self.id));
                }
            }
        }
        if self.input_closed {
            self.stdin = None;
        }
    }

    fn relay(&mut self, ready: &Ready, link: &mut Link) {
        // Taking turns keeps a flood on one stream from using every opening of the window.
        self.outputs.reverse();
        self.outputs.retain_mut(|stream| {
            while self.window > 0 && stream.left.map_or(ready.has(&stream.file), |left| left > 0) {
                let mut chunk = vec![0; MAX_CHUNK];
                match stream.file.read(&mut chunk).into() {
                    Transfer::Bytes(count) => {
                        chunk.truncate(count);
                        stream.left = stream.left.map(|left| left.saturating_sub(count as u64));
                        self.window -= 1;
                        link.send(&(stream.message)(self.id, chunk));
                    }
                    Transfer::Later if stream.left.is_none() => break,
                    Transfer::Later => stream.left = Some(0),
                    Transfer::Closed => return false,
                }
            }
            true
        });
    }
}

fn size(rows: u16, columns: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}
