//! One shell or interpreter, from its start until nothing of it needs waiting for.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal, getpid};

use super::python::Driver;
use super::shell::Script;
use crate::Job;
use crate::guest::poll::{Ready, Watch};
use crate::guest::process::{Child, group_of, living_member, signal_group};

#[derive(Debug)]
pub(super) enum Program {
    Shell(Script),
    Python(Driver),
    /// With what it has printed.
    Probe(File),
    Follower,
}

#[derive(Debug)]
pub(super) struct Task {
    /// `None` is the shared interpreter between two blocks.
    pub job: Option<Job>,
    pub child: Child,
    pub program: Program,
    /// The text of a service's block.
    pub service: Option<String>,
    /// The group that was told to end. The task then lasts until all of it has.
    ending: Option<Pid>,
    status: Option<ExitStatus>,
    straggler: Option<OwnedFd>,
}

impl Task {
    pub(super) fn new(child: Child, program: Program) -> Self {
        let (job, service) = (None, None);
        Self { job, child, program, service, ending: None, status: None, straggler: None }
    }

    /// The driver, if this is the interpreter that blocks share.
    pub(super) fn shared_driver(&mut self) -> Option<&mut Driver> {
        match &mut self.program {
            Program::Python(driver) if self.service.is_none() && self.ending.is_none() => {
                Some(driver)
            }
            _ => None,
        }
    }

    pub(super) fn is_unreaped(&self, pid: Pid) -> bool {
        self.status.is_none() && self.child.pid() == pid
    }

    pub(super) fn end(&mut self, signal: Signal) {
        let leader = self.child.pid();
        // The shared interpreter moves to a new group after each block.
        let moved = self.shared_driver().and_then(|_| group_of(leader));
        let moved = moved.filter(|&group| !group.is_init() && Some(group) != group_of(getpid()));
        signal_group(*self.ending.get_or_insert(moved.unwrap_or(leader)), signal);
        if signal == Signal::KILL && self.status.is_none() {
            let _ = rustix::process::kill_process(leader, signal);
        }
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.straggler {
            Some(straggler) => watch.readable(straggler),
            None => watch.readable(&self.child),
        }
        if let Program::Python(Driver { channel: Some(channel), .. }) = &self.program
            && self.service.is_none()
            && self.ending.is_none()
        {
            watch.readable(channel);
        }
    }

    /// The leader's status, once the task is over.
    pub(super) fn advance(&mut self, ready: &Ready) -> Option<ExitStatus> {
        match &self.straggler {
            Some(straggler) if !ready.has(straggler) => return None,
            Some(_) => {}
            None if !ready.has(&self.child) => return None,
            None => self.status = Some(self.child.try_wait()?),
        }
        // What a crashed service leaves would hold its ports against the next start.
        if self.service.is_some() && self.ending.is_none() {
            self.end(Signal::KILL);
        }
        self.straggler = self.ending.and_then(living_member);
        self.status.filter(|_| self.straggler.is_none())
    }
}
