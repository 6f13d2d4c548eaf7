//! `pods kernel`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pritunl_node::KernelBuild;

use super::output;
use crate::home::Home;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Kernel {
    /// Build a small, fast kernel, which daemons started afterwards use
    Build {
        /// A tarball or folder of Linux's source [default: /usr/src/linux-source-*.tar.xz]
        #[arg(long, value_name = "PATH")]
        source: Option<PathBuf>,
    },
}

impl Kernel {
    pub(super) fn run(self, home: &Home) -> Result<ExitCode> {
        let Self::Build { source } = self;
        let source = source.or_else(KernelBuild::find_source).context(
            "there is no kernel source; install Debian's linux-source-6.12, or give `--source`",
        )?;
        home.create()?;
        let kernel =
            KernelBuild::new(source).run(home.kernel_folder(), |step| output::tell(step))?;
        output::print(kernel.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
