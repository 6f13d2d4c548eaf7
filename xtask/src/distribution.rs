//! The forms in which Pods is handed out: a Debian package, a cargo installation, and crates.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const PROGRAMS: [&str; 3] = ["pods", "podsd", "pods-cni"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/pods"),
    ("fish", "fish/vendor_completions.d/pods.fish"),
    ("zsh", "zsh/vendor-completions/_pods"),
];

pub(crate) fn release_deb(shell: &Shell) -> Result<PathBuf> {
    cmd!(shell, "cargo build --locked --release --package pods").run()?;
    deb(shell, "release", "xz")
}

/// Packs the programs that have been built with a profile, and puts the package beside them.
pub(crate) fn deb(shell: &Shell, profile: &str, compression: &str) -> Result<PathBuf> {
    let (built, draft) =
        (shell.current_dir().join("target").join(profile), shell.create_temp_dir()?);
    let (root, pods) = (draft.path(), built.join("pods"));
    let (programs, share) = (PROGRAMS.map(|it| built.join(it)), root.join("usr/share"));
    cmd!(shell, "install -D --target-directory {root}/usr/bin {programs...}").quiet().run()?;
    for (folder, files) in [
        ("DEBIAN", &["debian/conffiles", "debian/postinst", "debian/prerm"][..]),
        ("etc/pods", &["podsd.conf"]),
        ("lib/systemd/system", &["podsd.service", "pods-guests.service"]),
        (
            "usr/share/doc/pods",
            &["../README.md", "../LICENSE-MIT", "../LICENSE-APACHE", "../docs", "../examples"],
        ),
    ] {
        let files = files.iter().map(|it| Path::new("packaging").join(it));
        let folder = shell.create_dir(root.join(folder))?;
        cmd!(shell, "cp --recursive {files...} {folder}").quiet().run()?;
    }
    for (kind, path) in COMPLETIONS {
        shell.write_file(
            share.join(path),
            cmd!(shell, "{pods} completions {kind}").read()? + "\n",
        )?;
    }
    cmd!(shell, "{pods} man {share}/man/man1").quiet().run()?;
    cmd!(shell, "gzip -9 --no-name --recursive {share}/man").quiet().run()?;

    let (version, architecture) =
        (env!("CARGO_PKG_VERSION"), cmd!(shell, "dpkg --print-architecture").read()?);
    let (libc, size) =
        (cmd!(shell, "getconf GNU_LIBC_VERSION").read()?, cmd!(shell, "du -sk {root}").read()?);
    let control = shell
        .read_file("packaging/debian/control")?
        .replace("@VERSION@", version)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@LIBC@", libc.trim_start_matches("glibc "))
        .replace("@SIZE@", size.split_whitespace().next().context("du said nothing")?);
    shell.write_file(root.join("DEBIAN/control"), control)?;
    cmd!(shell, "chmod --recursive u=rwX,go=rX {root}").quiet().run()?;
    let package = built.join(format!("pods_{version}_{architecture}.deb"));
    cmd!(shell, "dpkg-deb --root-owner-group -Z{compression} --build {root} {package}")
        .ignore_stdout()
        .run()?;
    Ok(package)
}

/// Installs what has been committed, as from a remote repository, and returns the folder of programs.
pub(crate) fn cargo_install(shell: &Shell, root: &Path) -> Result<PathBuf> {
    let (checkout, _outside) = (shell.current_dir(), shell.push_dir(root));
    // Sharing the build folder saves building the dependencies again. Without the revision, cargo
    // would also take an earlier commit's libraries for this one's.
    let revision = cmd!(shell, "git -C {checkout} rev-parse HEAD").read()?;
    cmd!(shell, "cargo install --locked --git file://{checkout} --rev {revision} --root {root} --target-dir {checkout}/target pods").run()?;
    Ok(root.join("bin"))
}

/// Packs the libraries, and compiles them from their packages alone.
///
/// Cargo's own check keeps the first copy that it sees of each version, so a second run would
/// compile new crates against old ones.
pub(crate) fn package(shell: &Shell, libraries: &[&str]) -> Result<()> {
    let chosen = libraries.iter().flat_map(|it| ["--package", it]);
    cmd!(shell, "cargo package --locked --allow-dirty --no-verify {chosen...}").run()?;
    let target = shell.current_dir().join("target");
    let unpacked = target.join("unpacked");
    shell.remove_path(&unpacked)?;
    shell.create_dir(&unpacked)?;
    let mut manifest =
        "[workspace]\nresolver = '3'\nmembers = ['pritunl-*']\n[patch.crates-io]\n".to_owned();
    for name in libraries {
        let package = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        cmd!(shell, "tar -xf {target}/package/{package}.crate --touch -C {unpacked}").run()?;
        manifest += &format!("{name}.path = '{package}'\n");
    }
    shell.write_file(unpacked.join("Cargo.toml"), manifest)?;
    shell.copy_file("Cargo.lock", &unpacked)?;
    let _inside = shell.push_dir(&unpacked);
    Ok(cmd!(shell, "cargo check --workspace --all-features --target-dir {target}").run()?)
}
