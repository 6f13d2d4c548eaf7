//! `pods doctor`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use pritunl_node::{MicroVmHost, MicroVmOptions, Qemu, Sandbox};
use serde_json::json;

use super::{Format, output};

/// What is missing is advice, not failure: most of it a host can do without.
pub(super) fn run(kernel: Option<&Path>, format: Format) -> Result<ExitCode> {
    let parts = [
        ("microvm", MicroVmHost::probe(kernel)),
        ("sandbox", Sandbox::probe()),
        ("qemu", Qemu::probe()),
        ("network", pritunl_net::probe()),
    ];
    let mut options = MicroVmOptions::default();
    options.kernel = kernel.map(Path::to_owned);
    let runtime = if MicroVmHost::find(&options).is_ok() { "microvm" } else { "sandbox" };
    let findings =
        parts.into_iter().flat_map(|(part, all)| all.into_iter().map(move |it| (part, it)));
    if format.json {
        let checks = findings.map(|(part, it)| {
            json!({"part": part, "subject": it.subject, "ok": it.ok, "detail": it.detail})
        });
        output::print_json(&json!({"runtime": runtime, "checks": Vec::from_iter(checks)}))?;
    } else {
        output::print(format_args!("`pods up` would use the {runtime} runtime.\n"))?;
        let rows = findings.map(|(part, it)| {
            [
                part.to_owned(),
                if it.ok { "ok" } else { "missing" }.to_owned(),
                it.subject,
                it.detail,
            ]
        });
        output::print_table(&Vec::from_iter(rows))?;
    }
    Ok(ExitCode::SUCCESS)
}
