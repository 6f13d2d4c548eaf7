//! `pods doctor`.

use std::process::ExitCode;

use anyhow::Result;
use pritunl_node::Sandbox;
use serde_json::json;

use super::{Format, output};

/// What is missing is advice, not failure: most of it a host can do without.
pub(super) fn run(format: Format) -> Result<ExitCode> {
    let findings = [Sandbox::probe(), pritunl_net::probe()].concat();
    if format.json {
        let checks = findings
            .iter()
            .map(|it| json!({"subject": it.subject, "ok": it.ok, "detail": it.detail}));
        output::print_json(&json!({"runtimes": ["sandbox"], "checks": Vec::from_iter(checks)}))?;
    } else {
        output::print("Guests run on the sandbox runtime, the only one in this version.\n")?;
        let rows = findings.into_iter().map(|finding| {
            [if finding.ok { "ok" } else { "missing" }.to_owned(), finding.subject, finding.detail]
        });
        output::print_table(&Vec::from_iter(rows))?;
    }
    Ok(ExitCode::SUCCESS)
}
