//! `pods status` and `pods commits`.

use anyhow::Result;
use pritunl_api::{Client, DeploymentStatus, UnitStatus};

use super::Format;
use super::output::{print, print_json, print_table};

const SHORT_COMMIT: usize = 12;

pub(super) async fn status(client: &Client, target: Option<String>, format: Format) -> Result<()> {
    let mut status = client.status().await?;
    if let Some(target) = target {
        status.units = vec![client.unit(&target).await?];
    }
    if format.json {
        return Ok(print_json(&status)?);
    }
    if status.units.is_empty() {
        return Ok(print("no units; add some with `pods apply PATH`")?);
    }
    let heading =
        ["POD", "DEPLOYMENT", "STATE", "STATUS", "ADDRESS", "NODE PORTS", "COMMIT", "DETAIL"];
    let mut rows = vec![heading.map(str::to_owned)];
    for unit in &status.units {
        rows.extend(unit.deployments.iter().map(|deployment| row(unit, deployment)));
        if unit.deployments.is_empty() {
            let cells =
                [&unit.pod, &unit.name, "-", "-", "-", "", short(&unit.commit), "no deployments"];
            rows.push(cells.map(str::to_owned));
        }
    }
    Ok(print_table(&rows)?)
}

fn row(unit: &UnitStatus, deployment: &DeploymentStatus) -> [String; 8] {
    let addresses = deployment.private_ips.iter().map(ToString::to_string);
    let ports =
        deployment.node_ports.iter().map(|it| format!("{}/{}", it.external_port, it.protocol));
    let behind = (deployment.commit != unit.commit).then(|| "not on the newest commit".to_owned());
    [
        unit.pod.clone(),
        deployment.name.clone(),
        deployment.state.to_string(),
        deployment.status.to_string(),
        Vec::from_iter(addresses).join(","),
        Vec::from_iter(ports).join(","),
        short(&deployment.commit).to_owned(),
        deployment.detail.clone().or(behind).unwrap_or_default(),
    ]
}

pub(super) async fn commits(client: &Client, unit: &str, format: Format) -> Result<()> {
    let history = client.commits(unit).await?;
    if format.json {
        return Ok(print_json(&history)?);
    }
    let mut rows = vec![["INDEX", "COMMIT", "APPLIED", "DEPLOYMENTS"].map(str::to_owned)];
    rows.extend(history.commits.iter().map(|commit| {
        let (id, applied) = (short(&commit.id).to_owned(), format!("{:.0}", commit.created));
        [commit.index.to_string(), id, applied, commit.deployments.to_string()]
    }));
    Ok(print_table(&rows)?)
}

fn short(commit: &str) -> &str {
    commit.get(..SHORT_COMMIT).unwrap_or(commit)
}

/// The deployment that `UNIT/N` names, or the first of `UNIT`.
pub(super) async fn one_deployment(client: &Client, target: &str) -> Result<DeploymentStatus> {
    let first = client.unit(target).await?.deployments.into_iter().next();
    first.ok_or_else(|| {
        anyhow::anyhow!("`{target}` has no deployments; try `pods scale {target} 1`")
    })
}
