//! What users ask for.

use pritunl_control::{Control, ControlError, Outcome, PodSource, RolloutOptions, Strategy};
use pritunl_spec::{Sensitive, SourceFile};

use crate::fate::Fate;

pub(crate) const ORGANIZATIONS: [&str; 2] = ["acme", "zenith"];
/// Every secret has this in it, and then its organisation's name.
pub(crate) const SECRET: &str = "swordfish";
/// A block says these, so that a guest and the referee know what to expect.
pub(crate) const FAILS: &str = "this fails";
pub(crate) const READS: &str = "this may read the secret";

const PLACE: &str = "zone: +/zone/local\nshape: +/shape/small\nvpc: +/vpc/vpc\n\
    subnet: +/subnet/primary\nimage: +/image/host";

fn file(name: &str, yaml: &str, blocks: &[(&str, &str)]) -> SourceFile {
    let blocks =
        blocks.iter().map(|(phase, code)| format!("```shell {{phase={phase}}}\n{code}\n```\n"));
    let text = format!("```yaml\nname: {name}\n{yaml}\n```\n{}", String::from_iter(blocks));
    SourceFile::new(format!("{name}.md"), text)
}

fn instance(fate: &Fate, name: &str, extra: &str) -> SourceFile {
    let (reads, is_protected) = (fate.percent(40), fate.percent(15));
    let secrets = if reads { "+/secret/key" } else { "" };
    let yaml = format!(
        "kind: instance\ncount: {}\n{PLACE}\ndeleteProtection: {is_protected}\nsecrets: [{secrets}]\n{extra}",
        fate.roll(1..4)
    );
    let reload =
        [if reads { READS } else { "" }, if fate.percent(10) { FAILS } else { "" }].join(";");
    let boot = format!("boot {}", fate.roll(0..2));
    let blocks = [
        ("initial", "one"),
        ("initial", "two"),
        ("reboot", &boot),
        ("reload", &reload),
        ("stop", "stop"),
    ];
    file(name, &yaml, &blocks)
}

fn pod(fate: &Fate) -> PodSource {
    let mut files = vec![instance(fate, "web", "")];
    if fate.percent(75) {
        files.push(instance(fate, "db", "mounts: [{path: /data, disks: [+/disk/data]}]"));
        files.push(SourceFile::new("resources.yaml", "kind: disk\nname: data\ncount: 3\nsize: 1"));
    }
    if fate.percent(60) {
        let overlap = fate.pick(&["skip", "replace", "allow"]);
        let yaml =
            format!("kind: job\nschedule: every 30 seconds\ntimeout: 40s\noverlap: {overlap}");
        files.push(file("check", &yaml, &[("initial", "probe"), ("initial", "judge")]));
    }
    PodSource::new("shop", files)
}

async fn set_secret(
    fate: &Fate,
    control: &Control,
    organization: &str,
) -> Result<Outcome, ControlError> {
    let json = format!(r#"{{"value": "{SECRET}-{organization}-{}"}}"#, fate.roll(0..3));
    control.set_secret(organization, "key", &Sensitive::new(json)).await
}

pub(crate) async fn install(fate: &Fate, control: &Control, organization: &str) {
    set_secret(fate, control, organization).await.unwrap();
    control.apply(organization, &pod(fate)).await.unwrap();
}

/// Any request. It may well be refused.
pub(crate) async fn make_one(fate: &Fate, control: &Control, nodes: &[&str]) {
    let who = ORGANIZATIONS[usize::from(fate.percent(20))];
    let (unit, number, node) = (*fate.pick(&["web", "db"]), fate.roll(0..4), *fate.pick(nodes));
    let (one, disk) = (&format!("{unit}/{}", number / 2), &format!("data/{}", number % 3));
    let mut options = RolloutOptions::default();
    (options.batch, options.strategy) = (number, fate.percent(50).then_some(Strategy::Replace));
    let (what, result) = match fate.roll(0..27) {
        0..5 => ("apply", control.apply(who, &pod(fate)).await),
        5..8 => ("scale", control.scale(who, unit, number).await),
        8..11 => ("roll out", control.rollout(who, unit, &options).await),
        11 => ("roll back", control.rollback(who, unit, &options).await),
        12..14 => ("set the secret", set_secret(fate, control, who).await),
        14 => ("destroy", control.destroy(who, one).await),
        15 => ("reboot", control.reboot(who, unit).await),
        16 => ("migrate", control.migrate(who, one, None).await),
        17 => ("archive", control.archive(who, one).await),
        18 => ("restore", control.restore(who, unit).await),
        19 => ("deploy", control.deploy(who, unit, None, 1).await),
        20 => ("delete", control.delete_pod(who, "shop").await),
        21 => ("run", control.run(who, "check").await),
        22 => ("drain", control.drain_node(node).await),
        23 => ("resume", control.resume_node(node).await),
        24 => ("protect", control.protect_disk(who, disk, number == 0).await),
        25 => ("retry", control.retry(who, unit).await),
        _ => ("destroy a disk", control.destroy_disk(who, disk).await),
    };
    let result = result.map(|it| it.revision).map_err(|it| it.to_string());
    fate.tell(format_args!("{who} asks: {what} ({unit}, {number}, {node}): {result:?}"));
}
