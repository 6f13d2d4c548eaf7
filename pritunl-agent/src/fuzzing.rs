//! Entry points for the fuzz targets. Not part of the API.

use pritunl_spec::{Filesystem, Phase};
use rustix::process::{Pid, Signal};

use crate::guest::executor::carried::Carried;
use crate::guest::executor::{exports, python, server, shell};
use crate::guest::init::{identity, machine};
use crate::guest::{probe, process, signals};
use crate::{Failure, grow};

/// Any bytes, as what a guest's own shell prints and its own files hold.
pub fn guest_files(bytes: &[u8]) {
    assert!(exports::parse(bytes).iter().all(|(name, _)| !name.is_empty()));
    signals::parse(&String::from_utf8_lossy(bytes));
    machine::unescape(bytes);
    let hosts = identity::hosts(bytes, "web", None);
    assert_eq!(identity::hosts(&hosts, "web", None), hosts);
}

/// Any bytes, as a file of a guest's `/proc`, and as the start of a disk.
pub fn system(bytes: &[u8]) {
    process::group_in(bytes);
    machine::mounts_in(bytes);
    server::names_a_shell(bytes);
    if let Some(process) = server::Process::parse(Pid::INIT, bytes) {
        process.traps(Signal::INT.as_raw(), &String::from_utf8_lossy(bytes));
    }
    let mut start = [0; 2048];
    start.iter_mut().zip(bytes.iter().cycle()).for_each(|(to, from)| *to = *from);
    grow::superblock(&start, Filesystem::Xfs);
    grow::superblock(&start, Filesystem::Ext4);
}

/// Any bytes, as what a block leaves behind, and as a server's answer to a health check.
pub fn replies(bytes: &[u8]) {
    let mut carried = Carried::default();
    shell::take_state(bytes, &mut carried);
    assert!(carried.split().0.iter().all(|it| !it.0.is_empty() && !it.1.contains(&0)));
    if let Err(reason) = python::take_reply(bytes, &mut carried) {
        assert_ne!(Failure::new(Phase::Initial, 1, reason).exit_code(), 0);
    }
    assert!(carried.split().0.iter().all(|it| !it.0.is_empty() && !it.1.contains(&0)));
    probe::status_in(bytes);
}
