//! The planner beside itself: 5,000 simulated nodes, and 500. Each request is a whole transaction on
//! a store in memory.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pritunl_control::{Control, MemoryStore, NodeOffer, PodSource, SealingKey};
use pritunl_spec::SourceFile;

use crate::report::{self, Pair, Row, Target};
use crate::{host, pods};

const ORGANIZATION: &str = "default";
const REPLICAS: u32 = 100;
const PER_NODE: u32 = 20;
const ADDITIONS: u32 = 100;
pub(crate) const NETWORK: &str = "kind: vpc\nname: wide\nnetwork: 10.0.0.0/10\n---\n\
    kind: subnet\nname: all\nvpc: +/vpc/wide\nnetwork: 10.0.0.0/10\n";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// How many times each cluster is filled
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
}

impl Options {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let (mut all, mut one) = (Pair::<Vec<f64>>::default(), Pair::<Vec<f64>>::default());
        for _ in 0..self.rounds {
            let (large, small) = (Cluster::new(5000).await?, Cluster::new(500).await?);
            all.push(large.fill().await?.as_secs_f64(), small.fill().await?.as_secs_f64());
            for unit in 0..ADDITIONS {
                let times = [large.add_one(unit).await?, small.add_one(unit).await?];
                one.push(times[0].as_secs_f64() * 1e3, times[1].as_secs_f64() * 1e3);
            }
        }
        let row = |measure: &str, unit, samples, limit| {
            let target = Target::RatioAtMost(limit);
            Row { measure: measure.to_owned(), unit, decimals: 2, samples, target }
        };
        let rows = [row("placing all", " s", all, 15.0), row("one more", " ms", one, 2.0)];
        println!("{}", report::table(["100,000 on 5,000 nodes", "10,000 on 500"], &rows));
        println!("Medians, with the 10th and 90th percentiles; {} rounds.", self.rounds);
        println!("{}.", host::describe()?);
        Ok(ExitCode::SUCCESS)
    }
}

/// A pod of one unit, in the subnet of [`NETWORK`].
pub(crate) fn wide_unit(name: &str, count: u32) -> PodSource {
    let text = pods::unit(name, count, false).replace("vpc/vpc", "vpc/wide");
    PodSource::new(
        name,
        vec![SourceFile::new("unit.md", text.replace("subnet/primary", "subnet/all"))],
    )
}

struct Cluster {
    control: Control,
    nodes: u32,
}

impl Cluster {
    async fn new(nodes: u32) -> Result<Self> {
        let store = Arc::new(MemoryStore::default());
        let control = Control::builder(store, SealingKey::generate()?).open().await?;
        for number in 0..nodes {
            let mut offer = NodeOffer::new(format!("node{number}"), "local", "simulated");
            (offer.processors, offer.memory) = (64, (128 + u64::from(number % 4) * 32) << 10);
            control.register_node(offer).await?;
        }
        let network = PodSource::new("network", vec![SourceFile::new("resources.yaml", NETWORK)]);
        control.apply(ORGANIZATION, &network).await?;
        Ok(Self { control, nodes })
    }

    /// Applies one pod after another, each of one unit.
    async fn fill(&self) -> Result<Duration> {
        let pod = |number| wide_unit(&format!("unit{number}"), REPLICAS);
        let pods = Vec::from_iter((0..self.nodes * PER_NODE / REPLICAS).map(pod));
        let start = Instant::now();
        for pod in &pods {
            self.control.apply(ORGANIZATION, pod).await?;
        }
        let (time, placed) = (start.elapsed(), self.control.world().deployments().count());
        ensure!(placed == (self.nodes * PER_NODE) as usize, "only {placed} were placed");
        Ok(time)
    }

    async fn add_one(&self, unit: u32) -> Result<Duration> {
        let (name, start) = (format!("unit{unit}"), Instant::now());
        self.control.scale(ORGANIZATION, &name, REPLICAS + 1).await?;
        Ok(start.elapsed())
    }
}
