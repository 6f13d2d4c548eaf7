//! `pods new`.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::output::{print, tell};

const STARTER: &str = include_str!("starter.md");

#[derive(Debug, clap::Args)]
pub(super) struct New {
    /// A folder that is new or empty; the pod and its unit take its name
    path: PathBuf,
    /// The node port that it serves on [default: the first that is free from 30000]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
}

impl New {
    pub(super) fn run(self) -> Result<ExitCode> {
        let (path, whole) = (self.path.display(), std::path::absolute(&self.path)?);
        let name = whole
            .file_name()
            .and_then(|it| it.to_str())
            .filter(|it| pritunl_spec::is_valid_name(it) && !it.starts_with('.'));
        let name = name.context("name the folder with letters, digits, `-`, `_` and `.`")?;
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let mut visible = entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        ensure!(visible.next().is_none(), "{path} is not empty; choose another folder");
        let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).is_ok();
        let port = self
            .port
            .or_else(|| (30_000..=32_767).find(is_free))
            .context("no node port is free")?;
        let text = STARTER.replace("PORT", &port.to_string()).replace("NAME", name);
        let file = self.path.join(format!("{name}.md"));
        let write = || {
            fs::create_dir_all(&self.path)?;
            File::create_new(&file)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        print(file.display())?;
        tell(format_args!("Next, `pods up {path}` runs it, and `pods test {path}` tests it."));
        Ok(ExitCode::SUCCESS)
    }
}
