//! Runs a shell block, and collects the exports and directory that it leaves.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use pritunl_spec::Block;

use super::carried::{Carried, Variable};
use super::exports::{self, is_identifier};
use super::memory_file::MemoryFile;
use super::{not_installed, numbered};
use crate::guest::process::Child;

const PRELUDE: &str = include_str!("prelude.sh");
/// A failing last command is no failure.
const EPILOGUE: &str = "\n\n{ set +x; } 2>/dev/null; __pci_exit 0\n";

/// The files that a shell reads and writes. They must outlive it.
#[derive(Debug)]
pub(super) struct Script {
    _text: MemoryFile,
    /// Holds the prelude at first, and in the end what the block left.
    exchange: MemoryFile,
}

pub(super) fn spawn(block: &Block, carried: &Carried, out: OwnedFd) -> io::Result<(Child, Script)> {
    let shell = carried.find("bash").or_else(|| carried.find("sh"));
    let shell = shell.ok_or_else(|| not_installed("bash or sh"))?;
    let is_service = block.service.is_some();
    let exchange = MemoryFile::new(&prelude(&carried.split().1, is_service))?;
    let (path, code) = (exchange.path(), numbered(block));
    let epilogue = if is_service { "" } else { EPILOGUE };
    let text = format!("__pci_state={path}; . {path}{code}{epilogue}");
    let text = MemoryFile::new(text.as_bytes())?;

    let mut command = carried.command(shell);
    command.arg(text.path()).process_group(0);
    command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(out);
    Ok((Child::spawn(command)?, Script { _text: text, exchange }))
}

impl Script {
    /// A shell that was killed, or replaced itself with `exec`, leaves nothing.
    pub(super) fn collect(&self, carried: &mut Carried) -> io::Result<()> {
        self.exchange.take().map(|state| take_state(&state, carried))
    }
}

pub(crate) fn take_state(state: &[u8], carried: &mut Carried) {
    if let [directory, exported, b""] = state.split(|&byte| byte == 0).collect::<Vec<_>>()[..] {
        let directory = directory.strip_suffix(b"\n").unwrap_or(directory);
        carried.update(directory, exports::parse(exported), is_identifier);
    }
}

/// `large` variables are set without being exported, except while the shell saves its exports.
fn prelude(large: &[Variable<'_>], is_service: bool) -> Vec<u8> {
    let mut text = Vec::new();
    let (mut export, mut hide) = (String::new(), String::new());
    for (name, value) in large.iter().filter(|(name, _)| is_identifier(name)) {
        let name = String::from_utf8_lossy(name);
        let quoted = value.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
        text.extend([name.as_bytes(), b"='", &quoted, b"'\n"].concat());
        export += &format!("case ${{{name}+set}} in set) command export {name} ;; esac; ");
        hide += &format!("command export -n {name} || :; ");
    }
    if !is_service {
        let hooks = format!("__pci_export_large() {{ {export}:; }}\n")
            + &format!("__pci_hide_large() {{ {hide}:; }}\n");
        text.extend([hooks.as_bytes(), PRELUDE.as_bytes()].concat());
    }
    text
}
