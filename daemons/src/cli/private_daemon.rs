//! The daemon that `pods up` starts and `pods down` stops: this same program, in its own session.
//!
//! It writes one line to its standard output: `ready`, or why not.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::{Context as _, Result, bail};
use clap::ValueEnum;
use pritunl_api::ClientError;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::{Context, output};
use crate::daemon::{self, Role, Settings};
use crate::home::Home;

const READY: &str = "ready";

/// The daemon's side.
pub(super) fn act(home: &Home, settings: &Settings, role: Role) -> Result<ExitCode> {
    // Out of the terminal's reach: Ctrl-C is for `pods up`, which then stops things in order.
    rustix::process::setsid().context("cannot start a session")?;
    let result = daemon::run(home, settings, role, || _ = output::print(READY));
    let _ = match &result {
        Ok(()) => output::print(READY),
        Err(error) => output::print(format_args!("{error:#}")),
    };
    result.map(|()| ExitCode::SUCCESS)
}

/// `launcher` is the command that runs this program.
pub(super) fn start(launcher: Command, home: &Home, settings: &Settings) -> Result<Child> {
    start_as(Role::Private, launcher, home, settings)
}

pub(super) fn start_as(
    role: Role,
    launcher: Command,
    home: &Home,
    settings: &Settings,
) -> Result<Child> {
    let (ports, lease) = (settings.node_ports.to_string(), settings.lease.to_string());
    let mut arguments = ["--node-ports", &ports, "--zone", &settings.zone, "--lease", &lease]
        .map(OsString::from)
        .to_vec();
    if let Some(runtime) = &settings.runtime {
        arguments.extend(["--runtime".into(), name(runtime)]);
    }
    for (option, path) in [
        ("--kernel", &settings.kernel),
        ("--qemu-kernel", &settings.qemu_kernel),
        ("--tls", &settings.listen.tls),
        ("--novnc", &Some(settings.console.novnc.clone())),
        ("--etcd-ca", &settings.etcd.etcd_ca),
        ("--etcd-cert", &settings.etcd.etcd_cert),
        ("--etcd-key", &settings.etcd.etcd_key),
    ] {
        if let Some(path) = path {
            arguments.extend([option.into(), std::path::absolute(path)?.into()]);
        }
    }
    let options = [
        ("--listen", settings.listen.listen.map(|it| it.to_string())),
        ("--underlay", settings.underlay.map(|it| it.to_string())),
        ("--memory", settings.memory.map(|it| it.to_string())),
        ("--node", settings.node.clone()),
        ("--console", settings.console.console.map(|it| it.to_string())),
        ("--log-level", Some(settings.logging.log_level.to_string())),
        ("--etcd-prefix", Some(settings.etcd.etcd_prefix.clone())),
    ];
    let endpoints = settings.etcd.etcd.iter().map(|it| ("--etcd", Some(it.clone())));
    for (option, value) in options.into_iter().chain(endpoints) {
        arguments.extend(value.into_iter().flat_map(|it| [option.into(), it.into()]));
    }
    arguments.extend(["--log-format".into(), name(&settings.logging.log_format)]);
    arguments.extend(settings.emulate.then(|| "--emulate".into()));
    arguments.extend(settings.cold_starts.then(|| "--cold-starts".into()));
    for share in &settings.shares {
        arguments.extend(["--share".into(), share.to_string().into()]);
    }
    for (class, folder) in &settings.disk_classes {
        arguments.extend(["--disk-class".into(), format!("{class}={}", folder.display()).into()]);
    }
    spawn(launcher, home, role, &arguments)
}

pub(super) fn this_program() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}

fn name(value: &impl ValueEnum) -> OsString {
    value.to_possible_value().unwrap_or_default().get_name().into()
}

fn spawn(mut launcher: Command, home: &Home, role: Role, arguments: &[OsString]) -> Result<Child> {
    home.create()?;
    let log = home.join("daemon.log");
    let mut child = launcher
        .arg("daemon")
        .arg(name(&role))
        .args(arguments)
        .arg("--home")
        .arg(home.path())
        .current_dir("/")
        .stdin(if role == Role::Test { Stdio::piped() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(File::options().create(true).append(true).open(&log)?)
        .spawn()
        .context("cannot start the daemon")?;
    let said = child.stdout.take().and_then(|it| BufReader::new(it).lines().next()).transpose()?;
    match said {
        Some(said) if said == READY => Ok(child),
        Some(reason) => child.wait().map_err(Into::into).and_then(|_| bail!("{reason}")),
        None => bail!("the daemon ended with {}; see {}", child.wait()?, log.display()),
    }
}

/// Stops whichever daemon has this home, and whatever a dead one left.
pub(super) async fn stop(context: &Context) -> Result<()> {
    stop_with(context, this_program()?).await
}

/// Like [`stop`], where cleaning up needs this command to run the program.
pub(super) async fn stop_with(context: &Context, launcher: Command) -> Result<()> {
    context.require_local("down")?;
    let home = &context.home;
    let running = async {
        let client = context.client()?;
        client.daemon().await.map(|daemon| (client, daemon))
    };
    let was_running = match running.await {
        Err(ClientError::NoDaemon) => false,
        running => {
            let (client, daemon) = running?;
            let pid = i32::try_from(daemon.pid).ok().and_then(Pid::from_raw);
            let process = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            output::tell("stopping");
            // With no guests, the daemon may be gone before its reply is out.
            let _ = client.shut_down().await;
            home.wait_until_free()?;
            // The lock goes a moment before the process does. The limit is for a daemon in another
            // PID namespace, whose number means some other process here.
            let limit = rustix::event::Timespec { tv_sec: 2, tv_nsec: 0 };
            let _ = process.map(|it| poll(&mut [PollFd::new(&it, PollFlags::IN)], Some(&limit)));
            true
        }
    };
    if home.activity_marker().exists() {
        output::tell("cleaning up after a daemon that did not");
        spawn(launcher, home, Role::CleanUp, &[])?.wait()?;
    } else if !was_running {
        output::tell("nothing is running");
        return Ok(());
    }
    output::tell("stopped");
    Ok(())
}
