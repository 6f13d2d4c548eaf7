//! Confines QEMU and swtpm: no privilege, no network, and no files but `/usr` and what they are given.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::mount::{self, MountAttrFlags, MountFlags, MountPropagationFlags as Propagation};
use rustix::process::{self, Gid, Pid, Uid};
use rustix::thread::{self, CapabilitiesSecureBits, UnshareFlags};
use seccompiler::BpfProgram;

use crate::NodeError;
use crate::error::Doing;
use crate::host::folder::Run;
use crate::host::ids::IdMap;
use crate::host::machines::Berth;
use crate::host::process::{Identity, Process};
use crate::jail::{rootfs, seccomp};

const SYSTEM: [&str; 5] = ["usr", "bin", "lib", "lib64", "sbin"];
/// The program starts only once it is on record, and never if this process dies first.
const GATE: &str = r#"read -r _ && exec "$0" "$@""#;

#[derive(Default)]
pub(super) struct Cell {
    arguments: Vec<String>,
    descriptors: Vec<OwnedFd>,
    /// By their place inside, which has no leading slash.
    pub(super) files: Vec<(String, Vec<u8>)>,
    pub(super) folders: Vec<(PathBuf, PathBuf)>,
    /// The one folder of the host's that it may change, as `/state`.
    pub(super) state: Option<PathBuf>,
    pub(super) has_kvm: bool,
}

impl Cell {
    /// Adds arguments, split at spaces.
    pub(super) fn add(&mut self, arguments: impl AsRef<str>) {
        self.arguments.extend(arguments.as_ref().split_whitespace().map(str::to_owned));
    }

    pub(super) fn add_whole(&mut self, option: &str, value: impl ToString) {
        self.arguments.extend([option.to_owned(), value.to_string()]);
    }

    /// Returns the number that the program has it by.
    pub(super) fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> RawFd {
        self.descriptors.push_mut(descriptor.into()).as_raw_fd()
    }

    /// `note` says what the process is to its machine.
    pub(super) fn start(
        self,
        program: &Path,
        (berth, output): (&mut Berth, &OwnedFd),
        note: impl FnOnce(&mut Run, Identity),
    ) -> Result<Process, NodeError> {
        let (action, filter) = (format!("start {}", program.display()), seccomp::filter()?);
        // The namespaces are this thread's, and go to the program when it ends.
        let spawned = std::thread::scope(|scope| {
            let spawn = || self.furnish().and_then(|()| self.spawn(program, berth, output, filter));
            std::thread::Builder::new()
                .spawn_scoped(scope, spawn)?
                .join()
                .map_err(|_| io::ErrorKind::Other)?
        });
        let mut child = spawned.doing(&action)?;
        let process = Process::open(Pid::from_child(&child)).doing(&action)?;
        let release = || {
            note(&mut berth.run, Identity::of(process.pid).doing(&action)?);
            berth.folder.record(&berth.run)?;
            child.stdin.iter_mut().try_for_each(|gate| gate.write_all(b"\n")).doing(&action)
        };
        release().inspect_err(|_| _ = process.end()).map(|()| process)
    }

    /// Builds the root over the old one, and leaves this thread in it. Absolute paths are the host's.
    #[allow(unsafe_code)]
    fn furnish(&self) -> io::Result<()> {
        use UnshareFlags as Own;
        // SAFETY: only unsharing the descriptor table can be unsound, and that is not asked for.
        unsafe {
            thread::unshare_unsafe(
                Own::FS | Own::NEWNS | Own::NEWNET | Own::NEWIPC | Own::NEWUTS | Own::NEWPID,
            )
        }?;
        mount::mount_change("/", Propagation::PRIVATE | Propagation::REC)?;
        let tmpfs = mount::fsopen("tmpfs", mount::FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_set_string(&tmpfs, "mode", "755")?;
        mount::fsconfig_create(&tmpfs)?;
        let root =
            mount::fsmount(&tmpfs, mount::FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        mount::move_mount(&root, "", CWD, "/", mount::MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        process::fchdir(&root)?;
        process::umask(Mode::from(0o022));

        // The root itself cannot be frozen, as another thread's child may have its files open still.
        let bind = |source: &Path, place: &Path| {
            fs::create_dir_all(place)?;
            mount::mount_bind_recursive(source, place)?;
            rootfs::freeze(&File::open(place)?.into())
        };
        for name in SYSTEM {
            let source = Path::new("/").join(name);
            match source.read_link() {
                Ok(target) => symlink(target, name)?,
                Err(_) if source.exists() => bind(&source, name.as_ref())?,
                Err(_) => {}
            }
        }
        self.folders.iter().try_for_each(|(place, source)| bind(source, place))?;
        ["dev", "proc", "state"].iter().try_for_each(fs::create_dir)?;
        ["dev/null", "dev/urandom"]
            .into_iter()
            .chain(self.has_kvm.then_some("dev/kvm"))
            .try_for_each(add_device)?;
        for (place, content) in &self.files {
            Path::new(place).parent().into_iter().try_for_each(fs::create_dir_all)?;
            fs::write(place, content)?;
        }
        Ok(self.state.iter().try_for_each(|it| mount::mount_bind(it, "state"))?)
    }

    #[allow(unsafe_code)]
    fn spawn(
        &self,
        program: &Path,
        berth: &Berth,
        output: &OwnedFd,
        filter: BpfProgram,
    ) -> io::Result<Child> {
        let cgroups: Vec<_> = berth.cgroup_entrances.iter().map(AsRawFd::as_raw_fd).collect();
        let inherited: Vec<_> = self.descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let ids = berth.ids;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GATE]).arg(program).args(&self.arguments).env_clear();
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        // SAFETY: between fork and exec this makes only system calls, on descriptors that stay open
        // until `spawn` returns.
        unsafe {
            command.pre_exec(move || {
                process::setsid()?;
                for cgroup in &cgroups {
                    rustix::io::write(BorrowedFd::borrow_raw(*cgroup), b"0")?;
                }
                for number in &inherited {
                    fcntl_setfd(BorrowedFd::borrow_raw(*number), FdFlags::empty())?;
                }
                enter(ids)?;
                seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
            });
        }
        command.spawn()
    }
}

/// The host's own may be closed to the program's user. Only the host's root can make another.
fn add_device(place: &str) -> io::Result<()> {
    let source = Path::new("/").join(place);
    match mknodat(CWD, place, FileType::CharacterDevice, Mode::empty(), source.metadata()?.rdev()) {
        Ok(()) => fs::set_permissions(place, Permissions::from_mode(0o666)),
        Err(_) => File::create(place).and_then(|_| Ok(mount::mount_bind(source, place)?)),
    }
}

/// Makes the working folder the root, and gives up all privilege. This makes only system calls.
fn enter(ids: IdMap) -> io::Result<()> {
    let inert = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount::mount(c"proc", c"proc", c"proc", inert, c"subset=pid")?;
    process::pivot_root(c".", c".")?;
    mount::unmount(c".", mount::UnmountFlags::DETACH)?;
    process::chdir(c"/")?;
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    if let IdMap::Shifted { first } = ids {
        let (user, group) = (Uid::from_raw(first), Gid::from_raw(first));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
    }
    thread::clear_ambient_capability_set()?;
    Ok(thread::set_no_new_privs(true)?)
}
