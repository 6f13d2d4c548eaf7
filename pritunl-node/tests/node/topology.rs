use pritunl_control::Stage;
use pritunl_net::{Source, Transport};

use crate::*;

const FROM_LB: &str = "ingress: [{protocol: tcp, port: 80, source: [+/unit/lb]}]";

fn firewall() -> String {
    format!("---\nname: firewall\nkind: firewall\n{FROM_LB}")
}

/// The addresses that a unit's first deployment admits.
fn admitted(rig: &Rig, unit: &str) -> Vec<String> {
    let topology = rig.network.topology();
    let rules = &topology.endpoints[&rig.ids(unit)[0].to_string()].ingress;
    let addresses = |source: &Source| match source {
        Source::Group(name) => topology.groups[name].iter().map(ToString::to_string),
        other => panic!("{other:?}"),
    };
    rules.iter().flat_map(|rule| &rule.sources).flat_map(addresses).collect()
}

fn in_vpc(vpc: &str, file: SourceFile) -> [SourceFile; 2] {
    let resources = format!(
        "kind: vpc\nname: {vpc}\nnetwork: 10.97.0.0/16\n---\n\
         kind: subnet\nname: primary\nvpc: +/vpc/{vpc}\nnetwork: 10.97.0.0/24"
    );
    let text = file.text.replace("+/vpc/vpc", &format!("+/vpc/{vpc}"));
    [SourceFile::new(file.path, text), SourceFile::new("resources.yaml", resources)]
}

#[tokio::test(start_paused = true)]
async fn own_and_role_firewalls_follow_their_sources() {
    let (rig, node) = Rig::new().await;
    let role = format!("kind: firewall\nname: by-role\nroles: [back]\n{FROM_LB}");
    let role = SourceFile::new("resources.yaml", role);
    rig.apply(
        &node,
        [unit("lb", 1, ""), unit("web", 1, &firewall()), unit("db", 1, "roles: [back]"), role],
    )
    .await;
    for (count, expected) in [(1, &["10.97.0.2"][..]), (2, &["10.97.0.2", "10.97.0.5"]), (0, &[])] {
        assert_eq!(admitted(&rig, "lb"), [""; 0]);
        rig.control.scale("acme", "lb", count).await.unwrap();
        rig.settle(&node).await;
        assert_eq!([admitted(&rig, "web"), admitted(&rig, "db")], [expected; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_in_an_overlapping_vpc_admits_nobody() {
    let (rig, node) = Rig::new().await;
    let [lb, resources] = in_vpc("twin", unit("lb", 1, ""));
    rig.apply(&node, [lb, resources, unit("stranger", 1, ""), unit("web", 1, &firewall())]).await;
    let address = |unit| rig.get(rig.ids(unit)[0], "+/instance/self/private_ips");
    assert_eq!(address("lb"), address("stranger"));
    assert_eq!(rig.network.topology().vpcs.len(), 2);
    assert_eq!(admitted(&rig, "web"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_vpc_too_many_for_the_network_is_refused_at_apply() {
    let (rig, node) = Rig::new().await;
    let apply = async |n: u32| {
        let name = format!("pod{n}");
        rig.control
            .apply("acme", &PodSource::new(&name, in_vpc("own", unit(&name, 1, "")).into()))
            .await
    };
    for n in 0..62 {
        apply(n).await.unwrap();
    }
    rig.settle(&node).await;
    assert!(
        format!("{:?}", apply(62).await.unwrap_err()).contains("no node has room for another VPC")
    );
    rig.control.destroy("acme", "pod0").await.unwrap();
    rig.settle(&node).await;
    apply(62).await.unwrap();
    rig.settle(&node).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_port_leads_to_the_deployments_that_run() {
    let (rig, node) = Rig::new().await;
    let port = "nodePorts: [{protocol: udp, externalPort: 30053, internalPort: 53}]";
    rig.apply(&node, [unit("dns", 2, port)]).await;
    let ids = rig.ids("dns");
    let targets = || -> Vec<(Id, u16)> {
        let targets = &rig.network.topology().node_ports[&(Transport::Udp, 30053)];
        targets.iter().map(|it| (it.endpoint.parse().unwrap(), it.port)).collect()
    };
    assert_eq!(targets(), [(ids[0], 53), (ids[1], 53)]);
    rig.runtime.crash(ids[0]);
    rig.until(|world| world.report(ids[0]).unwrap().stage == Stage::Stopped).await;
    node.caught_up(rig.control.world().revision()).await;
    assert_eq!(targets(), [(ids[1], 53)]);
    rig.control.scale("acme", "dns", 0).await.unwrap();
    rig.settle(&node).await;
    assert!(rig.network.topology().node_ports.is_empty());
}
