//! What authors and editors ask of a world.

use pritunl_control::LinkKind::{Reaches, Refers};

use crate::*;

fn firewall(list: &str, rule: &str) -> String {
    format!("---\nname: rules\nkind: firewall\n{list}: [{rule}]")
}

async fn three_tiers() -> Control {
    let control = fresh().await;
    let egress = firewall("egress", "{protocol: tcp, port: 5000-5432, destination: [+/unit/db]}");
    let ingress = firewall("ingress", "{protocol: tcp, port: 5432-6000, source: [+/unit/app]}");
    let app = with_block(unit("app", 2, &egress), "", "pci get +/unit/db/private_ips");
    let secret = resources("kind: secret\nname: token\ndata: {a: b}");
    apply(&control, [unit("web", 0, PORT), app, unit("db", 1, &ingress), secret]).await;
    control
}

#[tokio::test]
async fn a_connection_must_pass_both_firewalls() {
    let world = three_tiers().await.world();
    for (from, traffic, expected) in [
        ("app/1", "5432", [true, true, true]),
        ("app", "5000", [true, true, false]),
        ("app", "6000/TCP", [true, false, true]),
        ("app", "5432/udp", [true, false, false]),
        ("app", "5432/tcp6", [true, false, false]),
        ("web", "5432", [true, true, false]),
    ] {
        let reach = world.reach("acme", from, "db", traffic.parse().unwrap()).unwrap();
        assert_eq!(
            Vec::from_iter(reach.steps.iter().map(|it| it.admitted)),
            expected,
            "{reach:#?}"
        );
        assert_eq!(reach.admitted, expected == [true; 3]);
    }
}

#[tokio::test]
async fn the_graph_has_references_and_the_ports_that_both_ends_allow() {
    let graph = three_tiers().await.world().graph("acme", "shop").unwrap();
    let links = graph
        .links
        .iter()
        .map(|it| (it.from.as_deref(), &*it.to, it.kind, &**it.details.first().unwrap()));
    assert_eq!(
        Vec::from_iter(links),
        [
            (None, "shop:web", Reaches, "tcp 30080"),
            (Some("shop:app"), "shop:db", Refers, "private_ips"),
            (Some("shop:app"), "shop:db", Reaches, "tcp 5432"),
        ]
    );
}

#[tokio::test]
async fn an_explanation_names_what_was_passed_over_and_left_out() {
    let control = three_tiers().await;
    let blog = PodSource::new("blog", vec![resources("kind: secret\nname: token\ndata: {a: c}")]);
    control.apply("acme", &blog).await.unwrap();
    let world = control.world();
    let reasons = |text| world.explain("acme", "app", text).unwrap().reasons.join("\n");
    assert!(reasons("+/secret/token").contains("of pod `blog`"));
    assert!(reasons("+/unit/db/healthy_private_ips").contains("db/0 is left out"));
    assert_eq!(world.explain("acme", "app", "token").unwrap_err().code(), "reference_invalid");
    pritunl_resolve::conformance::inventory(&world, "acme");
}

#[tokio::test]
async fn a_units_source_changes_nothing_even_after_its_count_has() {
    let control = fresh().await;
    let flow = "```yaml\n{name: web, kind: instance, count: 1, zone: +/zone/local, shape: +/shape/small,\n\
        vpc: +/vpc/vpc, subnet: +/subnet/primary, image: +/image/host}\n```\n";
    let saved = format!("\u{feff}# Wéb\r\n{}", unit("web", 1, "").text.replace('\n', "\r\n"));
    for first in [flow.to_owned(), saved, unit("web", 1, "").text.replace("count: 1\n", "")] {
        let second = match first.contains("count") {
            true => first.replace("count: 1", "count: 12"),
            false => first.replace("kind:", "count: 12\nkind:"),
        };
        for text in [first, second] {
            apply(&control, [SourceFile::new("web.md", text), unit("db", 1, "")]).await;
            let world = control.world();
            let source = world.source_of(world.select_unit("acme", "web").unwrap()).unwrap();
            assert_eq!(changes(&control.apply("acme", &source).await.unwrap()), [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_pods_revision_moves_with_what_is_asked_of_it_and_never_returns() {
    let control = fresh().await;
    let revision = || control.world().select_pod("acme", "shop").unwrap().revision;
    let pod = shop([unit("web", 1, "")]);
    let create = async || control.expecting("acme", "shop", 0).apply("acme", &pod).await;
    create().await.unwrap();
    let first = revision();
    assert_eq!(create().await.unwrap_err().code(), "revision_stale");
    converge(&control).await;
    control.apply("acme", &PodSource::new("blog", vec![unit("wiki", 1, "")])).await.unwrap();

    let editor = control.expecting("acme", "shop", first);
    editor.scale("acme", "web", 2).await.unwrap();
    assert_eq!(editor.scale("acme", "web", 3).await.unwrap_err().code(), "revision_stale");
    let second = revision();
    control.delete_pod("acme", "shop").await.unwrap();
    converge(&control).await;
    create().await.unwrap();
    assert!(first < second && second < revision());
}
