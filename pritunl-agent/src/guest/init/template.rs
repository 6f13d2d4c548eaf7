//! A virtual machine that boots to be saved, and wakes as one of many.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Command, Stdio};

use rustix::net::{SocketFlags, accept_with};

use super::{network, vsock};
use crate::protocol::Individuality;

const RNDRESEEDCRNG: libc::Ioctl = 0x5207;
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Read by every start.
const FILES: [&str; 4] = ["/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/machine-id"];

/// Returns in a clone, once that is unlike the others. The network stays down until then, so that
/// the kernel has not yet drawn the secrets that it keeps for it.
pub(super) fn wait_to_be_cloned(listener: &OwnedFd) -> io::Result<()> {
    warm_up();
    let random = File::options().write(true).open("/dev/urandom")?;
    rustix::fs::sync();
    drop(answer_host(listener)?);

    let (mut call, mut line) = (BufReader::new(answer_host(listener)?), String::new());
    call.read_line(&mut line)?;
    let Individuality { seed, mac } = serde_json::from_str(&line)?;
    reseed(random, &seed)?;
    network::set_hardware_address(mac).map_err(|error| io::Error::other(error.to_string()))?;
    call.get_mut().write_all(b"\n")
}

/// What is read now is read once for all clones.
fn warm_up() {
    FILES.iter().for_each(|path| _ = std::fs::read(path));
    let run = |shell| {
        let mut command = Command::new(shell);
        command.args(["-c", ":"]).env_clear().env("PATH", PATH).stdin(Stdio::null()).status()
    };
    let _ = run("bash").or_else(|_| run("sh"));
}

fn answer_host(listener: &OwnedFd) -> io::Result<File> {
    loop {
        let call = accept_with(listener, SocketFlags::CLOEXEC)?;
        if !vsock::is_impostor(&call) {
            return Ok(call.into());
        }
    }
}

/// A kernel that knows of the generation id does this too, but in its own time.
#[allow(unsafe_code)]
fn reseed(mut random: File, seed: &[u8]) -> io::Result<()> {
    random.write_all(seed)?;
    // SAFETY: this request takes no argument.
    match unsafe { libc::ioctl(random.as_raw_fd(), RNDRESEEDCRNG) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
