//! `pods up`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode};

use anyhow::{Result, bail};
use futures_util::future::select_all;
use pritunl_api::local::{LocalPod, Review};
use pritunl_api::{Client, ClientError, Outcome, Status};
use pritunl_spec::{Diagnostic, Transport};
use tokio::signal::unix::{SignalKind, signal};

use super::appliances::print_usage;
use super::choice::Choice;
use super::output::{print, tell};
use super::settings::Given;
use super::{Context, Format, changes, check, console, logs, private_daemon};
use crate::daemon::Settings;

#[derive(Debug, clap::Args)]
pub(super) struct Up {
    /// A pod folder, one unit file in it, a file of manifests, or a git URL
    path: PathBuf,
    /// Return once the pod is healthy, and leave it running
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    given: Given,
}

impl Up {
    pub(super) async fn run(self, context: &Context) -> Result<ExitCode> {
        context.require_local("up")?;
        let mut pod = read_pod(&self.path, &self.choice)?;
        pod.upload.settings = self.given.read()?;
        let interrupted = interruption()?;
        context.home.create()?;
        let client = context.client()?;
        let started = self.ensure_daemon(context, &client).await?;

        let mut applied = false;
        let work = async {
            let outcome = changes::apply_pod(&client, &pod).await?;
            applied = true;
            self.attend(context, &pod, &outcome).await
        };
        let result = tokio::select! {
            result = work => result.map(|()| ExitCode::SUCCESS),
            // Being interrupted is how following ends, but not how a detached start does.
            () = interrupted => Ok(if self.detach { ExitCode::FAILURE } else { ExitCode::SUCCESS }),
        };

        match started {
            Some(mut daemon) if !(self.detach && applied) => {
                private_daemon::stop(context).await?;
                daemon.wait()?;
            }
            _ if applied => tell("The daemon is running; `pods down` stops it and its guests."),
            _ => {}
        }
        result
    }

    /// Returns the daemon if it had to be started.
    async fn ensure_daemon(&self, context: &Context, client: &Client) -> Result<Option<Child>> {
        let started = match client.daemon().await {
            Err(ClientError::NoDaemon) => Some(private_daemon::start(
                private_daemon::this_program()?,
                &context.home,
                &self.settings,
            )?),
            result => result.map(|_| None)?,
        };
        let daemon = client.daemon().await?;
        if started.is_none() {
            tell("A daemon is running already, and its settings stand.");
        }
        tell(format_args!("runtime: {}, {}", daemon.runtime, daemon.runtime_reason));
        daemon.limitations.iter().for_each(|limitation| tell(format_args!("note: {limitation}")));
        Ok(started)
    }

    async fn attend(&self, context: &Context, pod: &LocalPod, outcome: &Outcome) -> Result<()> {
        let client = &context.client()?;
        changes::show(outcome, Format { json: false })?;
        let status = changes::wait(client, outcome).await?;
        print_addresses(&status, &pod.name, |_| Ipv4Addr::LOCALHOST.into())?;
        if let Some(link) = console::link(context).await? {
            print(format_args!("The console is at {link}"))?;
        }
        if pod.appliance_name().is_some() {
            print_usage(&client.outputs(&pod.name).await?)?;
        }
        if !self.detach {
            tell("Following logs; Ctrl-C stops.");
            logs::follow_pods(client, &pod.names(), status).await?;
        }
        Ok(())
    }
}

/// A pod with errors starts no daemon.
pub(super) fn read_pod(path: &Path, choice: &Choice) -> Result<LocalPod> {
    let pod = choice.read(path)?;
    let review = Review::of_pod(path, &pod);
    if review.diagnostics().any(Diagnostic::is_fatal) {
        check::show(&review);
        bail!("the pod has errors, and nothing was changed");
    }
    Ok(pod)
}

/// Catches signals from now on, so that none comes between starting the daemon and stopping it.
pub(super) fn interruption() -> Result<impl Future<Output = ()>> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move { drop(select_all(signals.iter_mut().map(|it| Box::pin(it.recv()))).await) })
}

/// `host` gives the address of the node with a name.
pub(super) fn print_addresses(
    status: &Status,
    pod: &str,
    host: impl Fn(&str) -> IpAddr,
) -> Result<()> {
    for unit in status.units.iter().filter(|unit| unit.pod == pod) {
        let all = unit.deployments.iter();
        let all = all.flat_map(|it| it.node_ports.iter().map(|port| (port, host(&it.node))));
        for (port, host) in BTreeSet::from_iter(all) {
            let scheme = match (port.protocol, port.internal_port) {
                (Transport::Udp, _) => "udp",
                (_, 443 | 8443) => "https",
                _ => "http",
            };
            let address = SocketAddr::new(host, port.external_port);
            print(format_args!("{} is at {scheme}://{address}", unit.name))?;
        }
    }
    Ok(())
}
