//! The variables and working directory that pass from block to block.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pritunl_spec::Sensitive;
use rustix::fs::{Access, access};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const HOME: &str = "/root";
/// The kernel refuses to start a program with a longer `NAME=VALUE`.
const MAX_VARIABLE: usize = (128 << 10) - 1;
/// Half of what the kernel usually allows for arguments and environment together.
const MAX_ENVIRONMENT: usize = 1 << 20;
/// A shell's bookkeeping, which would mislead the next one.
const NOT_CARRIED: &[&str] = &["_", "BASHOPTS", "OLDPWD", "PWD", "SHELLOPTS", "SHLVL"];

pub(crate) type Variable<'a> = (&'a [u8], &'a [u8]);

#[derive(Clone)]
pub(crate) struct Carried {
    variables: BTreeMap<Vec<u8>, Vec<u8>>,
    directory: PathBuf,
}

/// Values may be secrets.
impl std::fmt::Debug for Carried {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Carried").field("directory", &self.directory).finish_non_exhaustive()
    }
}

impl Default for Carried {
    fn default() -> Self {
        let variables = [("PATH", PATH), ("HOME", HOME), ("USER", "root"), ("LANG", "C.UTF-8")];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        Self { variables, directory: HOME.into() }
    }
}

impl Carried {
    /// Takes over what a block left. `seen` tells which names it could have unset.
    pub(super) fn update(
        &mut self,
        directory: &[u8],
        variables: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>,
        seen: impl Fn(&[u8]) -> bool,
    ) {
        if directory.starts_with(b"/") {
            self.directory = OsStr::from_bytes(directory).into();
        }
        self.variables.retain(|name, _| !seen(name));
        self.variables.extend(variables.into_iter().filter(|(name, value)| {
            !name.is_empty()
                && !name.starts_with(b"__pci_")
                && !value.contains(&0)
                && !NOT_CARRIED.iter().any(|it| it.as_bytes() == name)
        }));
    }

    pub(in crate::guest) fn start_as(&mut self, boot: &crate::Boot) {
        let pairs = boot.environment.iter().filter_map(|it| it.split_once('='));
        let directory = boot.directory.as_deref().unwrap_or_default();
        self.update(
            directory.as_bytes(),
            pairs.map(|(name, value)| (name.into(), value.into())),
            |_| false,
        );
    }

    /// Only what differs, so that a block's own changes to the rest stay.
    pub(super) fn provide(
        &mut self,
        old: &BTreeMap<String, Sensitive>,
        new: &BTreeMap<String, Sensitive>,
    ) {
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            self.variables.remove(name.as_bytes());
        }
        for (name, value) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
            self.variables.insert(name.as_str().into(), value.expose().into());
        }
    }

    /// The working directory, or if a block has deleted it, the one that blocks start in.
    pub(super) fn directory(&self) -> &Path {
        let usable = |path: &&Path| path.is_dir() && access(*path, Access::EXEC_OK).is_ok();
        [&self.directory, Path::new(HOME)].into_iter().find(usable).unwrap_or(Path::new("/"))
    }

    /// The variables that fit in a program's environment, and those too large for it.
    /// Blocks get the latter too, but must keep them from the programs that they start.
    pub(crate) fn split(&self) -> (Vec<Variable<'_>>, Vec<Variable<'_>>) {
        let size = |(name, value): &Variable<'_>| name.len() + 1 + value.len();
        let mut all: Vec<_> = self.variables.iter().map(|(k, v)| (&k[..], &v[..])).collect();
        all.sort_by_key(size);
        let mut total = 0;
        all.into_iter().partition(|variable| {
            total += size(variable) + 1 + size_of::<usize>();
            size(variable) <= MAX_VARIABLE && total <= MAX_ENVIRONMENT
        })
    }

    pub(in crate::guest) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let directory = self.directory();
        command.env_clear().current_dir(directory).env("PWD", directory);
        for (name, value) in self.split().0 {
            command.env(OsStr::from_bytes(name), OsStr::from_bytes(value));
        }
        command
    }

    /// Finds an interpreter. The system's comes first, so that no change to `PATH` can lose it.
    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        let own = self.variables.get(b"PATH".as_slice()).map(|path| OsStr::from_bytes(path));
        [OsStr::new(PATH)]
            .into_iter()
            .chain(own)
            .flat_map(std::env::split_paths)
            .map(|directory| directory.join(program))
            .find(|path| {
                path.is_absolute() && path.is_file() && access(path, Access::EXEC_OK).is_ok()
            })
    }
}
