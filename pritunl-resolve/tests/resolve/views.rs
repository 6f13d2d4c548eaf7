use pritunl_resolve::{
    Certificate, Member, MemoryInventory, Pod, Resolver, Secret, Surroundings, Unit, View,
};
use pritunl_spec::{AddressKind, Sensitive};
use serde_json::json;

use crate::{place, spec};

const DATA: &str = r#"{"text":"a \"b\"\né","big":1e21,"small":1e-7,"port":5432,"on":true,
    "none":null,"list":[1,"x"],"map":{"a": 1},"a.b":"dotted"}"#;

struct Scene {
    own: Surroundings,
    healthy: [bool; 2],
    data: &'static str,
    hidden: &'static str,
}

fn view(change: impl FnOnce(&mut Scene)) -> View {
    let own = serde_json::from_value(json!({
        "instance": {"deployment": "d0", "memory": 512, "roles": ["a", "b"], "uefi": true,
            "gateway_ips": ["10.0.0.1/16"], "private_ips6": ["fd00::2"]},
        "node": {"name": "one"},
        "vpc": {"vpc_id": 7, "subnets": ["10.0.0.0/24", "10.0.1.0/24"]},
        "subnet": {"network": "10.0.0.0/24"},
    }));
    let mut scene =
        Scene { own: own.unwrap(), healthy: [true, false], data: DATA, hidden: "HIDDEN" };
    change(&mut scene);

    let member = |n: usize| {
        let addresses = AddressKind::ALL
            .iter()
            .zip(0..)
            .map(|(kind, k)| (*kind, address(k, n).parse().unwrap()));
        Member::new(format!("d{n}"), scene.healthy[n], addresses.collect())
    };
    let empty = |pod, name| Unit::new(format!("{pod}-{name}"), name, 0, Vec::new());
    let mut all = MemoryInventory::default();
    let web = Unit::new("shop-web", "web", 2, vec![member(0), member(1)]);
    all.add_pod("acme", Pod::new("p1", "shop", vec![empty("shop", "cache"), web]));
    all.add_pod("acme", Pod::new("p2", "blog", vec![empty("blog", "web"), empty("blog", "db")]));
    all.add_pod("acme", Pod::new("p3", "wiki", vec![empty("wiki", "db"), empty("wiki", "find")]));
    all.add_pod("acme", Pod::new("p4", "vault", vec![empty("HIDDEN", "safe")]));
    all.add_secret("acme", Secret::json("s1", "db", Sensitive::new(scene.data)));
    all.add_secret("acme", Secret::json("s2", "other", Sensitive::new(scene.hidden)));
    all.add_certificate("acme", Certificate::text("c1", "tls", "CHAIN", Sensitive::new("KEY")));
    all.add_certificate("acme", Certificate::text("c2", "other", "HIDDEN", Sensitive::new("")));
    let grants = "pods: [+/pod/blog, +/pod/wiki, +/pod/shop]\nsecrets: [+/secret/db, +/secret/gone]\n\
        certificates: [+/certificate/tls]";
    let unit = spec(&(place("z", "v", "s") + grants));
    Resolver::new(&all, "acme").in_pod("shop").view(&unit.machine, scene.own)
}

fn address(kind: u8, member: usize) -> String {
    format!("10.0.{kind}.{member}")
}

fn get(view: &View, query: &str) -> Result<String, String> {
    view.get(&query.parse().unwrap()).map(|it| it.to_string()).map_err(|it| it.to_string())
}

#[test]
fn every_key_exists() {
    let instance = "id name organization zone vpc subnet node shape image deployment state action \
        timestamp qemu_version cloud_type system_kind memory processors roles uefi secure_boot tpm \
        dhcp_server delete_protection skip_source_dest_check root_enabled vnc spice gui \
        no_public_address no_public_address6 no_host_address public_ips public_ips6 private_ips \
        private_ips6 gateway_ips gateway_ips6 host_ips node_port_ips network_namespace \
        cloud_private_ips cloud_public_ips cloud_public_ips6 cloud_subnet cloud_vnic";
    let unit = "id name kind count primary public_ips public_ips6 private_ips private_ips6 \
        cloud_public_ips cloud_public_ips6 cloud_private_ips host_ips";
    let view = view(|_| ());
    for (record, keys) in [
        ("node/self", "id name public_ips public_ips6"),
        ("instance/self", instance),
        ("vpc/self", "id name vpc_id network network6 subnets routes"),
        ("subnet/self", "id name network"),
        ("certificate/tls", "id name type certificate key"),
        ("secret/db", "id name type key value data region public_key private_key"),
        ("pod/shop", "id name units"),
        ("unit/web", unit),
        ("pod/blog/unit/web", unit),
    ] {
        for key in keys.split(' ') {
            get(&view, &format!("+/{record}/{key}")).unwrap();
        }
    }
}

#[test]
fn values_print_raw() {
    let view = view(|_| ());
    for (query, expected) in [
        ("+/instance/self/memory", "512"),
        ("+/instance/self/roles", "a,b"),
        ("+/instance/self/uefi", "true"),
        ("+/instance/self/tpm", "false"),
        ("+/instance/self/gateway_ips", "10.0.0.1/16"),
        ("+/instance/self/private_ips6", "fd00::2"),
        ("+/instance/self/public_ips", ""),
        ("/node/self/name", "one"),
        ("+/vpc/self/vpc_id", "7"),
        ("+/vpc/self/subnets", "10.0.0.0/24,10.0.1.0/24"),
        ("+/subnet/self/network", "10.0.0.0/24"),
        ("+/certificate/tls/type", "text"),
        ("+/certificate/tls/key", "KEY"),
        ("+/pod/shop/units", "cache,web"),
        ("+/unit/web/id", "shop-web"),
        ("+/unit/web/kind", "instance"),
        ("+/unit/web/count", "2"),
        ("+/unit/web/primary", ""),
        ("+/unit/find/id", "wiki-find"),
        ("+/pod/blog/unit/web/id", "blog-web"),
        ("+/secret/db/type", "json"),
        ("+/secret/db/data", DATA),
        ("+/secret/db/data.text", "a \"b\"\né"),
        ("+/secret/db/data.big", "1000000000000000000000"),
        ("+/secret/db/data.small", "0.0000001"),
        ("+/secret/db/data.port", "5432"),
        ("+/secret/db/data.on", "true"),
        ("+/secret/db/data.none", ""),
        ("+/secret/db/data.list", r#"[1,"x"]"#),
        ("+/secret/db/data.map", r#"{"a":1}"#),
        ("+/secret/db/data.a.b", "dotted"),
    ] {
        assert_eq!(get(&view, query).as_deref(), Ok(expected), "{query}");
    }
    let roles = view.get(&"+/instance/self/roles".parse().unwrap()).unwrap();
    assert_eq!(json!(roles), json!(["a", "b"]));
}

#[test]
fn each_address_key_is_split_by_health() {
    let view = view(|_| ());
    for (kind, k) in AddressKind::ALL.iter().zip(0..) {
        let listed = |prefix| get(&view, &format!("+/unit/web/{prefix}{}", kind.key())).unwrap();
        let (first, second) = (address(k, 0), address(k, 1));
        assert_eq!(
            ["", "healthy_", "unhealthy_"].map(listed),
            [format!("{first},{second}"), first, second]
        );
    }
}

#[test]
fn nothing_found_says_why() {
    let view = view(|_| ());
    for (query, reason) in [
        ("+/secret/other/data", "is granted to this unit under `secrets`"),
        ("+/certificate/other/key", "under `certificates`"),
        ("+/pod/vault/unit/safe/id", "under `pods`"),
        ("+/unit/safe/id", "no unit named `safe`"),
        ("+/unit/db/id", "use +/pod/blog/unit/db or +/pod/wiki/unit/db"),
        ("+/unit/web/privat_ips", "the nearest is `private_ips`"),
        ("+/secret/db/data.map.a", "no field `map.a`"),
        ("+/node/one/id", "only +/node/self"),
        ("+/zone/east/id", "has no keys"),
    ] {
        let error = get(&view, query).unwrap_err();
        assert!(error.contains(reason), "{query}: {error}");
    }
}

#[test]
fn a_view_holds_only_what_was_granted() {
    let view = view(|_| ());
    let json = serde_json::to_string(&view).unwrap();
    assert!(json.contains("dotted") && !json.contains("HIDDEN") && !json.contains("vault"));
    assert_eq!(serde_json::from_str::<View>(&json).unwrap(), view);
    let debug = format!("{view:?}");
    assert!(!debug.contains("dotted") && !debug.contains("KEY"));
}

#[test]
fn only_what_others_do_calls_for_a_reload() {
    let reloads = |change: fn(&mut Scene)| view(change).calls_for_reload(&view(|_| ()));
    assert!(!reloads(|_| ()));
    assert!(!reloads(|it| it.own.instance.timestamp = "later".to_owned()));
    assert!(!reloads(|it| it.own.instance.action = "destroy".to_owned()));
    assert!(!reloads(|it| it.healthy[0] = false));
    assert!(!reloads(|it| it.hidden = "changed"));
    assert!(reloads(|it| it.healthy[1] = true));
    assert!(reloads(|it| it.data = "{}"));
    assert!(reloads(|it| it.own.vpc.subnets.clear()));
}
