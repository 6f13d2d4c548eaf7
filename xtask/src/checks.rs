//! What CI runs.

use std::thread;

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::kvm_tests::{self, Suite};
use crate::{api, debian_image, distribution, packages, rig, simulation};

pub(crate) const LIBRARIES: [&str; 8] = [
    "pritunl-spec",
    "pritunl-resolve",
    "pritunl-agent",
    "pritunl-vmm",
    "pritunl-net",
    "pritunl-control",
    "pritunl-node",
    "pritunl-api",
];

/// Virtual machines are emulated, so CI has time for only these. It runs the rest on sandboxes.
const QUICK_ON_MICROVMS: [&str; 5] =
    ["::clones_share", "example::", "monitor::", "::a_machine_has_its_size", "::guests_outlive"];
const QUICK_ON_QEMU: [&str; 3] = ["::a_unit_that_asks", "::exec_passes", "::guests_outlive"];
/// These need what only the rig's kernel is sure to have: the device mapper, and cgroup v2.
const ENCRYPTION: &str = "disks::an_encrypted_disk";
const LIMITS: &str = "sandbox::limits";

pub(crate) fn ci(shell: &Shell) -> Result<()> {
    // Installing QEMU removes a `qemu-img` of another version, so it goes first.
    packages::install(shell, packages::FOR_RIG)?;
    packages::install(shell, packages::FOR_TESTS)?;
    lint_python(shell)?;
    thread::scope(|scope| {
        // Downloads and the kernel's build fill the time in which cargo leaves a processor idle.
        let [for_image, for_rig] = [shell.clone(), shell.clone()];
        let image = scope.spawn(move || debian_image::get(&for_image));
        let kernels = scope.spawn(move || rig::prepare(&for_rig));
        lint_rust(shell)?;
        shell.set_var("PODS_TEST_DEBIAN", image.join().ok().context("a worker panicked")??);
        cmd!(shell, "cargo test --locked --workspace --no-run").run()?;
        shell.set_var("PODS_TEST_DEB", distribution::deb(shell, "debug", "none")?);
        shell.set_var("PODS_TEST_EXAMPLES", shell.current_dir().join("target/debug/examples"));
        cmd!(shell, "cargo test --locked --workspace --no-fail-fast").run()?;
        kernels
            .join()
            .ok()
            .context("a worker panicked")?
            .map(|it| shell.set_var("PODS_QEMU_KERNEL", it.generic()))
    })?;
    cmd!(shell, "cargo test --locked --workspace --test qemu -- {QUICK_ON_QEMU...}").run()?;

    simulation::run(shell, &["run"])?;

    let suites = [
        Suite { target: "microvm", options: &QUICK_ON_MICROVMS },
        Suite { target: "guests", options: &[] },
    ];
    kvm_tests::run(shell, &suites)
}

/// The end-to-end tests again, all of them, on the programs as they ship; and those on full machines
/// and in the rig that `ci` leaves out.
pub(crate) fn slow(shell: &Shell) -> Result<()> {
    shell.set_var("PODS_TEST_NOMAD", packages::from_conda(shell, "nomad")?);
    shell.set_var("PODS_TEST_XTASK", std::env::current_exe()?);
    shell.set_var("PODS_TEST_DEB", distribution::release_deb(shell)?);
    let release = ["--locked", "--release", "--package", "pods", "--test", "end_to_end"];
    cmd!(shell, "cargo test {release...} --no-run").run()?;
    // Built last, as it leaves the committed `pci` where an edited one would be built.
    let outside = shell.create_temp_dir()?;
    shell.set_var("PODS_TEST_INSTALLED", distribution::cargo_install(shell, outside.path())?);
    cmd!(shell, "cargo test {release...} -- --include-ignored --skip {ENCRYPTION}").run()?;
    shell.set_var("PODS_TEST_CLOUD_DISK", debian_image::cloud_disk(shell)?);
    let rest = QUICK_ON_QEMU.map(|it| ["--skip", it]).concat();
    cmd!(shell, "cargo test --locked --release --package pods --test qemu -- {rest...}").run()?;
    let rest = QUICK_ON_MICROVMS.map(|it| ["--skip", it]).concat();
    let suites = [
        Suite { target: "microvm", options: &rest },
        Suite { target: "end_to_end", options: &[LIMITS, ENCRYPTION] },
    ];
    kvm_tests::run(shell, &suites)
}

fn lint_rust(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --locked --workspace --all-targets --test guests --test microvm --test qemu -- --deny warnings").run()?;
    lint_portable(shell)?;
    api::check(shell)?;
    let deny = packages::cargo_deny(shell)?;
    Ok(cmd!(shell, "{deny} --locked check --hide-inclusion-graph licenses bans sources").run()?)
}

/// Each library as an embedder may take it: without its backends, as a package, and by its documentation.
pub(crate) fn lint_libraries(shell: &Shell) -> Result<()> {
    for library in LIBRARIES {
        cmd!(shell, "cargo clippy --package {library} --no-default-features -- --deny warnings")
            .run()?;
    }
    distribution::package(shell, &LIBRARIES)?;
    let libraries = cmd!(shell, "cargo doc --workspace --no-deps --lib --exclude pods");
    Ok(libraries.env("RUSTDOCFLAGS", "--deny warnings").run()?)
}

/// These two are for any program, on any system.
fn lint_portable(shell: &Shell) -> Result<()> {
    let options = ["--all-features", "--edges=normal", "--prefix=none"];
    let tree = cmd!(shell, "cargo tree --locked -p pritunl-spec -p pritunl-resolve {options...}")
        .read()?;
    let barred = ["tokio", "libc", "rustix", "linux-raw-sys", "nix", "mio"];
    let found =
        tree.lines().find(|it| it.split(' ').next().is_some_and(|name| barred.contains(&name)));
    found.map_or(Ok(()), |it| bail!("pritunl-spec or pritunl-resolve pulls in {it}"))
}

fn lint_python(shell: &Shell) -> Result<()> {
    let linters = packages::python_linters(shell)?;
    let sources = "pritunl-agent/src";
    cmd!(shell, "{linters}/bin/ruff check --no-cache .").run()?;
    let mypy = cmd!(shell, "python3 -m mypy --strict --cache-dir target/mypy {sources}");
    Ok(mypy.env("PYTHONPATH", &linters).run()?)
}
