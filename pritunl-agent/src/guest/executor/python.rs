//! A Python interpreter that runs blocks. `driver.py` describes the exchange.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use pritunl_spec::Block;

use super::carried::Carried;
use super::memory_file::{MemoryFile, path_of};
use super::{not_installed, numbered};
use crate::Outcome;
use crate::guest::poll::Transfer;
use crate::guest::process::Child;

const DRIVER: &str = include_str!("driver.py");
/// Keeps the working directory out of the search path while the driver loads.
const LOADER: &str =
    "import sys; sys.path[:] = filter(None, sys.path); exec(open(sys.argv.pop()).read())";

/// Our end of the exchange with one interpreter.
#[derive(Debug)]
pub(super) struct Driver {
    _text: MemoryFile,
    exchange: MemoryFile,
    /// Readable when the block has ended. `None` once the interpreter has closed its end.
    pub channel: Option<UnixStream>,
    /// The running block's output, which the interpreter opens by path.
    output: Option<OwnedFd>,
}

pub(super) fn spawn(carried: &Carried, output: &OwnedFd) -> io::Result<(Child, Driver)> {
    let python = carried.find("python3").ok_or_else(|| not_installed("python3"))?;
    let (text, exchange) = (MemoryFile::new(DRIVER.as_bytes())?, MemoryFile::new(b"")?);
    let (channel, theirs) = UnixStream::pair()?;
    channel.set_nonblocking(true)?;

    let mut command = carried.command(python);
    command.args(["-u", "-c", LOADER, &exchange.path(), &text.path()]).process_group(0);
    command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let driver = Driver { _text: text, exchange, channel: Some(channel), output: None };
    Ok((Child::spawn(command)?, driver))
}

impl Driver {
    /// Starts a block, or with no `output` of its own, a service.
    pub(super) fn run(
        &mut self,
        block: &Block,
        carried: &Carried,
        output: Option<OwnedFd>,
    ) -> io::Result<()> {
        let mut request = output.as_ref().map(path_of).unwrap_or_default().into_bytes();
        request.extend([b"\0", carried.directory().as_os_str().as_bytes(), b"\0"].concat());
        let (small, large) = carried.split();
        for variables in [small, large] {
            for (name, value) in variables {
                request.extend([name, b"=", value, b"\0"].concat());
            }
            request.push(0);
        }
        request.extend(numbered(block).into_bytes());
        self.exchange.put(&request)?;
        self.output = output;
        // If the interpreter has just died, its exit status will tell why.
        let _ = self.channel.as_ref().map(|mut channel| channel.write(b"."));
        Ok(())
    }

    /// Whether the block has ended, with a reply to collect.
    pub(super) fn has_replied(&mut self) -> bool {
        match self.channel.as_mut().map(|channel| channel.read(&mut [0]).into()) {
            Some(Transfer::Bytes(_)) => return true,
            Some(Transfer::Closed) => self.channel = None,
            Some(Transfer::Later) | None => {}
        }
        false
    }

    pub(super) fn collect(&mut self, carried: &mut Carried) -> io::Result<Outcome> {
        self.output = None;
        Ok(take_reply(&self.exchange.take()?, carried))
    }
}

/// Its fields are why the block failed, its directory, and then its variables.
pub(crate) fn take_reply(reply: &[u8], carried: &mut Carried) -> Outcome {
    let mut fields = reply.split(|&byte| byte == 0);
    let reason = String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned();
    let directory = fields.next().unwrap_or_default();
    let variables = fields.filter_map(|field| {
        let equals = field.iter().position(|&byte| byte == b'=')?;
        Some((field[..equals].to_vec(), field[equals + 1..].to_vec()))
    });
    carried.update(directory, variables, |_| true);
    if reason.is_empty() { Ok(()) } else { Err(reason) }
}
