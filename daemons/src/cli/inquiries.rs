//! `pods explain` and `pods reach`.

use std::process::ExitCode;

use anyhow::Result;
use pritunl_api::Client;

use super::Format;
use super::output::{print, print_json, print_table, print_text};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Inquiry {
    /// Say what a reference or a `pci get` query comes to for a unit, and why; 1 if nothing
    Explain {
        #[arg(value_name = "UNIT[/N]")]
        target: String,
        /// Such as +/secret/db or +/unit/web/healthy_private_ips
        reference: String,
        #[command(flatten)]
        format: Format,
    },
    /// Say which rule admits or drops a connection from one unit to another; 1 if it is dropped
    Reach {
        /// UNIT[/N]
        from: String,
        /// UNIT[/N]
        to: String,
        /// Such as 80, 53/udp, 80/tcp6 or icmp
        port: String,
        #[command(flatten)]
        format: Format,
    },
}

impl Inquiry {
    pub(super) async fn run(self, client: &Client) -> Result<ExitCode> {
        let is_yes = match self {
            Self::Explain { target, reference, format } => {
                let it = client.explain(&target, &reference).await?;
                let answer = match it.answer.as_deref() {
                    _ if !it.resolved => "nothing",
                    Some("") => "empty",
                    answer => answer.unwrap_or("set, and hidden"),
                };
                if format.json {
                    print_json(&it)?;
                } else {
                    print_text(&format!("For {}, {reference} is {answer}", it.subject))?;
                    it.reasons.iter().try_for_each(|it| print_text(&format!("  {it}")))?;
                }
                it.resolved
            }
            Self::Reach { from, to, port, format } => {
                let it = client.reach(&from, &to, &port).await?;
                let word = |admitted| if admitted { "admitted" } else { "dropped" };
                if format.json {
                    print_json(&it)?;
                } else {
                    print(format_args!(
                        "{} to {} on {port} is {}",
                        it.from,
                        it.to,
                        word(it.admitted)
                    ))?;
                    let row =
                        |it: &pritunl_api::ReachStep| [format!("  {}", it.step), it.reason.clone()];
                    print_table(&Vec::from_iter(it.steps.iter().map(row)))?;
                    it.notes.iter().try_for_each(|it| print(format_args!("note: {it}")))?;
                }
                it.admitted
            }
        };
        Ok(if is_yes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
