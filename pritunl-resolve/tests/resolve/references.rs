use pritunl_resolve::{Entry, MemoryInventory, ResolveError, Resolver};
use pritunl_spec::{Kind, Reference};

use crate::{place, spec};

fn inventory() -> MemoryInventory {
    let image = |id, sequence, tag: &str| {
        let mut entry = Entry::new(id, Kind::Image, "linux");
        (entry.sequence, entry.tags) = (sequence, vec![tag.to_owned()]);
        entry
    };
    let mut shared = Entry::new("shared", Kind::Disk, "media").in_pod("blog");
    shared.shared = true;
    let mut inventory = MemoryInventory::default();
    for entry in [
        Entry::new("east", Kind::Zone, "east").within("dc-east"),
        Entry::new("west", Kind::Zone, "west").within("dc-west"),
        Entry::new("node", Kind::Node, "one").within("east"),
        Entry::new("small", Kind::Shape, "small"),
        Entry::new("vpc-east", Kind::Vpc, "main").within("dc-east"),
        Entry::new("vpc-west", Kind::Vpc, "main").within("dc-west"),
        Entry::new("front-east", Kind::Subnet, "front").within("vpc-east"),
        Entry::new("front-west", Kind::Subnet, "front").within("vpc-west"),
        Entry::new("back-east", Kind::Subnet, "back").within("vpc-east"),
        image("old", 1, "stable"),
        image("new", 3, "edge"),
        image("middle", 2, "stable"),
        Entry::new("shop-token", Kind::Secret, "token").in_pod("shop"),
        Entry::new("blog-token", Kind::Secret, "token").in_pod("blog"),
        Entry::new("blog-only", Kind::Secret, "only").in_pod("blog"),
        Entry::new("data-1", Kind::Disk, "data").in_pod("shop"),
        Entry::new("data-2", Kind::Disk, "data").in_pod("shop"),
        Entry::new("data-3", Kind::Disk, "data").in_pod("blog"),
        shared,
    ] {
        inventory.add("acme", entry);
    }
    inventory
}

fn resolve(pod: &str, reference: &str) -> Result<Entry, ResolveError> {
    Resolver::new(&inventory(), "acme").in_pod(pod).resolve(&reference.parse().unwrap())
}

#[test]
fn every_kind_resolves_in_its_own_organisation_only() {
    let mut inventory = MemoryInventory::default();
    for kind in Kind::ALL {
        inventory.add("acme", Entry::new(kind.to_string(), *kind, "it"));
    }
    for kind in Kind::ALL {
        let reference: Reference = format!("+/{kind}/it").parse().unwrap();
        let found = |organization| Resolver::new(&inventory, organization).resolve(&reference);
        assert_eq!(found("acme").unwrap().id, kind.to_string());
        assert_eq!(found("rival").unwrap_err().code(), "reference_unknown");
    }
}

#[test]
fn the_pod_comes_first_and_tags_pick_the_newest() {
    for (pod, reference, expected) in [
        ("shop", "+/secret/token", "shop-token"),
        ("blog", "+/secret/token", "blog-token"),
        ("shop", "+/secret/only", "blog-only"),
        ("wiki", "+/secret/token", "reference_ambiguous"),
        ("shop", "+/secret/Token", "reference_unknown"),
        ("shop", "+/image/linux", "new"),
        ("shop", "+/image/linux:latest", "new"),
        ("shop", "+/image/linux:stable", "middle"),
        ("shop", "+/image/linux:beta", "reference_tag_unknown"),
    ] {
        let found = resolve(pod, reference).map_or_else(|it| it.code().to_owned(), |it| it.id);
        assert_eq!(found, expected, "{reference} in {pod}");
    }
}

#[test]
fn errors_list_the_choices() {
    let error = |reference| resolve("wiki", reference).unwrap_err();
    assert_eq!(
        error("+/secret/token").to_string(),
        "`+/secret/token` is ambiguous: it could be the secret of pod `blog` (blog-token) \
         or the secret of pod `shop` (shop-token)"
    );
    let help = "create it first, or use `+/secret/token` or `+/secret/only`";
    assert_eq!(error("+/secret/tokn").help(), help);
    assert_eq!(error("+/image/linux:beta").help(), "the tags are: edge, latest, stable");
}

#[test]
fn disks_share_a_name_and_cross_pods_only_if_shared() {
    let inventory = inventory();
    let disks = |pod, name| {
        let resolver = Resolver::new(&inventory, "acme").in_pod(pod);
        let found = resolver.resolve_disks(&Reference::new(Kind::Disk, name));
        found.map(|all| Vec::from_iter(all.into_iter().map(|it| it.id))).map_err(|it| it.code())
    };
    assert_eq!(disks("shop", "data").unwrap(), ["data-1", "data-2"]);
    assert_eq!(disks("shop", "media").unwrap(), ["shared"]);
    assert_eq!(disks("wiki", "data"), Err("reference_elsewhere"));
}

#[test]
fn the_zone_picks_the_vpc_and_the_vpc_the_subnet() {
    for zone in ["east", "west"] {
        let unit = spec(&place(zone, "main", "front"));
        let found = Resolver::new(&inventory(), "acme").resolve_unit(&unit).unwrap();
        assert_eq!(
            [found.vpc.id, found.subnet.id],
            [format!("vpc-{zone}"), format!("front-{zone}")]
        );
    }
}

#[test]
fn each_failure_of_a_unit_is_reported_once() {
    let failures = |keys: String| {
        let failures = Resolver::new(&inventory(), "acme").resolve_unit(&spec(&keys)).unwrap_err();
        Vec::from_iter(failures.iter().map(|it| format!("{} {}", it.path, it.error.code())))
    };
    assert_eq!(failures(place("north", "main", "front")), ["machine.zone reference_unknown"]);
    let rest = "node: +/node/one\nplan: +/plan/x\nsecrets: [+/secret/only, +/secret/token]\n\
        mounts: [{path: /a, disks: [+/disk/data]}]\n---\nname: f\nkind: firewall\n\
        ingress: [{protocol: all, source: [10.0.0.0/8, +/unit/x]}]";
    let expected = [
        "machine.node reference_elsewhere",
        "machine.subnet reference_elsewhere",
        "machine.plan reference_unknown",
        "machine.secrets.1 reference_ambiguous",
        "firewall.ingress.0.source.1 reference_unknown",
        "machine.mounts.0.disks.0 reference_elsewhere",
    ];
    assert_eq!(failures(place("west", "main", "back") + rest), expected);
}
