//! `pods schema`, `pods completions` and `pods man`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::output::print_json;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Generated {
    /// Print a JSON Schema, or the API's OpenAPI document
    Schema {
        #[arg(default_value = "unit")]
        of: Subject,
    },
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a folder
    Man { folder: PathBuf },
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Subject {
    /// A document of a unit block
    Unit,
    /// A document of resources.yaml
    Resources,
    /// The HTTP API
    Openapi,
}

impl Generated {
    pub(super) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Schema { of: Subject::Unit } => print_json(&pritunl_spec::unit_schema())?,
            Self::Schema { of: Subject::Resources } => {
                print_json(&pritunl_spec::resource_schema())?
            }
            Self::Schema { of: Subject::Openapi } => print_json(&pritunl_api::Server::openapi())?,
            Self::Completions { shell } => {
                // It would panic on a pipe that has closed.
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut super::Arguments::command(),
                    "pods",
                    &mut script,
                );
                io::stdout().write_all(&script)?;
            }
            Self::Man { folder } => {
                let programs = [
                    super::Arguments::command(),
                    crate::daemon::Arguments::command(),
                    super::cni::Arguments::command(),
                ];

                let write = || {
                    std::fs::create_dir_all(&folder)?;
                    programs.into_iter().try_for_each(|it| clap_mangen::generate_to(it, &folder))
                };
                write().with_context(|| format!("cannot write in {}", folder.display()))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
