//! The control plane, through its public API.

mod appliances;
mod apply;
mod bad_input;
mod changes;
mod cluster;
mod disks;
mod domains;
mod etcd;
mod images;
mod inquiries;
mod networks;
mod properties;
mod rollouts;
mod runs;
mod secrets;
mod stores;

use std::sync::Arc;

use pritunl_control::{
    Condition, Control, ControlBuilder, Deployment, Feature, FixedClock, HostNetwork, MemoryStore,
    NodeOffer, Outcome, PodSource, Report, SealingKey, Stage, Store,
};
use pritunl_spec::SourceFile;

const MOUNT: &str = "mounts: [{path: /data, disks: [+/disk/data]}]";
const PORT: &str = "nodePorts: [{protocol: tcp, externalPort: 30080, internalPort: 80}]";

fn builder(store: Arc<dyn Store>) -> ControlBuilder {
    Control::builder(store, SealingKey::from_bytes([7; 32])).clock(Arc::new(FixedClock::default()))
}

async fn with_node(builder: ControlBuilder) -> Control {
    let control = builder.open().await.unwrap();
    let mut offer = NodeOffer::new("local", "local", "sandbox");
    offer.host_network = Some(HostNetwork::new("198.18.0.0/22".parse().unwrap(), 2));
    offer.features.extend([Feature::Disks, Feature::DiskImages]);
    offer.disk_classes.insert("default".to_owned());
    control.register_node(offer).await.unwrap();
    control
}

async fn fresh() -> Control {
    with_node(builder(Arc::new(MemoryStore::default())).seed(1)).await
}

/// `count` is on line 4, `subnet` on line 8, and `extra` starts on line 10.
fn unit(name: &str, count: u32, extra: &str) -> SourceFile {
    let text = format!(
        "```yaml\nname: {name}\nkind: instance\ncount: {count}\nzone: +/zone/local\n\
         shape: +/shape/small\nvpc: +/vpc/vpc\nsubnet: +/subnet/primary\nimage: +/image/host\n\
         {extra}\n```\n"
    );
    SourceFile::new(format!("{name}.md"), text)
}

fn edited(file: SourceFile, from: &str, to: &str) -> SourceFile {
    SourceFile::new(file.path, file.text.replace(from, to))
}

fn resources(text: &str) -> SourceFile {
    SourceFile::new("resources.yaml", text)
}

/// Its `network` is on its fourth line.
fn subnet(name: &str, network: &str) -> String {
    format!("kind: subnet\nname: {name}\nvpc: +/vpc/vpc\nnetwork: {network}\n")
}

fn shop(files: impl Into<Vec<SourceFile>>) -> PodSource {
    PodSource::new("shop", files.into())
}

async fn apply(control: &Control, files: impl Into<Vec<SourceFile>>) -> Outcome {
    control.apply("acme", &shop(files)).await.unwrap()
}

/// All that is said of files that must change nothing.
async fn refusal(control: &Control, files: impl Into<Vec<SourceFile>>) -> String {
    let before = control.world().revision();
    let error = control.apply("acme", &shop(files)).await.unwrap_err();
    assert_eq!(control.world().revision(), before);
    format!("{error:?}")
}

fn changes(outcome: &Outcome) -> Vec<String> {
    outcome
        .changes
        .iter()
        .map(|it| format!("{} {} {}", it.action.as_str(), it.kind, it.name))
        .collect()
}

fn live(control: &Control, target: &str) -> Vec<Deployment> {
    let world = control.world();
    let all = world.select("acme", target).unwrap().deployments;
    all.into_iter().filter(|it| !it.destroying).cloned().collect()
}

fn get(control: &Control, target: &str, query: &str) -> String {
    let view = control.world().view(&live(control, target)[0]).unwrap();
    view.get(&query.parse().unwrap()).unwrap().to_string()
}

/// Plays the node: stops what is leaving, and reports the rest as healthy.
async fn converge(control: &Control) {
    converge_as(control, |_| Condition::Healthy).await;
}

async fn converge_as(control: &Control, condition: impl Fn(&Deployment) -> Condition) {
    let world = control.world();
    let report = |it: &Deployment| {
        let mut report = match (it.destroying, it.archived) {
            (true, _) => return Report::new(it, Stage::Destroyed, Condition::Unknown),
            (_, true) => return Report::new(it, Stage::Archived, Condition::Unknown),
            _ => Report::new(it, Stage::Running, condition(it)),
        };
        let same_boot = world.report(it.id).filter(|old| old.reboots == it.reboots);
        report.booted = same_boot.and_then(|old| old.booted).or(report.booted);
        report
    };
    control.report(&Vec::from_iter(world.deployments().map(report))).await.unwrap();
}

fn with_block(file: SourceFile, attributes: &str, code: &str) -> SourceFile {
    SourceFile::new(file.path, format!("{}```shell {attributes}\n{code}\n```\n", file.text))
}

/// The index of each live deployment's commit.
fn commits(control: &Control, unit: &str) -> Vec<u32> {
    let index = |it: Deployment| control.world().commit(it.commit).unwrap().index;
    live(control, unit).into_iter().map(index).collect()
}
