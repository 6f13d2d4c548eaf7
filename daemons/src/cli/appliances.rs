//! `pods template`, `site`, `update`, `patch` and `outputs`.

use std::path::PathBuf;

use anyhow::Result;
use pritunl_api::{Client, Summary};
use serde_json::{Value, json};

use super::Format;
use super::changes::{Following, explain, show};
use super::choice::Choice;
use super::operations::Pace;
use super::output::{print, print_json, print_table, print_text};
use super::settings::{Given, variables};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Appliances {
    /// Manage what appliances are deployed from
    #[command(subcommand)]
    Template(Template),
    /// List the variables that every appliance gets, or change them; null removes one
    Site {
        #[arg(value_name = "K=V")]
        changes: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Change an appliance's parameters, on the template revision and images that it has
    Update {
        pod: String,
        #[command(flatten)]
        following: Following,
        #[command(flatten)]
        given: Given,
    },
    /// Move an appliance to its template's current revision and images, replacing its deployments
    /// unless `--in-place` is given
    Patch {
        pod: String,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        following: Following,
        #[command(flatten)]
        given: Given,
    },
    /// Print a pod's outputs, and an appliance's services and usage text
    Outputs {
        pod: String,
        /// Print only this output's value
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Debug, clap::Subcommand)]
pub(super) enum Template {
    /// Register an appliance's files, as a new template or a new revision; no pod changes
    Add {
        /// A folder or a git URL
        source: PathBuf,
        /// A variable for each pod that is deployed from it; null removes one
        #[arg(long = "var", value_name = "K=V")]
        variables: Vec<String>,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        choice: Choice,
    },
    /// List templates, and the pods that are deployed from each
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Forget a template that no pod is deployed from
    Remove {
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

impl Appliances {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Template(template) => template.run(client).await,
            Self::Site { changes, format } if changes.is_empty() => {
                let all = client.site_variables().await?;
                Ok(if format.json { print_json(&all) } else { print_values(&all) }?)
            }
            Self::Site { changes, format } => {
                Ok(show(&client.set_site_variables(&variables(&changes)?).await?, format)?)
            }
            Self::Update { pod, following, given } => {
                let settings = given.read()?;
                following
                    .run_for(client, &pod, async |it| {
                        explain(&[], it.install(&pod, None, &settings).await)
                    })
                    .await
            }
            Self::Patch { pod, pace, following, given } => {
                let (settings, rollout) = (given.read()?, pace.options(None));
                following
                    .run_for(client, &pod, async |it| {
                        explain(&[], it.patch(&pod, &settings, &rollout).await)
                    })
                    .await
            }
            Self::Outputs { pod, name, format } => {
                let summary = client.outputs(&pod).await?;
                let missing = |name| anyhow::anyhow!("pod `{pod}` has no output `{name}`");
                let only = name
                    .as_ref()
                    .map(|name| summary.outputs.get(name).ok_or_else(|| missing(name)));
                Ok(match (only.transpose()?, format.json) {
                    (Some(value), true) => print_json(value),
                    (Some(value), false) => print_text(&text(value)),
                    (None, true) => print_json(&summary),
                    (None, false) => print_summary(&summary),
                }?)
            }
        }
    }
}

impl Template {
    async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Add { source, variables: given, format, choice } => {
                let pod = choice.read(&source)?;
                let name = choice.name.or(pod.appliance_name()).unwrap_or(pod.name.clone());
                let reply = client.register_template(&name, &pod.upload, &variables(&given)?).await;
                show(&explain(&pod.upload.files, reply)?, format)?;
            }
            Self::Remove { name, format } => show(&client.remove_template(&name).await?, format)?,
            Self::List { format: Format { json: true } } => {
                print_json(&json!({"templates": client.templates().await?}))?;
            }
            Self::List { .. } => {
                let mut rows =
                    vec![["TEMPLATE", "REVISION", "FROM", "PARAMETERS", "PODS"].map(str::to_owned)];
                for it in client.templates().await? {
                    let pods = it.pods.into_iter().map(|(pod, revision)| {
                        if revision == it.revision { pod } else { format!("{pod} (at {revision})") }
                    });
                    let (pods, origin) =
                        (Vec::from_iter(pods).join(", "), it.origin.unwrap_or_default());
                    rows.push([it.name, it.revision, origin, it.parameters.join(", "), pods]);
                }
                print_table(&rows)?;
            }
        }
        Ok(())
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn print_values(values: &pritunl_spec::Values) -> std::io::Result<()> {
    values.iter().try_for_each(|(name, value)| print_text(&format!("{name} = {}", text(value))))
}

fn print_summary(summary: &Summary) -> std::io::Result<()> {
    let from = summary.template.as_ref().zip(summary.revision.as_ref());
    let from = from.map_or(String::new(), |(name, at)| format!(", from `{name}` at revision {at}"));
    let error = summary.error_message.as_ref().map_or(String::new(), |it| format!(": {it}"));
    print_text(&format!("{} is {}{from}{error}", summary.name, summary.status))?;
    print_values(&summary.outputs)?;
    for service in &summary.services {
        print_text(&format!(
            "{}: {}",
            service.label,
            service.url.as_deref().unwrap_or("no address yet")
        ))?;
    }
    print_usage(summary)
}

pub(super) fn print_usage(summary: &Summary) -> std::io::Result<()> {
    match summary.usage.trim() {
        "" => Ok(()),
        usage => print("").and_then(|()| print_text(usage)),
    }
}
