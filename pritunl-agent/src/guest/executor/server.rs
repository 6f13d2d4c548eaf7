//! Finds the server beneath the shells that wrap it, so that a signal reaches only that.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::guest::process::{all_processes, parse_pid};
use crate::guest::signals;

const SHELLS: &[&[u8]] = &[b"bash", b"sh", b"dash", b"ash"];

/// Signals the topmost processes under `leader` that are more than a wrapping shell. Of several,
/// as in `server | tee log`, those that expect the signal are preferred.
pub(super) fn signal(leader: Pid, code: &str, number: i32) {
    let Some(signal) = Signal::from_named_raw(number) else { return };
    let processes: Vec<_> = all_processes().filter_map(Process::read).collect();
    let mut unvisited: Vec<_> = processes.iter().filter(|it| it.pid == leader).collect();
    let mut servers = Vec::new();
    while let Some(process) = unvisited.pop() {
        if process.is_shell() && !process.traps(number, code) {
            unvisited.extend(processes.iter().filter(|it| it.parent == Some(process.pid)));
        } else {
            servers.push(process);
        }
    }
    if servers.iter().any(|server| server.expects(number)) {
        servers.retain(|server| server.expects(number));
    }
    for server in &servers {
        let _ = kill_process(server.pid, signal);
    }
    if servers.is_empty() && [Signal::TERM, Signal::KILL].contains(&signal) {
        let _ = kill_process(leader, signal);
    }
}

pub(crate) struct Process {
    pid: Pid,
    parent: Option<Pid>,
    caught: u64,
    blocked: u64,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/status")).ok()?)
    }

    pub(crate) fn parse(pid: Pid, status: &[u8]) -> Option<Self> {
        let status = String::from_utf8_lossy(status);
        let field = |name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
        let mask = |name| u64::from_str_radix(field(name)?, 16).ok();
        let parent = parse_pid(field("PPid:")?);
        Some(Self { pid, parent, caught: mask("SigCgt:")?, blocked: mask("SigBlk:")? })
    }

    fn is_shell(&self) -> bool {
        names_a_shell(&fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default())
    }

    /// A server may block a signal in order to read it from a queue.
    fn expects(&self, signal: i32) -> bool {
        has(self.caught | self.blocked, signal)
    }

    /// Whether a shell has a `trap` for the signal, and so is the server itself.
    ///
    /// Shells catch SIGINT for their own ends, and bash catches every fatal signal once it has
    /// an EXIT trap. Only the block's text can tell then.
    pub(crate) fn traps(&self, signal: i32, code: &str) -> bool {
        let unclear = signal == libc::SIGINT || has(self.caught, libc::SIGVTALRM);
        let names_it = |line: &str| {
            let words = line.split([' ', '\t', ';']).skip_while(|word| *word != "trap");
            words.filter_map(signals::parse).any(|named| named == signal)
        };
        has(self.caught, signal) && (!unclear || code.lines().any(names_it))
    }
}

pub(crate) fn names_a_shell(arguments: &[u8]) -> bool {
    let program = arguments.split(|&byte| byte == 0).next().unwrap_or_default();
    program.rsplit(|&byte| byte == b'/').next().is_some_and(|name| SHELLS.contains(&name))
}

fn has(mask: u64, signal: i32) -> bool {
    mask >> (signal - 1) & 1 == 1
}
