//! The options that give an appliance its parameters and variables. No message repeats a value.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use pritunl_api::Settings;
use pritunl_api::local;
use pritunl_spec::{MAX_APPLIANCE_BYTES, Values, parse_values};
use serde_json::Value;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Appliances")]
pub(super) struct Given {
    /// A parameter; one that is not given goes back to its default
    #[arg(long, value_name = "K=V")]
    set: Vec<String>,
    /// Parameters in YAML or JSON, or `-` for standard input; use it for secrets
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// Parameters that are not given keep their values
    #[arg(long)]
    keep: bool,
    /// A variable that wins over parameters, until it is set to null; for operators
    #[arg(long = "override", value_name = "K=V")]
    overrides: Vec<String>,
    /// A public key that may log in to the guests
    #[arg(long, value_name = "FILE")]
    ssh_key: Option<PathBuf>,
}

impl Given {
    pub(super) fn read(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.parameters = self.values.as_deref().map(values).transpose()?.unwrap_or_default();
        settings.parameters.extend(pairs(&self.set, |text| text.into())?);
        (settings.keep, settings.overrides) = (self.keep, variables(&self.overrides)?);
        settings.ssh_key = self.ssh_key.as_deref().map(local::read).transpose()?.map(|it| it.text);
        Ok(settings)
    }
}

/// Variables have no declared kind, so a value is JSON if it reads as that, and otherwise text.
pub(crate) fn variables(given: &[String]) -> Result<Values> {
    pairs(given, |text| match text.parse::<Value>() {
        // `1.10` is more likely a version than a number.
        Ok(value) if !value.is_number() || value.to_string().as_str() == text => value,
        _ => text.into(),
    })
}

fn pairs(given: &[String], read: fn(&str) -> Value) -> Result<Values> {
    let pair =
        |it: &String| it.split_once('=').map(|(name, value)| (name.trim().to_owned(), read(value)));
    given.iter().map(pair).collect::<Option<_>>().context("write each setting as NAME=VALUE")
}

fn values(path: &Path) -> Result<Values> {
    let text = match path.to_str() {
        Some("-") => io::read_to_string(io::stdin().take(MAX_APPLIANCE_BYTES as u64 + 1))
            .context("cannot read standard input")?,
        _ => local::read(path)?.text,
    };
    parse_values(&text).map_err(|problems| {
        let lines = problems.iter().map(|it| format!("{}:{it}", path.display()));
        anyhow!("{}", Vec::from_iter(lines).join("\n"))
    })
}
