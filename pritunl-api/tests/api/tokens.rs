//! What each kind of token may do.

use futures_util::{StreamExt, stream};
use pritunl_api::{Client, ClientError, ImageFormat, LogOptions, PodUpload, RolloutOptions};
use pritunl_spec::{Sensitive, SourceFile};

use crate::cluster::{Cluster, web_with_a_disk};
use crate::routes::{cat, problem};

/// Makes each request, and lists it with whether it was forbidden.
macro_rules! attempts {
    ($($request:expr),* $(,)?) => {
        vec![$((stringify!($request), is_forbidden($request.await))),*]
    };
}

type Attempts = Vec<(&'static str, bool)>;

fn is_forbidden<T>(result: Result<T, ClientError>) -> bool {
    match result.map(drop) {
        Ok(()) => false,
        Err(ClientError::Refused(problem)) => problem.code == "forbidden",
        Err(other) => panic!("{other:?}"),
    }
}

async fn looks(it: &Client, id: &str) -> Attempts {
    let (logs, all) = Default::default();
    attempts![
        it.status(),
        it.unit("web"),
        it.commits("web"),
        it.commit("web", "1"),
        it.events("web"),
        it.logs(id, &logs),
        it.disks(),
        it.snapshots("data"),
        it.images(),
        it.runs("web", None),
        it.templates(),
        it.form("a"),
        it.pods(&all),
        it.pod("shop"),
        it.units(None, &all),
        it.deployments("web", &all),
        it.watch(),
        it.explain("web", "+/vpc/vpc"),
        it.reach("web", "web", "80"),
        it.graph("shop"),
        it.source("web"),
        it.diff("web", None, None),
        it.blocks(id),
        it.consumption(id),
    ]
}

async fn changes(it: &Client, id: &str) -> Attempts {
    let (text, options, nothing) =
        (Sensitive::new("{}"), RolloutOptions::default(), || stream::empty().boxed());
    let (pod, dry) = (web_with_a_disk(), it.dry_run());
    let (values, settings) = Default::default();
    attempts![
        it.apply("shop", &pod),
        dry.apply("shop", &pod),
        it.delete_pod("none"),
        it.scale("web", 2),
        it.deploy("none", None, 1),
        it.build("web", None, &[]),
        it.migrate("web", None),
        it.rollout("web", &options),
        it.rollback("web", &options),
        it.tag("web", Vec::new()),
        it.reboot("web"),
        it.retry("web"),
        it.archive("none"),
        it.restore("web"),
        it.destroy("none"),
        it.set_primary("web/0"),
        it.set_secret("db", &text),
        it.set_certificate("tls", &text),
        it.exec(id, &cat(), stream::empty().boxed()),
        it.screen(id),
        it.test(id),
        it.protect_disk("data", true),
        it.destroy_disk("data"),
        it.take_snapshot("data", "a"),
        it.restore_snapshot("data", "a"),
        it.delete_snapshot("data", "a"),
        it.export_disk("data"),
        it.import_disk("data", nothing()),
        it.pull_image("none", |_, _| {}),
        it.import_image("a", ImageFormat::Tar, nothing()),
        it.remove_image("a"),
        it.run("web"),
        it.outputs("shop"),
        it.register_template("a", &pod, &values),
        it.remove_template("a"),
        it.install("a", None, &settings),
        it.patch("a", &settings, &options),
    ]
}

async fn looks_at_the_cluster(it: &Client) -> Attempts {
    attempts![it.nodes(), it.tokens(), it.audit(&Default::default())]
}

async fn changes_to_the_cluster(it: &Client) -> Attempts {
    attempts![
        it.create_token("more", Some("acme"), true),
        it.revoke_token("more"),
        it.drain_node("none"),
        it.resume_node("none"),
        it.remove_node("none"),
        it.backup(),
        it.site_variables(),
        it.set_site_variables(&Default::default()),
        it.collect_images(),
        it.shut_down(),
    ]
}

#[tokio::test]
async fn a_token_may_do_what_its_scope_grants_and_no_more() {
    let cluster = Cluster::new().await;
    let node = cluster.node("alpha").await;
    let id = node.client.apply("shop", &web_with_a_disk()).await.unwrap().deployments.remove(0);
    for (name, organization, read_only, granted) in [
        ("rival", Some("rival"), false, [false; 4]),
        ("prefix", Some("acm"), false, [false; 4]),
        ("reader", Some("acme"), true, [true, false, false, false]),
        ("writer", Some("acme"), false, [true, true, false, false]),
        ("auditor", None, true, [true, false, true, false]),
        ("root", None, false, [true; 4]),
    ] {
        let token = node.client.create_token(name, organization, read_only).await.unwrap();
        let it = cluster.user(&node, &token, "acme");
        let groups = [
            looks(&it, &id).await,
            changes(&it, &id).await,
            looks_at_the_cluster(&it).await,
            changes_to_the_cluster(&it).await,
        ];
        for (attempts, granted) in groups.into_iter().zip(granted) {
            attempts.iter().for_each(|it| assert_eq!(it.1, !granted, "{name}: {}", it.0));
        }
        assert!(is_forbidden(it.original_image("any").await), "{name}");
    }
    assert!(node.client.original_image("any").await.unwrap().is_none());
}

#[tokio::test]
async fn a_tenant_reaches_nothing_of_anothers_from_its_own_organisation() {
    let cluster = Cluster::new().await;
    let node = cluster.node("alpha").await;
    let id = node.client.apply("shop", &web_with_a_disk()).await.unwrap().deployments.remove(0);
    let (unit, disk) = (
        node.client.unit("web").await.unwrap().id,
        node.client.disks().await.unwrap().remove(0).id,
    );
    let token = node.client.create_token("rival", Some("rival"), false).await.unwrap();
    let rival = cluster.user(&node, &token, "rival");
    assert_eq!(
        (rival.status().await.unwrap().units, rival.disks().await.unwrap()),
        (vec![], vec![])
    );
    for refusal in [
        problem(rival.logs(&id, &LogOptions::default()).await),
        problem(rival.exec(&id, &cat(), stream::empty().boxed()).await),
        problem(rival.screen(&id).await),
        problem(rival.blocks(&id).await),
        problem(rival.test(&id).await),
        problem(rival.consumption(&id).await),
        problem(rival.source("shop:web").await),
        problem(rival.events("shop:web").await),
        problem(rival.events(&unit).await),
        problem(rival.export_disk("shop:data").await),
        problem(rival.export_disk(&disk).await),
        problem(rival.delete_pod("shop").await),
    ] {
        assert_eq!(refusal.code, "not_found", "{refusal}");
    }
    let climber = cluster.user(&node, &token, "rival/../acme");
    assert!(is_forbidden(climber.status().await));

    let shape = PodUpload::new(vec![SourceFile::new(
        "resources.yaml",
        "kind: shape\nname: huge\nprocessors: 64\nmemory: 1024",
    )]);
    for client in [rival.dry_run(), rival] {
        let refusal = serde_json::to_string(&problem(client.apply("more", &shape).await)).unwrap();
        assert!(refusal.contains("forbidden"), "{refusal}");
    }
    node.client.apply("more", &shape).await.unwrap();
}

#[tokio::test]
async fn a_revoked_token_loses_even_what_it_had_begun() {
    let cluster = Cluster::new().await;
    let node = cluster.node("alpha").await;
    let id = node.client.apply("shop", &web_with_a_disk()).await.unwrap().deployments.remove(0);
    let other = cluster.node("beta").await;
    let token = node.client.create_token("root", None, false).await.unwrap();
    let user = cluster.user(&other, &token, "acme");
    let listed = serde_json::to_string(&user.tokens().await.unwrap()).unwrap();
    assert!(listed.contains("root") && !listed.contains(token.expose()), "{listed}");

    let mut running = user.exec(&id, &cat(), stream::pending().boxed()).await.unwrap();
    user.revoke_token("root").await.unwrap();
    assert_eq!(running.next().await, None);
    assert_eq!(problem(user.daemon().await).code, "token_invalid");
}
