//! Segments, connections, routes and public addresses.

use std::sync::Arc;

use pritunl_control::{Control, MemoryStore, PodSource};
use pritunl_spec::SourceFile;

use crate::cluster::{Member, homes, offer, with_nodes};
use crate::{apply, converge, edited, get, live, refusal, resources, unit};

fn cut(network: &str, extra: &str) -> SourceFile {
    resources(&format!(
        "kind: vpc\nname: own\nnetwork: 192.168.0.0/16\n---\n\
         kind: subnet\nname: cut\nvpc: +/vpc/own\nnetwork: {network}\n{extra}"
    ))
}

fn in_cut(count: u32) -> SourceFile {
    edited(edited(unit("web", count, ""), "vpc/vpc", "vpc/own"), "subnet/primary", "subnet/cut")
}

fn ranges(control: &Control) -> Vec<String> {
    let (world, all) = (control.world(), live(control, "web"));
    let range = |it: &pritunl_control::Deployment| {
        let addresses = world.segment(it.subnet, it.node).unwrap().addresses;
        assert!(addresses.contains(&it.address));
        format!("{}-{}", addresses.start().octets()[3], addresses.end().octets()[3])
    };
    Vec::from_iter(all.iter().map(range))
}

#[tokio::test]
async fn a_slash_24_gives_83_addresses_each_to_three_nodes() {
    let control = with_nodes(["a", "b", "c"].map(offer)).await;
    apply(&control, [cut("192.168.3.0/24", ""), in_cut(3 * 83)]).await;
    assert_eq!(ranges(&control)[..3], ["3-85", "87-169", "171-253"]);
    let said = refusal(&control, [cut("192.168.3.0/24", ""), in_cut(3 * 83 + 1)]).await;
    assert!(said.contains("subnet_full"), "{said}");
}

#[tokio::test]
async fn spare_segments_wait_for_new_nodes_and_nobody_is_renumbered() {
    let control = with_nodes(["m", "n"].map(offer)).await;
    apply(&control, [cut("192.168.3.0/24", "min_networks: 10"), in_cut(2)]).await;
    let before = live(&control, "web");
    control.register_node(offer("a")).await.unwrap();
    control.scale("acme", "web", 3).await.unwrap();
    assert_eq!(ranges(&control), ["3-26", "28-51", "53-76"]);
    assert_eq!(live(&control, "web")[..2], before);
}

#[tokio::test]
async fn without_spare_segments_a_new_node_takes_no_address_twice() {
    let control = with_nodes(["a", "b"].map(offer)).await;
    apply(&control, [cut("192.168.3.0/24", ""), in_cut(120)]).await;
    let before = live(&control, "web");
    control.register_node(offer("c")).await.unwrap();
    control.scale("acme", "web", 200).await.unwrap();
    let after = live(&control, "web");
    assert_eq!(after[..120], before);
    assert_eq!(std::collections::BTreeSet::from_iter(after.iter().map(|it| it.address)).len(), 200);
}

#[tokio::test]
async fn bad_networks_are_refused() {
    let control = with_nodes(["a", "b", "c", "d", "e"].map(offer)).await;
    let vpc =
        |extra: &str| resources(&format!("kind: vpc\nname: v\nnetwork: 10.8.0.0/16\n{extra}"));
    let route = |to, hop| vpc(&format!("routes: [{{destination: {to}, target: {hop}}}]"));
    let other = "---\nkind: subnet\nname: other\nvpc: +/vpc/own\nnetwork: 192.168.3.128/25";
    let joined = |network| {
        vpc(&format!(
            "---\nkind: vpc\nname: w\nnetwork: {network}\n---\n\
             kind: connection\nname: c\nvpcs: [+/vpc/v, +/vpc/w]"
        ))
    };
    for (file, part) in [
        (cut("192.168.3.0/24", "min_networks: 4"), "4 segments will not do for 5 nodes"),
        (cut("192.168.3.0/28", ""), "too few for 5 nodes"),
        (cut("192.168.3.0/24", "min_networks: 85"), "room for 84 segments"),
        (cut("192.168.2.0/22", ""), "did you mean `192.168.0.0/22`"),
        (cut("192.168.3.0/24", other), "overlaps subnet"),
        (route("10.8.3.0/24", "10.8.0.5"), "inside the VPC"),
        (route("0.0.0.0/0", "10.9.0.5"), "not a guest's address"),
        (route("0.0.0.0/0", "10.8.0.1"), "not a guest's address"),
        (route("0.0.0.0/0", "10.8.255.255"), "not a guest's address"),
        (joined("10.8.128.0/17"), "which overlap"),
    ] {
        let said = refusal(&control, [file]).await;
        assert!(said.contains(part), "{part}: {said}");
    }
    apply(&control, [joined("10.9.0.0/16")]).await;
}

#[tokio::test]
async fn another_organisations_vpc_cannot_be_connected() {
    let control = with_nodes([offer("a")]).await;
    let theirs = resources("kind: vpc\nname: theirs\nnetwork: 10.9.0.0/16");
    control.apply("rival", &PodSource::new("net", vec![theirs])).await.unwrap();
    let link = resources("kind: connection\nname: c\nvpcs: [+/vpc/vpc, +/vpc/theirs]");
    assert!(refusal(&control, [link]).await.contains("theirs"));
}

#[tokio::test]
async fn default_and_cloud_blocks_give_addresses_unless_declined() {
    let control = with_nodes([offer("a")]).await;
    let blocks = resources(
        "{kind: block, name: own, network: 203.0.113.0/28, default: true, node: +/node/a}\n---\n\
         {kind: block, name: six, network: '2001:db8:7::/64'}\n---\n\
         {kind: block, name: inner, network: 172.31.0.0/28, cloud: private}\n---\n\
         {kind: block, name: outer, network: 198.51.100.0/28, cloud: public}",
    );
    let shy = unit("shy", 1, "publicAddress: false\npublicAddress6: true");
    apply(&control, [blocks, unit("plain", 1, ""), shy]).await;
    let own = |unit| {
        let keys = ["public_ips", "public_ips6", "cloud_private_ips", "cloud_public_ips"];
        keys.map(|key| get(&control, unit, &format!("+/instance/self/{key}")))
    };
    assert_eq!(own("plain"), ["203.0.113.1", "", "172.31.0.1", "198.51.100.1"]);
    assert_eq!(own("shy"), ["", "2001:db8:7::1", "172.31.0.2", ""]);
}

#[tokio::test(start_paused = true)]
async fn a_reserved_address_moves_only_once_its_holder_has_stopped() {
    let store = Arc::new(MemoryStore::default());
    let a = Member::join(store.clone(), "a").await;
    let reserved = resources(
        "{kind: block, name: out, network: 203.0.113.0/28}\n---\n\
         {kind: address, name: front, block: +/block/out}",
    );
    apply(&a.control, [reserved, unit("web", 1, "addresses: [+/address/front]")]).await;
    let holders = |control: &Control| {
        let world = control.world();
        let holding = world.deployments().filter(|it| !it.public_addresses.is_empty());
        let node = |id| &world.node(id).unwrap().offer.name;
        Vec::from_iter(
            holding.map(|it| format!("{} {}", node(it.node), it.public_addresses[0].address)),
        )
    };
    assert_eq!(holders(&a.control), ["a 203.0.113.1"]);

    let b = Member::join(store.clone(), "b").await;
    b.control.drain_node("a").await.unwrap();
    converge(&b.control).await;
    assert_eq!(holders(&b.control), ["a 203.0.113.1"]);
    converge(&b.control).await;
    assert_eq!(holders(&b.control), ["b 203.0.113.1"]);

    b.control.resume_node("a").await.unwrap();
    drop(b);
    a.sees_lost("b").await;
    assert_eq!(homes(&a.control, "web"), "a");
    assert_eq!(holders(&a.control), ["b 203.0.113.1"], "it may still be running");
    a.control.remove_node("b").await.unwrap();
    assert_eq!(holders(&a.control), ["a 203.0.113.1"]);
}
