//! The commands that the host is running in the guest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};

use rustix::process::Pid;

use super::link::Link;
use super::session::Session;
use crate::ExecRequest;
use crate::guest::executor::Carried;
use crate::guest::poll::{Ready, Transfer, Watch};
use crate::protocol::{GuestMessage, MAX_CHUNK};

#[derive(Default)]
pub(super) struct Sessions {
    open: BTreeMap<u32, Session>,
    /// Pipes that a finished command's background processes may still hold. They are emptied
    /// instead of closed, which would kill those processes at their next write.
    abandoned: Vec<File>,
}

impl Sessions {
    pub(super) fn start(
        &mut self,
        id: u32,
        request: &ExecRequest,
        with: &Carried,
        link: &mut Link,
    ) {
        match Session::start(id, request, with) {
            Ok(session) => drop(self.open.insert(id, session)),
            Err(error) => {
                let program = request.command.first().map_or("", String::as_str);
                let (status, reason) = match error.kind() {
                    ErrorKind::NotFound => (127, "command not found".to_owned()),
                    _ => (126, error.to_string()),
                };
                let mut message = format!("pci: cannot run `{program}`: {reason}\n").into_bytes();
                message.truncate(MAX_CHUNK);
                link.send(&GuestMessage::Stderr(id, message));
                link.send(&GuestMessage::Exited(id, status));
            }
        }
    }

    /// Acts on a session, unless it has just ended.
    pub(super) fn with(&mut self, id: u32, act: impl FnOnce(&mut Session)) {
        self.open.entry(id).and_modify(act);
    }

    /// Its process is reaped as an orphan.
    pub(super) fn hang_up(&mut self, id: u32) {
        self.open.remove(&id).inspect(Session::hang_up);
    }

    pub(super) fn hang_up_all(&mut self) {
        std::mem::take(&mut self.open).values().for_each(Session::hang_up);
    }

    /// An interactive shell ignores SIGTERM, and would hold up a stop.
    pub(super) fn hang_up_terminals(&self) {
        self.open.values().filter(|session| session.is_terminal()).for_each(Session::hang_up);
    }

    pub(super) fn owns(&self, pid: Pid) -> bool {
        self.open.values().any(|session| session.owns(pid))
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.open.values().for_each(|session| session.watch(watch));
        self.abandoned.iter().for_each(|pipe| watch.readable(pipe));
    }

    pub(super) fn advance(&mut self, ready: &Ready, link: &mut Link) {
        self.abandoned.retain_mut(|pipe| {
            !ready.has(pipe) || !matches!(pipe.read(&mut [0; 4096]).into(), Transfer::Closed)
        });
        self.open.retain(|_, session| session.advance(ready, link, &mut self.abandoned));
    }
}
