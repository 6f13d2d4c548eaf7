//! Tests of the agent that need no guest. Those that need one are in `daemons/pci`.

mod engine;
mod executor;
mod host;
mod protocol;
mod sim;
mod upkeep;

use pritunl_resolve::View;
use proptest::test_runner::{Config, RngSeed};

fn proptest_config() -> Config {
    Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}

/// Views with different numbers call for a reload.
fn view(number: u64) -> View {
    let json = serde_json::json!({"own": {"instance": {"name": number.to_string()}}});
    serde_json::from_value(json).unwrap()
}
