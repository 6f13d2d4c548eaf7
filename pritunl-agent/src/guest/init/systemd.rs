//! Hands PID 1 over to an image's systemd, and goes on as a service of it.
//!
//! `pci.service` starts before all other services and stops after them, so they find the network and
//! the mounts in place, and the host hears from the guest until the end.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::mount::MountFlags;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::early::mount_at;
use super::supervisor::{SetUp, Supervisor};
use super::{identity, machine, serial, volumes};
use crate::guest::client::{Client, DIRECTORY, Request};
use crate::guest::poll::Watch;
use crate::guest::signals::SignalQueue;
use crate::{Boot, Engine, Exit};

const UNITS: &str = "/run/systemd/system";
const AGENT_UNIT: &str = include_str!("pci.service");
const CLOUD_UNIT: &str = include_str!("pci-cloud.service");
const WIND_DOWN_UNIT: &str = include_str!("pci-wind-down.service");
/// Locked until the unit's `stop` blocks have run and its services have ended.
const RUNNING: &str = "running";
const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// These would undo the network, wait for a terminal, or mount what a guest cannot.
const MASKED: &str = "NetworkManager.service NetworkManager-wait-online.service networking.service \
    systemd-networkd.service systemd-networkd.socket systemd-networkd-wait-online.service \
    cloud-init.target getty.target systemd-firstboot.service systemd-remount-fs.service \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount";

/// Returns only if it fails.
pub(super) fn hand_over(listener: OwnedFd, is_virtual_machine: bool) -> io::Result<()> {
    mount_at("cgroup2", "cgroup2", "/sys/fs/cgroup", MountFlags::NOSUID, c"")?;
    // systemd closes what it inherits, so a process that only sleeps keeps the way to the host.
    let holder = Command::new("/usr/bin/pci").arg("hold").stdin(listener).spawn()?.id();
    let kind = if is_virtual_machine { "virtual-machine" } else { "sandbox" };
    let agent = AGENT_UNIT.replace("@ARGUMENTS@", &format!("{kind} {holder}"));
    for (name, text, target) in [
        ("pci.service", &*agent, "sysinit.target"),
        ("pci-wind-down.service", WIND_DOWN_UNIT, "multi-user.target"),
    ] {
        fs::create_dir_all(format!("{UNITS}/{target}.wants"))?;
        fs::write(format!("{UNITS}/{name}"), text)?;
        symlink(format!("../{name}"), format!("{UNITS}/{target}.wants/{name}"))?;
    }
    MASKED.split_whitespace().try_for_each(|it| symlink("/dev/null", format!("{UNITS}/{it}")))?;
    // An empty one is filled in. With none, systemd would take this for an installation.
    let _ = File::create_new("/etc/machine-id");
    let mut init = Command::new("/sbin/init");
    init.env_clear().envs((!is_virtual_machine).then_some(("container", "pods")));
    Err(init.exec())
}

/// `pci install`, which cloud-init runs at each boot of a disk image.
pub(in crate::guest) fn install() -> io::Result<()> {
    if !Path::new(UNITS).is_dir() {
        return Err(io::Error::other("a disk image needs systemd to run the agent"));
    }
    fs::write(format!("{UNITS}/pci.service"), CLOUD_UNIT)?;
    fs::write(format!("{UNITS}/pci-wind-down.service"), WIND_DOWN_UNIT)?;
    systemctl(&["start", "--no-block", "pci.service", "pci-wind-down.service"]).map(drop)
}

fn systemctl(arguments: &[&str]) -> io::Result<String> {
    let mut command = Command::new("systemctl");
    let output = command.args(arguments).env("PATH", PATH).stderr(Stdio::inherit()).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// What the shutdown that is under way ends in.
fn coming_exit() -> Exit {
    let jobs = systemctl(&["list-jobs", "--no-legend"]).unwrap_or_default();
    if jobs.contains(" reboot.target ") { Exit::Reboot } else { Exit::PowerOff }
}

/// Lets the boot go on, and waits until blocks can start services.
fn set_up(boot: &Boot) -> io::Result<Vec<String>> {
    let problems = super::set_up(boot)?;
    let socket = std::env::var("NOTIFY_SOCKET").map_err(io::Error::other)?;
    let address = match socket.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)?;
    systemctl(&["start", "basic.target"]).map(|_| problems)
}

/// `pci.service`. The listener is the standard input of `holder`.
pub(in crate::guest) fn serve(holder: Pid, is_virtual_machine: bool) -> io::Result<()> {
    machine::prepare_process()?;
    let listener =
        pidfd_getfd(pidfd_open(holder, PidfdFlags::empty())?, 0, PidfdGetfdFlags::empty())?;
    let with_volumes: SetUp = |boot| volumes::mount(&boot.volumes).and_then(|()| set_up(boot));
    supervise(listener, if is_virtual_machine { with_volumes } else { set_up }, is_virtual_machine)
}

/// `pci.service` of a disk image, whose own system has set up the network.
pub(in crate::guest) fn serve_cloud() -> io::Result<()> {
    machine::prepare_process()?;
    let set_up: SetUp = |boot| {
        let mut boot = boot.clone();
        boot.network.iter_mut().for_each(|it| it.name_servers.clear());
        volumes::mount(&boot.volumes).map(|()| identity::configure(&boot))
    };
    supervise(serial::open()?, set_up, true)
}

fn supervise(entrance: OwnedFd, set_up: SetUp, is_virtual_machine: bool) -> io::Result<()> {
    rustix::io::ioctl_fionbio(&entrance, true)?;
    let mut supervisor = Supervisor::new(entrance, set_up)?;
    let mut running = Some(File::create(Path::new(DIRECTORY).join(RUNNING))?);
    running.iter().try_for_each(File::lock)?;
    let (mut signals, mut is_told_to_end) = (SignalQueue::take_over(&[libc::SIGTERM])?, false);

    while running.is_some() || !is_told_to_end {
        let mut watch = Watch::default();
        watch.readable(&signals);
        supervisor.watch(&mut watch);
        let ready = watch.wait();
        if ready.has(&signals) && signals.next().is_some() {
            is_told_to_end = true;
            supervisor.request(coming_exit());
        }
        supervisor.advance(&ready);
        supervisor.failure.take().map_or(Ok(()), Err)?;
        let has_stopped =
            supervisor.is_cancelled() || supervisor.engine.as_ref().is_some_and(Engine::is_stopped);
        if running.take_if(|_| has_stopped).is_some() {
            supervisor.sessions.hang_up_terminals();
            let verb = if supervisor.exit() == Exit::Reboot { "reboot" } else { "poweroff" };
            systemctl(&[
                "--no-block",
                "--job-mode=replace-irreversibly",
                "start",
                &format!("{verb}.target"),
            ])?;
        }
    }
    supervisor.flush_logs();
    if is_virtual_machine {
        // The host does not wait long once this has ended.
        rustix::fs::sync();
    }
    supervisor.say_farewell();
    Ok(())
}

/// Holds up a shutdown that began in systemd until the agent has stopped the unit's way.
pub(in crate::guest) fn wind_down() -> io::Result<()> {
    Client.ask(&Request::Exit(coming_exit()))?;
    File::open(Path::new(DIRECTORY).join(RUNNING))?.lock_shared()
}
