//! Builds the small guest kernel that `kernel.config` describes.
//!
//! `xtask` compiles this file too, so it uses nothing else of this crate.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

/// Each program that the build runs, and the Debian package that has it.
const TOOLS: [(&str, &str); 9] = [
    ("bc", "bc"),
    ("bison", "bison"),
    ("flex", "flex"),
    ("gcc", "gcc"),
    ("gzip", "gzip"),
    ("make", "make"),
    ("strip", "binutils"),
    ("tar", "tar"),
    ("xz", "xz-utils"),
];
const HEADERS: [(&str, &str); 2] =
    [("/usr/include/stdio.h", "libc6-dev"), ("/usr/include/gelf.h", "libelf-dev")];

/// How much of a failed step's output its error shows.
const SHOWN_LINES: usize = 20;

/// Why a kernel could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KernelBuildError {
    /// The compiler or another tool is not installed.
    #[error("cannot build a kernel: install the packages {}", packages.join(" "))]
    #[non_exhaustive]
    MissingTools {
        /// Their names in Debian.
        packages: Vec<&'static str>,
    },
    /// The source is missing, or is something else.
    #[error(
        "{} is not a folder or tarball of Linux's source: install the package linux-source",
        path.display()
    )]
    #[non_exhaustive]
    NotSource {
        /// What was given as the source.
        path: PathBuf,
    },
    /// This version of Linux lacks some options, or overrules them.
    #[error("this source does not accept {}: use Linux 6.12", options.join(", "))]
    #[non_exhaustive]
    Unsupported {
        /// The lines of the configuration that had no effect.
        options: Vec<&'static str>,
    },
    /// A tool could not be started.
    #[error("cannot run {program}")]
    #[non_exhaustive]
    Start {
        /// The tool.
        program: String,
        /// The cause.
        source: io::Error,
    },
    /// A tool failed.
    #[error("{program} failed:\n{output}")]
    #[non_exhaustive]
    Failed {
        /// The tool.
        program: String,
        /// The end of its error output.
        output: String,
    },
    /// A file or folder could not be read or written.
    #[error("cannot use {}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

/// The build takes more room than `/tmp` may have.
const SCRATCH: &str = "/var/tmp";

/// A build of a small kernel that boots fast and has every driver a guest needs built in.
#[derive(Debug, Clone)]
pub struct KernelBuild {
    source: PathBuf,
    work_folder: Option<PathBuf>,
}

impl KernelBuild {
    /// The options that are applied over `make tinyconfig`.
    pub const CONFIG: &str = include_str!("kernel.config");

    /// A build from a tarball or a folder of Linux's source, which is left as it is.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), work_folder: None }
    }

    /// The newest tarball that one of Debian's `linux-source` packages installed.
    pub fn find_source() -> Option<PathBuf> {
        let files = fs::read_dir("/usr/src").ok()?.flatten().map(|entry| entry.path());
        files.filter_map(|path| Some((tarball_version(&path)?, path))).max().map(|it| it.1)
    }

    /// Keeps the unpacked source and the objects in `folder`, so that the next build of the same
    /// source is quick. By default they go to a temporary folder in `/var/tmp`. Linux cannot be
    /// built where the path has a space or a colon.
    #[must_use]
    pub fn work_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.work_folder = Some(folder.into());
        self
    }

    /// Leaves `vmlinux` and `bzImage` in `output_folder`, and returns the path of `vmlinux`.
    ///
    /// It takes minutes, and names each step to `progress`. Each file appears whole or not at
    /// all, `vmlinux` last.
    pub fn run(
        &self,
        output_folder: impl AsRef<Path>,
        mut progress: impl FnMut(&str),
    ) -> Result<PathBuf, KernelBuildError> {
        if !self.source.is_file() && !is_source_tree(&self.source) {
            return Err(self.not_source());
        }
        check_tools()?;
        let output = create_folder(output_folder.as_ref())?;
        let staging = tempfile::tempdir_in(&output).map_err(at(&output))?;
        let scratch = tempfile::tempdir_in(SCRATCH).map_err(at(Path::new(SCRATCH)))?;
        let work = create_folder(self.work_folder.as_deref().unwrap_or(scratch.path()))?;
        let source = self.source_tree(&work, &mut progress)?;
        let tree = Tree { source, objects: create_folder(&work.join("objects"))? };

        progress("configuring the kernel");
        tree.configure()?;
        progress("compiling the kernel, which takes a few minutes");
        tree.make("bzImage")?;

        let (vmlinux, bzimage) = (staging.path().join("vmlinux"), staging.path().join("bzImage"));
        run(Command::new("strip").arg("-o").arg(&vmlinux).arg(tree.objects.join("vmlinux")))?;
        fs::copy(tree.objects.join("arch/x86/boot/bzImage"), &bzimage).map_err(at(&bzimage))?;
        publish(&bzimage, output.join("bzImage"))?;
        publish(&vmlinux, output.join("vmlinux"))
    }

    fn source_tree(
        &self,
        work: &Path,
        progress: &mut impl FnMut(&str),
    ) -> Result<PathBuf, KernelBuildError> {
        let source = path::absolute(&self.source).map_err(at(&self.source))?;
        if source.is_dir() {
            return Ok(source);
        }
        let tree = work.join("source");
        if !tree.exists() {
            progress(&format!("unpacking {}", source.display()));
            let partial = tempfile::tempdir_in(work).map_err(at(work))?;
            run(Command::new("tar")
                .args(["--extract", "--strip-components=1", "--no-same-owner", "--file"])
                .arg(&source)
                .current_dir(partial.path()))?;
            if !is_source_tree(partial.path()) {
                return Err(self.not_source());
            }
            fs::rename(partial.path(), &tree).map_err(at(&tree))?;
        }
        Ok(tree)
    }

    fn not_source(&self) -> KernelBuildError {
        KernelBuildError::NotSource { path: self.source.clone() }
    }
}

struct Tree {
    source: PathBuf,
    objects: PathBuf,
}

impl Tree {
    fn configure(&self) -> Result<(), KernelBuildError> {
        let config = self.objects.join(".config");
        self.make("tinyconfig")?;
        // Of two lines about one option, the later wins.
        File::options()
            .append(true)
            .open(&config)
            .and_then(|mut file| file.write_all(KernelBuild::CONFIG.as_bytes()))
            .map_err(at(&config))?;
        self.make("olddefconfig")?;
        let settled = fs::read_to_string(&config).map_err(at(&config))?;
        let options = overruled(KernelBuild::CONFIG, &settled);
        if options.is_empty() { Ok(()) } else { Err(KernelBuildError::Unsupported { options }) }
    }

    fn make(&self, target: &str) -> Result<(), KernelBuildError> {
        let jobs = thread::available_parallelism().map_or(1, NonZero::get);
        run(Command::new("make")
            .args(["--silent", &format!("--jobs={jobs}"), target])
            .current_dir(&self.source)
            .env("KBUILD_OUTPUT", &self.objects)
            // Guests can read these two, so they should not describe the host.
            .envs([("KBUILD_BUILD_USER", "pods"), ("KBUILD_BUILD_HOST", "pods")]))
    }
}

/// The lines of `wanted` that do not hold in `settled`. Kconfig drops them without a word.
pub(crate) fn overruled<'a>(wanted: &'a str, settled: &str) -> Vec<&'a str> {
    let is_set = |option| settled.lines().any(|it| it.split('=').next() == Some(option));
    let holds = |line: &'a str| match line.strip_suffix(" is not set") {
        Some(comment) => !is_set(comment.trim_start_matches("# ")),
        None => !line.starts_with("CONFIG_") || settled.lines().any(|it| it == line),
    };
    wanted.lines().filter(|line| !holds(line)).collect()
}

pub(crate) fn tarball_version(path: &Path) -> Option<Vec<u32>> {
    let name = path.file_name()?.to_str()?;
    let version = name.strip_prefix("linux-source-")?.strip_suffix(".tar.xz")?;
    version.split('.').map(|number| number.parse().ok()).collect()
}

fn is_source_tree(folder: &Path) -> bool {
    folder.join("kernel/configs/tiny.config").is_file()
}

fn check_tools() -> Result<(), KernelBuildError> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let installed = |tool| env::split_paths(&search_path).any(|it| it.join(tool).is_file());
    let tools = TOOLS.iter().filter(|it| !installed(it.0));
    let headers = HEADERS.iter().filter(|it| !Path::new(it.0).exists());
    let packages: Vec<_> = tools.chain(headers).map(|it| it.1).collect();
    if packages.is_empty() { Ok(()) } else { Err(KernelBuildError::MissingTools { packages }) }
}

fn run(command: &mut Command) -> Result<(), KernelBuildError> {
    let program = command.get_program().display().to_string();
    match command.stdin(Stdio::null()).output() {
        Err(source) => Err(KernelBuildError::Start { program, source }),
        Ok(result) if result.status.success() => Ok(()),
        Ok(result) => {
            let errors = String::from_utf8_lossy(&result.stderr);
            let lines: Vec<_> = errors.lines().collect();
            let output = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
            Err(KernelBuildError::Failed { program, output })
        }
    }
}

/// Returns the folder's absolute path, which stays right for tools that run elsewhere.
fn create_folder(folder: &Path) -> Result<PathBuf, KernelBuildError> {
    fs::create_dir_all(folder).and_then(|()| path::absolute(folder)).map_err(at(folder))
}

fn publish(staged: &Path, place: PathBuf) -> Result<PathBuf, KernelBuildError> {
    File::open(staged).and_then(|file| file.sync_all()).map_err(at(staged))?;
    fs::rename(staged, &place).map_err(at(&place))?;
    Ok(place)
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> KernelBuildError {
    move |source| KernelBuildError::File { path: path.to_owned(), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_without_effect_are_found() {
        let wanted = "# Title\n\nCONFIG_A=y\nCONFIG_B=y\nCONFIG_C=32\n\
            # CONFIG_D is not set\n# CONFIG_E is not set\n";
        let settled = "CONFIG_A=y\n# CONFIG_B is not set\nCONFIG_C=3\nCONFIG_D=y\nCONFIG_EE=y\n";
        let expected = ["CONFIG_B=y", "CONFIG_C=32", "# CONFIG_D is not set"];
        assert_eq!(overruled(wanted, settled), expected);
    }

    #[test]
    fn versions_compare_as_numbers() {
        let version = |name| tarball_version(Path::new(name));
        assert!(version("linux-source-6.12.tar.xz") > version("linux-source-6.9.tar.xz"));
        assert_eq!(version("linux-patch-6.12-rt.patch.xz"), None);
    }

    #[test]
    fn a_wrong_source_is_refused_before_anything_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("output");
        for source in [folder.path(), &folder.path().join("missing.tar.xz")] {
            let error = KernelBuild::new(source).run(&output, |_| {}).unwrap_err();
            assert!(matches!(error, KernelBuildError::NotSource { .. }), "{error}");
        }
        assert!(!output.exists());
    }
}
