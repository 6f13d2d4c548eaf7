//! Text in, specs and diagnostics out.

#![cfg(feature = "parse")]

mod assist;
mod checks;
mod commits;
mod duties;
mod files;
mod limits;
mod manifests;
mod markdown;
mod pods;
mod problems;
mod references;
mod resources;
mod schema;
mod values;

use pritunl_spec::{Diagnostic, UnitSpec, parse_unit};
use proptest::test_runner::{Config, RngSeed};

const COMPLETE: &str = include_str!("complete.md");
const RESOURCES: &str = include_str!("resources.yaml");

/// Lines 2 to 9 of a [`unit`].
const MACHINE: &str = "name: web\nkind: instance\ncount: 1\nzone: +/zone/a\nshape: +/shape/s\n\
    vpc: +/vpc/v\nsubnet: +/subnet/n\nimage: +/image/i\n";

/// A valid unit with more YAML from line 10.
fn unit(yaml: &str) -> String {
    format!("```yaml\n{MACHINE}{yaml}\n```\n")
}

/// A valid unit with more Markdown from line 12.
fn with_markdown(markdown: &str) -> String {
    unit("") + markdown
}

#[track_caller]
fn spec(text: &str) -> UnitSpec {
    let file = parse_unit(text);
    file.spec.unwrap_or_else(|| panic!("{:#?}", file.diagnostics))
}

fn summary(diagnostics: &[Diagnostic]) -> Vec<String> {
    diagnostics.iter().map(|it| format!("{}:{} {}", it.line, it.column, it.code)).collect()
}

fn problems(text: &str) -> Vec<String> {
    summary(&parse_unit(text).diagnostics)
}

fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
