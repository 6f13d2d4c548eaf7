//! The daemon's own log.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Logging {
    /// How the daemon writes its own log
    #[arg(
        long,
        env = "PODS_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(crate) log_format: LogFormat,
    /// The least that it writes there: off, error, warn or info
    #[arg(long, env = "PODS_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub(crate) log_level: LevelFilter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    /// For people
    Text,
    /// One object a line
    Json,
}

impl Logging {
    pub(super) fn start(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_target(false).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        // Below this, other crates log what they send, which may be secret.
        let filter = Targets::new().with_default(self.log_level.min(LevelFilter::INFO));
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
