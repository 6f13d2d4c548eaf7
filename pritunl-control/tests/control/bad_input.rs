use async_trait::async_trait;
use pritunl_control::{ControlError, PortProbe};
use pritunl_spec::Transport;

use crate::*;

struct Holds(u16);

#[async_trait]
impl PortProbe for Holds {
    async fn obstacle(&self, _: Transport, port: u16) -> Option<String> {
        (port == self.0).then(|| "something listens there".to_owned())
    }
}

/// The errors of an apply, which must change nothing and which a plan must foresee.
async fn refusal(control: &Control, files: Vec<SourceFile>) -> String {
    let describe = |error| match error {
        ControlError::Invalid(findings) => {
            let errors = findings.iter().filter(|it| it.diagnostic.is_error());
            let errors = errors
                .map(|it| format!("{}:{} {}", it.path, it.diagnostic.line, it.diagnostic.code));
            Vec::from_iter(errors).join(", ")
        }
        other => other.code().to_owned(),
    };
    let (source, revision) = (shop(files), control.world().revision());
    let refused = describe(control.apply("acme", &source).await.unwrap_err());
    assert_eq!(describe(control.dry_run().apply("acme", &source).await.unwrap_err()), refused);
    assert_eq!(control.world().revision(), revision);
    refused
}

#[tokio::test]
async fn a_bad_pod_is_refused_at_its_line() {
    let probed = builder(Arc::new(MemoryStore::default())).port_probe(Arc::new(Holds(30001)));
    let control = with_node(probed).await;
    let port = |number| PORT.replace("30080", number);
    control.apply("aaa", &shop([unit("web", 1, &port("30002"))])).await.unwrap();
    control.apply("zzz", &shop([unit("web", 1, &port("30003"))])).await.unwrap();
    let web = |extra: &str| vec![unit("fine", 1, ""), unit("web", 1, extra)];
    let declaring = |text: &str| vec![resources(text)];
    let tiny = resources(&subnet("tiny", "10.97.8.0/30"));
    let nested = subnet("a", "10.97.8.0/22") + "---\n" + &subnet("b", "10.97.9.0/24");
    let vpc = |networks: &str| declaring(&format!("kind: vpc\nname: own\nnetwork: {networks}"));
    for (files, expected) in [
        (vec![], "pod_empty"),
        (web("memory: lots"), "web.md:10 value_invalid"),
        (web(&"#".repeat(256 << 10)), "web.md:1 file_too_large"),
        (web("secrets: [+/secret/none]"), "web.md:10 reference_unknown"),
        (web("uefi: true"), "web.md:10 feature_unavailable"),
        (
            web("pods: [+/pod/none]\ntpm: true"),
            "web.md:10 reference_unknown, web.md:11 feature_unavailable",
        ),
        (web(&port("80")), "web.md:10 invalid_external_port"),
        (web(&port("30001")), "web.md:10 node_port_unavailable"),
        (web(&port("30002")), "web.md:10 node_port_unavailable"),
        (web(&port("30003")), "web.md:10 node_port_unavailable"),
        (vec![edited(unit("web", 0, ""), "primary", "none")], "web.md:8 reference_unknown"),
        (vec![edited(unit("web", 2, ""), "primary", "tiny"), tiny], "web.md:4 subnet_full"),
        (vec![unit("web", 100_000, "")], "web.md:4 node_full"),
        (declaring(&subnet("a", "10.97.1.0/24")), "resources.yaml:4 subnet_overlap"),
        (declaring(&subnet("a", "10.97.0.0/22")), "resources.yaml:4 subnet_overlap"),
        (declaring(&subnet("a", "10.97.0.0/20")), "resources.yaml:4 subnet_overlap"),
        (declaring(&nested), "resources.yaml:4 subnet_overlap, resources.yaml:9 subnet_overlap"),
        (declaring(&subnet("a", "10.98.0.0/24")), "resources.yaml:4 subnet_outside_vpc"),
        (vpc("127.1.0.0/16"), "resources.yaml:3 network_reserved"),
        (vpc("198.18.0.0/15"), "resources.yaml:3 network_reserved"),
        (vpc("10.0.0.0/8\nnetwork6: fe80::/64"), "resources.yaml:4 network_reserved"),
        (web("after: [+/unit/none]"), "web.md:10 reference_unknown"),
        (web("after: [+/unit/web]"), "web.md:10 after_circular"),
        (web("files: [{source: none, path: /a}]"), "web.md:10 file_missing"),
    ] {
        assert_eq!(refusal(&control, files).await, expected);
    }
    control.destroy("aaa", "web").await.unwrap();
    converge(&control).await;
    apply(&control, web(&port("30002"))).await;
    assert_eq!(control.scale("aaa", "web", 1).await.unwrap_err().code(), "node_port_unavailable");
}

#[tokio::test]
async fn a_subnet_keeps_its_deployments() {
    let control = fresh().await;
    let web = || edited(unit("web", 1, ""), "primary", "own");
    apply(&control, [web(), resources(&subnet("own", "10.97.4.0/24"))]).await;
    let moved = vec![web(), resources(&subnet("own", "10.97.5.0/24"))];
    assert_eq!(refusal(&control, moved).await, "resources.yaml:4 resource_in_use");
    assert_eq!(refusal(&control, vec![unit("web", 1, "")]).await, "shop:1 resource_in_use");
    apply(&control, [web(), resources(&subnet("own", "10.97.4.0/23"))]).await;
}

#[tokio::test]
async fn bad_requests_change_nothing() {
    let control = fresh().await;
    let revision = apply(&control, [unit("web", 1, "")]).await.revision;
    for (result, code) in [
        (control.scale("acme", "web", u32::MAX).await, "node_full"),
        (control.scale("acme", "wbe", 1).await, "not_found"),
        (control.reboot("acme", "web/1").await, "not_found"),
        (control.retry("acme", "blog:web").await, "not_found"),
        (control.apply("a/b", &shop([unit("web", 1, "")])).await, "name_invalid"),
    ] {
        assert_eq!(result.unwrap_err().code(), code);
    }
    assert_eq!(control.world().revision(), revision);
}
