//! `pods status`.

use anyhow::Result;
use pritunl_api::{Client, DeploymentStatus, Health, Outlook, RolloutState, State, UnitStatus};
use pritunl_spec::UnitKind;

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
        print("no units; add some with `pods apply PATH`")?;
    } else {
        print_units(&status.units)?;
    }
    for it in &status.troubles {
        print(format_args!("{} {}: {} (since {:.0})", it.kind, it.name, it.message, it.since))?;
    }
    Ok(())
}

fn print_units(units: &[UnitStatus]) -> Result<()> {
    let heading = [
        "POD",
        "DEPLOYMENT",
        "NODE",
        "STATE",
        "STATUS",
        "ADDRESS",
        "NODE PORTS",
        "COMMIT",
        "DETAIL",
    ];
    let mut rows = vec![heading.map(str::to_owned)];
    for unit in units {
        rows.extend(unit.deployments.iter().map(|deployment| row(unit, deployment)));
        if unit.deployments.is_empty() {
            let detail = unit
                .duty
                .as_ref()
                .map(|it| format!("{}: {}", unit.kind, super::runs::describe(it)));
            let cells = [
                &unit.pod,
                &unit.name,
                "-",
                "-",
                "-",
                "-",
                "",
                short(&unit.commit),
                detail.as_deref().unwrap_or("no deployments"),
            ];
            rows.push(cells.map(str::to_owned));
        }
    }
    print_table(&rows)?;
    for unit in units {
        let rollout = unit.rollout.as_ref().filter(|it| it.state != RolloutState::Done).map(|it| {
            let (commit, failure) = (short(&it.commit), it.failure.as_deref().unwrap_or_default());
            match it.state {
                RolloutState::Running => format!("rolling out {commit}"),
                RolloutState::Reverting => format!("rolling back to {commit}: {failure}"),
                RolloutState::Reverted => format!("its last rollout was rolled back: {failure}"),
                _ => format!("its last rollout halted: {failure}"),
            }
        });
        rollout
            .iter()
            .chain(&unit.waiting.as_ref().map(|it| format!("waiting: {it}")))
            .chain(&unit.notes)
            .try_for_each(|it| print(format_args!("{}: {it}", unit.name)))?;
    }
    Ok(())
}

fn row(unit: &UnitStatus, deployment: &DeploymentStatus) -> [String; 9] {
    let addresses = [
        &deployment.private_ips,
        &deployment.public_ips,
        &deployment.public_ips6,
        &deployment.cloud_ips,
    ];
    let addresses = addresses.into_iter().flatten().map(ToString::to_string);
    let ports =
        deployment.node_ports.iter().map(|it| format!("{}/{}", it.external_port, it.protocol));
    let listed = |what: &str, all: &[String]| {
        (!all.is_empty()).then(|| format!("{what} {}", all.join(", ")))
    };
    let remarks = [
        unit.duty.as_ref().map(|it| format!("{}: {}", unit.kind, super::runs::describe(it))),
        deployment.detail.clone(),
        deployment.primary.then(|| "primary".to_owned()),
        (deployment.by_hand && unit.kind == UnitKind::Instance).then(|| "made by hand".to_owned()),
        listed("disk", &deployment.disks),
        listed("tags", &deployment.tags),
        (deployment.commit != unit.commit).then(|| "not on the unit's commit".to_owned()),
        listed("the next boot brings", &deployment.awaiting_reboot),
    ];
    [
        unit.pod.clone(),
        deployment.name.clone(),
        deployment.node.clone(),
        deployment.state.to_string(),
        deployment.status.to_string(),
        Vec::from_iter(addresses).join(","),
        Vec::from_iter(ports).join(","),
        short(&deployment.commit).to_owned(),
        Vec::from_iter(remarks.into_iter().flatten()).join("; "),
    ]
}

pub(super) fn short(commit: &str) -> &str {
    commit.get(..SHORT_COMMIT).unwrap_or(commit)
}

/// The deployment that `UNIT/N` names, or the first of `UNIT`, preferring one that is not archived
/// or left behind on a lost node.
pub(super) async fn one_deployment(client: &Client, target: &str) -> Result<DeploymentStatus> {
    let UnitStatus { deployments: all, duty, .. } = client.unit(target).await?;
    let first = all.into_iter().min_by_key(|it| {
        (
            it.state == State::Archived,
            it.status == Health::Unknown && it.outlook != Outlook::Pending,
        )
    });
    first.ok_or_else(|| match duty {
        Some(_) => anyhow::anyhow!("`{target}` has no run under way"),
        None => anyhow::anyhow!("`{target}` has no deployments; try `pods scale {target} 1`"),
    })
}
