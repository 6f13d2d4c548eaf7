//! `pods kernel build`.

use crate::lab::{Lab, run};

#[test]
fn what_is_not_linuxs_source_is_refused() {
    Lab::new()
        .pods("kernel build --source .")
        .fails(&["not a folder or tarball of Linux's source"]);
}

#[test]
#[ignore = "it takes minutes; `cargo xtask full` runs it"]
fn a_built_kernel_is_the_one_that_guests_get() {
    let lab = Lab::new();
    // It shares the processors with the churn.
    let kernel = run(&mut lab.command_within(3600, "kernel build"), b"").ok();
    let findings = lab.pods("doctor").stdout;
    assert!(findings.contains(kernel.trim()), "{kernel} is not in {findings}");
}
