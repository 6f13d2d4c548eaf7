//! Turns what processes print into log lines. A pipe is read for as long as anything holds it,
//! so a background process keeps its voice after its block has ended.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, fchmod};
use rustix::io::{ioctl_fionbio, ioctl_fionread};

use crate::Job;
use crate::guest::backlog::{AGENT, Backlog};
use crate::guest::poll::{Ready, Transfer, Watch};
use crate::protocol::MAX_LINE;

const READ_SIZE: usize = 16 << 10;

#[derive(Debug, Default)]
pub(in crate::guest) struct Output {
    pub backlog: Backlog,
    pipes: Vec<Pipe>,
}

impl Output {
    pub(in crate::guest) fn note(&mut self, text: &str) {
        self.backlog.push(AGENT, text.as_bytes());
    }

    /// The writing end of a pipe whose lines are logged as coming from `source`.
    pub(super) fn open(&mut self, job: Job, source: String) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&reader, true)?;
        // Servers reopen /dev/stdout after changing user.
        fchmod(&writer, Mode::from_raw_mode(0o622))?;
        let file = OwnedFd::from(reader).into();
        self.pipes.push(Pipe { file, job, source, line: Vec::new(), overlong: false });
        Ok(writer.into())
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match self.backlog.wait_until() {
            Some(until) => watch.until(Some(until)),
            None => self.pipes.iter().for_each(|pipe| watch.readable(&pipe.file)),
        }
    }

    pub(super) fn advance(&mut self, ready: &Ready) {
        self.pipes.retain_mut(|pipe| {
            let closed =
                ready.has(&pipe.file) && matches!(pipe.read(&mut self.backlog), Transfer::Closed);
            if closed {
                pipe.end_line(&mut self.backlog);
            }
            !closed
        });
    }

    /// Logs what a job has printed so far, so that it comes before what the next one prints.
    pub(super) fn catch_up(&mut self, job: Job) {
        let pipes = self.pipes.iter_mut().filter(|pipe| pipe.job == job);
        pipes.for_each(|pipe| pipe.catch_up(&mut self.backlog));
    }

    pub(in crate::guest) fn catch_up_all(&mut self) {
        self.pipes.iter_mut().for_each(|pipe| pipe.catch_up(&mut self.backlog));
    }
}

#[derive(Debug)]
struct Pipe {
    file: File,
    job: Job,
    source: String,
    line: Vec<u8>,
    /// The line was cut and logged, and the rest of it is being skipped.
    overlong: bool,
}

impl Pipe {
    fn read(&mut self, backlog: &mut Backlog) -> Transfer {
        let mut buffer = [0; READ_SIZE];
        let transfer = self.file.read(&mut buffer).into();
        if let Transfer::Bytes(count) = transfer {
            for piece in buffer[..count].split_inclusive(|&byte| byte == b'\n') {
                self.take(piece, backlog);
            }
        }
        transfer
    }

    fn take(&mut self, piece: &[u8], backlog: &mut Backlog) {
        let ends_line = piece.ends_with(b"\n");
        if self.overlong {
            self.overlong = !ends_line;
            return;
        }
        self.line.extend_from_slice(piece);
        if ends_line || self.line.len() >= MAX_LINE {
            self.end_line(backlog);
            self.overlong = !ends_line;
        }
    }

    fn end_line(&mut self, backlog: &mut Backlog) {
        if !self.line.is_empty() {
            let text = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
            backlog.push(&self.source, text.strip_suffix(b"\r").unwrap_or(text));
            self.line.clear();
            self.line.shrink_to(256);
        }
    }

    /// Reads little more than is there now, as a background process may never stop writing.
    fn catch_up(&mut self, backlog: &mut Backlog) {
        let mut waiting = ioctl_fionread(&self.file).unwrap_or(0);
        while waiting > 0
            && let Transfer::Bytes(count) = self.read(backlog)
        {
            waiting = waiting.saturating_sub(count as u64);
        }
        self.end_line(backlog);
    }
}
