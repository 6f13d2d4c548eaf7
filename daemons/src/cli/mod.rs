//! The `pods` command line.

mod appliances;
mod backup;
mod changes;
mod check;
mod choice;
mod cluster;
pub(crate) mod cni;
mod console;
mod copy;
mod credential;
mod diagnostics;
mod disk;
mod doctor;
mod exec;
mod generated;
pub(crate) mod git;
mod history;
mod image;
mod inquiries;
mod kernel;
mod listings;
mod logs;
pub(crate) mod lsp;
mod new;
mod node;
pub(crate) mod operations;
mod output;
mod private_daemon;
mod remote;
pub(crate) mod runs;
pub(crate) mod schedule;
pub(crate) mod settings;
pub(crate) mod test;
mod token;
mod up;
mod vnc;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pritunl_api::{Client, ClientError, Remote};

use self::changes::Following;
use self::credential::Credential;
use self::operations::{Application, Operation};
use crate::daemon::{Role, Settings};
use crate::home::{Home, HomeArgument};

/// Runs services that are described in Markdown.
///
/// UNIT/N is a unit's Nth deployment, oldest first, from 0. Write POD:UNIT where two pods use one
/// name. The exit status is 0 when done, 1 when refused or failed, and 2 for wrong usage.
#[derive(Debug, clap::Parser)]
#[command(name = "pods", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    home: HomeArgument,
    /// The organisation to act in
    #[arg(long, env = "PODS_ORG", global = true, default_value = "default", value_name = "NAME")]
    org: String,
    #[command(flatten)]
    remote: remote::RemoteArguments,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Write a pod that serves a page
    New(new::New),
    /// Validate unit files, manifests, appliances or pod folders, offline
    Check {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Print when a schedule would fire, offline
    Schedule(schedule::Preview),
    #[command(flatten)]
    Online(Online),
    /// Manage the kernel of microVMs
    #[command(subcommand)]
    Kernel(kernel::Kernel),
    /// Say what this host can do, and what to install for the rest
    Doctor {
        /// The kernel of microVMs to look at
        #[arg(long, env = "PODS_KERNEL", value_name = "FILE")]
        kernel: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Serve an editor, by the Language Server Protocol on the standard streams
    Lsp {
        /// Taken because editors pass it
        #[arg(long, hide = true)]
        stdio: bool,
    },
    #[command(flatten)]
    Generated(generated::Generated),
    /// Act as the daemon of `up` or `down`
    #[command(hide = true)]
    Daemon {
        role: Role,
        #[command(flatten)]
        settings: Box<Settings>,
    },
}

/// The commands that talk to a daemon.
#[derive(Debug, clap::Subcommand)]
enum Online {
    /// Start a private daemon, apply a pod, wait until it is healthy and follow its logs
    Up(Box<up::Up>),
    /// Stop the daemon and its guests; state and disks stay
    Down,
    /// Bring a pod up in private, run its `{phase=test}` blocks, and remove it again
    Test(Box<test::Test>),
    /// Print a link that logs in to the web console
    Console,
    /// Show what `apply` would change
    Plan {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        application: Box<Application>,
    },
    #[command(flatten)]
    Operation(Operation),
    #[command(flatten)]
    Runs(runs::Runs),
    #[command(flatten)]
    Appliances(appliances::Appliances),
    /// List units and their deployments
    Status {
        /// Only this unit or deployment
        #[arg(value_name = "UNIT[/N]")]
        target: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print what a deployment's blocks and services have printed
    Logs(logs::Logs),
    /// Run a command in a deployment
    Exec(exec::Exec),
    /// Offer a deployment's screen to one VNC viewer on this host
    Vnc(vnc::Vnc),
    /// Copy files to or from a deployment
    Cp(copy::Copy),
    /// List a unit's history
    Commits {
        unit: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show what differs between two of a unit's commits
    Diff(history::Diff),
    /// List what has happened to a unit or a deployment, and why
    Events {
        #[arg(value_name = "UNIT[/N]")]
        target: String,
        #[command(flatten)]
        format: Format,
    },
    #[command(flatten)]
    Inquiry(inquiries::Inquiry),
    /// List who has asked this node for which change
    Audit(console::Audit),
    /// Manage persistent disks
    #[command(subcommand)]
    Disk(disk::Disk),
    /// Manage images
    #[command(subcommand)]
    Image(image::Image),
    /// Make a cluster, move this host into one, or try one on this host
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    /// Manage the cluster's nodes
    #[command(subcommand)]
    Node(node::Node),
    /// Manage the tokens that open the API over TCP
    #[command(subcommand)]
    Token(token::Token),
    /// Save the whole control state to a file, or restore it
    Backup(backup::Backup),
    /// Manage secrets, which are JSON objects
    #[command(subcommand)]
    Secret(Set),
    /// Manage certificates, which are a chain and a key in PEM
    #[command(subcommand)]
    Certificate(Set),
}

#[derive(Debug, Clone, Copy, clap::Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Set {
    /// Set one from standard input; its readers reload
    Set { name: String },
}

/// What every command that talks to a daemon has.
struct Context {
    home: Home,
    organization: String,
    /// The daemon to talk to, in place of the home's.
    remote: Option<Remote>,
}

impl Context {
    fn client(&self) -> Result<Client, ClientError> {
        if let Some(remote) = &self.remote {
            return Ok(Client::remote(remote.clone(), &self.organization));
        }
        let socket = self.home.socket().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => ClientError::NoDaemon,
            _ => ClientError::Transport(error),
        })?;
        Ok(Client::new(socket, &self.organization))
    }

    fn require_local(&self, command: &str) -> Result<()> {
        anyhow::ensure!(
            self.remote.is_none(),
            "`pods {command}` acts on this host only; unset PODS_URL"
        );
        Ok(())
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(ClientError::NoDaemon) => anyhow::anyhow!(
                "no daemon is running in {}; start one with `pods up PATH` or `podsd`",
                self.home.path().display()
            ),
            _ => error,
        }
    }
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Check { paths, format } => check::run(&paths, format),
            Command::Schedule(preview) => preview.run(),
            Command::New(new) => new.run(),
            Command::Lsp { .. } => lsp::run(),
            Command::Generated(generated) => generated.run(),
            Command::Kernel(kernel) => kernel.run(&self.home.find()?),
            Command::Doctor { kernel, format } => {
                doctor::run(kernel.or(self.home.find()?.built_kernel()).as_deref(), format)
            }
            Command::Daemon { role, settings } => {
                private_daemon::act(&self.home.find()?, &settings, role)
            }
            Command::Online(command) => {
                let context = Context {
                    home: self.home.find()?,
                    organization: self.org,
                    remote: self.remote.open()?,
                };
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let result = runtime.block_on(command.talk(&context));
                // A read of standard input may still be waiting.
                runtime.shutdown_background();
                result.map_err(|error| context.explain(error))
            }
        }
    }
}

impl Online {
    async fn talk(self, context: &Context) -> Result<ExitCode> {
        let client = context.client();
        match self {
            // These seven have work to do even when no daemon is running.
            Self::Test(test) => return test.run(context).await,
            Self::Up(up) => return up.run(context).await,
            Self::Backup(backup) => backup.run(context).await,
            Self::Cluster(cluster) => cluster.run(context).await,
            Self::Down => private_daemon::stop(context).await,
            Self::Secret(Set::Set { name }) => Credential::Secret.set(context, &name).await,
            Self::Certificate(Set::Set { name }) => {
                Credential::Certificate.set(context, &name).await
            }

            Self::Console => console::run(context).await,
            Self::Audit(audit) => audit.run(&client?).await,
            Self::Inquiry(inquiry) => return inquiry.run(&client?).await,
            Self::Vnc(vnc) => vnc.run(&client?).await,
            Self::Exec(exec) => return exec.run(&client?).await,
            Self::Logs(logs) => logs.run(&client?).await,
            Self::Status { target, format } => listings::status(&client?, target, format).await,
            Self::Cp(copy) => copy.run(&client?).await,
            Self::Commits { unit, format } => history::commits(&client?, &unit, format).await,
            Self::Diff(diff) => diff.run(&client?).await,
            Self::Events { target, format } => history::events(&client?, &target, format).await,
            Self::Disk(disk) => disk.run(&client?).await,
            Self::Image(image) => image.run(&client?).await,
            Self::Node(node) => node.run(&client?).await,
            Self::Token(token) => token.run(&client?, &context.organization).await,
            Self::Plan { application, format } => {
                application.run(&client?, Following::dry_run(format)).await
            }
            Self::Runs(runs) => runs.run(&client?).await,
            Self::Appliances(appliances) => appliances.run(&client?).await,
            Self::Operation(operation) => operation.run(&client?).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// Prints an error, if there was one.
pub(crate) fn exit_status(result: Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        // Whoever was reading, such as `head`, has all that they wanted.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        output::tell(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
