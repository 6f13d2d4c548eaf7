//! Finds a kernel for guests, and the modules that it needs to reach its root.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// What one kind of machine needs of a kernel.
pub(crate) struct Drivers {
    pub(crate) needed: &'static [&'static str],
    /// What to do if no installed kernel has them.
    pub(crate) cure: &'static str,
}

pub(super) const MMIO: Drivers = Drivers {
    needed: &["virtio_mmio", "vmw_vsock_virtio_transport", "virtiofs"],
    cure: "run `pods kernel build`, or name one with `--kernel`",
};
const ALWAYS_NEEDED: [&str; 4] = ["virtio_blk", "virtio_net", "overlay", "ext4"];

/// Loaded first, if the kernel has them as modules. ext4 asks for its checksum only when mounting.
const WELCOME: [&str; 7] =
    ["crc32c_generic", "unix", "ipv6", "af_packet", "virtio_rng", "virtio_balloon", "pvpanic_mmio"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Kernel {
    pub(crate) image: PathBuf,
    /// In the order to load them.
    pub(crate) modules: Vec<PathBuf>,
    /// `None` if it has no XFS.
    pub(crate) modules_with_xfs: Option<Vec<PathBuf>>,
}

impl Kernel {
    pub(crate) fn choose(named: Option<&Path>, drivers: &Drivers) -> Result<Self, String> {
        named.map_or_else(|| Self::installed(Path::new("/"), drivers), |it| Self::at(it, drivers))
    }

    /// A kernel that was named. If it is not laid out as a distribution's, it needs no modules.
    fn at(image: &Path, drivers: &Drivers) -> Result<Self, String> {
        let unreadable = |error| format!("cannot read the kernel {}: {error}", image.display());
        File::open(image).map_err(unreadable)?;
        let image = image.canonicalize().map_err(unreadable)?;
        let with =
            |more| module_folder(&image).map_or(Ok(Vec::new()), |it| modules(&it, drivers, more));
        let modules = with(None).map_err(|why| format!("the kernel {} {why}", image.display()))?;
        Ok(Self { modules_with_xfs: with(Some("xfs")).ok(), image, modules })
    }

    /// The newest of the distribution's kernels under `root` that will do.
    fn installed(root: &Path, drivers: &Drivers) -> Result<Self, String> {
        let folders = root.join("lib/modules").read_dir().into_iter().flatten().flatten();
        let mut versions: Vec<_> =
            folders.filter_map(|it| it.file_name().into_string().ok()).collect();
        let numbers = |version: &String| -> Vec<u64> {
            version
                .split(|it: char| !it.is_ascii_digit())
                .filter_map(|it| it.parse().ok())
                .collect()
        };
        versions.sort_by_key(|version| std::cmp::Reverse(numbers(version)));
        let places = |it| [format!("boot/vmlinuz-{it}"), format!("lib/modules/{it}/vmlinuz")];
        let images = versions.iter().flat_map(places).map(|place| root.join(place));

        let mut first_objection = None;
        for image in images.filter(|image| image.exists()) {
            match Self::at(&image, drivers) {
                Ok(kernel) => return Ok(kernel),
                Err(objection) => _ = first_objection.get_or_insert(objection),
            }
        }
        let why = first_objection.unwrap_or_else(|| "no kernel is installed in /boot".to_owned());
        Err(format!("{why}; {}", drivers.cure))
    }
}

/// For `ROOT/boot/vmlinuz-VERSION` and `ROOT/lib/modules/VERSION/vmlinuz`.
fn module_folder(image: &Path) -> Option<PathBuf> {
    let (parent, name) = (image.parent()?, image.file_name()?.to_str()?);
    let folder = match name.strip_prefix("vmlinuz-") {
        Some(version) => parent.parent()?.join("lib/modules").join(version),
        None => parent.to_owned(),
    };
    folder.join("modules.builtin").exists().then_some(folder)
}

/// `kernel/fs/fuse/virtiofs.ko.xz` is `virtiofs`.
fn name_of(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.split('.').next().unwrap_or(file).replace('-', "_")
}

fn modules(folder: &Path, drivers: &Drivers, more: Option<&str>) -> Result<Vec<PathBuf>, String> {
    let read = |name| {
        fs::read_to_string(folder.join(name)).map_err(|error| format!("has no {name} ({error})"))
    };
    let order = load_order(&read("modules.builtin")?, &read("modules.dep")?, drivers, more)?;
    Ok(order.into_iter().map(|it| folder.join(it)).collect())
}

pub(crate) fn load_order(
    built_in: &str,
    dependencies: &str,
    drivers: &Drivers,
    more: Option<&str>,
) -> Result<Vec<PathBuf>, String> {
    let built_in: BTreeSet<_> = built_in.lines().map(name_of).collect();
    // A line has a module and then all that it needs, with what must be loaded first at the end.
    let lines = dependencies.lines().filter_map(|line| line.split_once(':'));
    let loadable: BTreeMap<_, _> = lines.map(|line| (name_of(line.0), line)).collect();

    let mut order = Vec::new();
    for name in
        WELCOME.into_iter().chain(drivers.needed.iter().copied()).chain(ALWAYS_NEEDED).chain(more)
    {
        match loadable.get(name) {
            Some((module, needs)) => {
                for path in needs.split_whitespace().rev().chain([*module]).map(PathBuf::from) {
                    if !order.contains(&path) {
                        order.push(path);
                    }
                }
            }
            None if built_in.contains(name) || WELCOME.contains(&name) => {}
            None => return Err(format!("lacks the {name} driver")),
        }
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(root: &Path, version: &str, built_in: &str) {
        let folder = root.join("lib/modules").join(version);
        fs::create_dir_all(&folder).unwrap();
        fs::create_dir_all(root.join("boot")).unwrap();
        fs::write(root.join(format!("boot/vmlinuz-{version}")), "").unwrap();
        let built_in = built_in.split(' ').map(|name| format!("kernel/{name}.ko\n"));
        fs::write(folder.join("modules.builtin"), String::from_iter(built_in)).unwrap();
        let dependencies = "fs/virtiofs.ko.xz: fs/fuse.ko.xz ring.ko.xz\nvirtio-rng.ko.xz: ring.ko.xz\nother.ko:\n";
        fs::write(folder.join("modules.dep"), dependencies).unwrap();
    }

    #[test]
    fn the_newest_kernel_with_every_driver_is_chosen() {
        let root = tempfile::tempdir().unwrap();
        assert!(
            Kernel::installed(root.path(), &MMIO).unwrap_err().contains("no kernel is installed")
        );
        install(root.path(), "6.20.0", "ext4");
        assert!(
            Kernel::installed(root.path(), &MMIO)
                .unwrap_err()
                .contains("lacks the virtio_mmio driver")
        );

        let enough = [MMIO.needed, &ALWAYS_NEEDED].concat().join(" ").replace("virtiofs ", "");
        install(root.path(), "6.9.0-1", &enough);
        install(root.path(), "6.12.0-1", &enough);
        let kernel = Kernel::installed(root.path(), &MMIO).unwrap();
        assert!(kernel.image.ends_with("vmlinuz-6.12.0-1"));
        let order: Vec<_> = kernel.modules.iter().map(|it| name_of(it.to_str().unwrap())).collect();
        assert_eq!(order, ["ring", "virtio_rng", "fuse", "virtiofs"]);
    }
}
