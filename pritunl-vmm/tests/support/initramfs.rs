//! Packs busybox and a shell script into an initramfs, and finds the test kernels.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

/// `drain` waits until the serial line has sent all that was printed.
const PRELUDE: &str = r#"#!/bin/busybox sh
export PATH=/bin
busybox mkdir -p /proc /sys /dev /mnt /tmp
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs dev /dev
busybox --install -s /bin
drain() { stty -onlcr; }
for module in /modules/*; do [ -f "$module" ] && insmod "$module"; done
"#;

/// A path that `cargo xtask rig` provides.
pub(crate) fn provided(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set; run this under `cargo xtask rig`")).into()
}

/// A cpio archive whose init runs a script and then powers off.
pub(crate) struct Archive {
    bytes: Vec<u8>,
    modules: Vec<String>,
}

impl Archive {
    pub(crate) fn new(script: &str) -> Self {
        let empty = Self { bytes: Vec::new(), modules: Vec::new() };
        let init = format!("{PRELUDE}{script}\ndrain\npoweroff -f\n");
        let busybox = fs::read("/bin/busybox").expect("busybox-static is installed");
        empty
            .entry("bin", 0o040_755, &[])
            .entry("modules", 0o040_755, &[])
            .file("bin/busybox", &busybox)
            .file("init", init.as_bytes())
    }

    /// Adds an executable file to `/` or `/bin`.
    pub(crate) fn file(self, path: &str, contents: &[u8]) -> Self {
        self.entry(path, 0o100_755, contents)
    }

    /// Has init load one of the cloud kernel's modules, after those that it needs.
    pub(crate) fn module(mut self, name: &str) -> Self {
        let kernel = provided("PODS_TEST_CLOUD_KERNEL");
        let (root, version) = kernel.to_str().unwrap().rsplit_once("/boot/vmlinuz-").unwrap();
        let folder = PathBuf::from(format!("{root}/lib/modules/{version}"));
        let index = fs::read_to_string(folder.join("modules.dep")).unwrap();
        let mut entries = index.lines().filter_map(|line| line.split_once(':'));
        let wanted = format!("/{name}.ko");
        let (module, needs) = entries.find(|(path, _)| path.contains(&wanted)).expect(name);
        for path in needs.split_whitespace().rev().chain([module]) {
            if !self.modules.iter().any(|packed| packed == path) {
                let file_name = path.rsplit('/').next().unwrap();
                let packed = format!("modules/{:02}-{file_name}", self.modules.len());
                self.modules.push(path.into());
                self = self.file(&packed, &fs::read(folder.join(path)).unwrap());
            }
        }
        self
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.entry("TRAILER!!!", 0, &[]).bytes
    }

    pub(crate) fn into_file(self) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&self.into_bytes()).unwrap();
        file
    }

    fn entry(mut self, path: &str, mode: usize, contents: &[u8]) -> Self {
        let bytes = &mut self.bytes;
        bytes.extend(b"070701");
        for field in [0, mode, 0, 0, 1, 0, contents.len(), 0, 0, 0, 0, path.len() + 1, 0] {
            write!(bytes, "{field:08x}").unwrap();
        }
        for part in [format!("{path}\0").as_bytes(), contents] {
            bytes.extend_from_slice(part);
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
        self
    }
}
