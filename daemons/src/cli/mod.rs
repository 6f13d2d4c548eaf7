//! The `pods` command line.

mod changes;
mod check;
mod diagnostics;
mod doctor;
mod exec;
mod kernel;
mod listings;
mod logs;
mod output;
mod private_daemon;
mod source;
mod up;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pritunl_api::{Client, ClientError};

use self::changes::{Credential, Following};
use self::source::Pod;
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
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Validate unit files or pod folders, offline
    Check {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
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
    /// Act as the daemon of `up` or `down`
    #[command(hide = true)]
    Daemon {
        role: Role,
        #[command(flatten)]
        settings: Settings,
    },
}

/// The commands that talk to a daemon.
#[derive(Debug, clap::Subcommand)]
enum Online {
    /// Start a private daemon, apply a pod, wait until it is healthy and follow its logs
    Up(up::Up),
    /// Stop the daemon and its guests; state and disks stay
    Down,
    /// Show what `apply` would change
    Plan {
        /// A pod folder, or one unit file in it
        path: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Make a pod match its files
    Apply {
        /// A pod folder, or one unit file in it
        path: PathBuf,
        #[command(flatten)]
        following: Following,
    },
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
    /// Set how many deployments a unit keeps
    Scale {
        unit: String,
        count: u32,
        #[command(flatten)]
        following: Following,
    },
    /// Stop deployments gracefully and boot them again
    Reboot(Targeted),
    /// Run failed blocks again
    Retry(Targeted),
    /// Stop and erase deployments, and lower their unit's count
    Destroy(Targeted),
    /// List a unit's history
    Commits {
        unit: String,
        #[command(flatten)]
        format: Format,
    },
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

#[derive(Debug, clap::Args)]
struct Targeted {
    /// One deployment, or all of a unit's
    #[arg(value_name = "UNIT[/N]")]
    target: String,
    #[command(flatten)]
    following: Following,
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
}

impl Context {
    fn client(&self) -> Result<Client, ClientError> {
        let socket = self.home.socket().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => ClientError::NoDaemon,
            _ => ClientError::Transport(error),
        })?;
        Ok(Client::new(socket, &self.organization))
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
            Command::Kernel(kernel) => kernel.run(&self.home.find()?),
            Command::Doctor { kernel, format } => {
                doctor::run(kernel.or(self.home.find()?.built_kernel()).as_deref(), format)
            }
            Command::Daemon { role, settings } => {
                private_daemon::act(&self.home.find()?, &settings, role)
            }
            Command::Online(command) => {
                let context = Context { home: self.home.find()?, organization: self.org };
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
            // These four have work to do even when no daemon is running.
            Self::Up(up) => return up.run(context).await,
            Self::Down => private_daemon::stop(context).await,
            Self::Secret(Set::Set { name }) => Credential::Secret.set(context, &name).await,
            Self::Certificate(Set::Set { name }) => {
                Credential::Certificate.set(context, &name).await
            }

            Self::Exec(exec) => return exec.run(&client?).await,
            Self::Logs(logs) => logs.run(&client?).await,
            Self::Status { target, format } => listings::status(&client?, target, format).await,
            Self::Commits { unit, format } => listings::commits(&client?, &unit, format).await,
            Self::Plan { path, format } => changes::plan(&client?, &path, format).await,
            Self::Apply { path, following } => {
                following.run(&client?, async |it| Ok(Pod::read(&path)?.apply(it).await?)).await
            }
            Self::Scale { unit, count, following } => {
                following.run(&client?, async |it| Ok(it.scale(&unit, count).await?)).await
            }
            Self::Reboot(Targeted { target, following }) => {
                following.run(&client?, async |it| Ok(it.reboot(&target).await?)).await
            }
            Self::Retry(Targeted { target, following }) => {
                following.run(&client?, async |it| Ok(it.retry(&target).await?)).await
            }
            Self::Destroy(Targeted { target, following }) => {
                following.run(&client?, async |it| Ok(it.destroy(&target).await?)).await
            }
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
