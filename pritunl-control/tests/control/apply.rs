use crate::*;

#[tokio::test]
async fn a_plan_shows_what_apply_does_and_changes_nothing() {
    let control = fresh().await;
    let (source, before) = (shop([unit("web", 2, "")]), control.world().revision());
    let planned = control.dry_run().apply("acme", &source).await.unwrap();
    assert_eq!((control.world().revision(), control.world().deployments().count()), (before, 0));
    let applied = control.apply("acme", &source).await.unwrap();
    assert_eq!(planned.changes, applied.changes);
    let expected =
        ["organization acme", "pod shop", "unit web", "instance web/0", "instance web/1"];
    assert_eq!(changes(&applied), expected.map(|it| format!("create {it}")));
    let again = control.apply("acme", &source).await.unwrap();
    assert_eq!((again.changes, again.revision), (vec![], applied.revision));
}

#[tokio::test]
async fn views_follow_deployments() {
    let control = fresh().await;
    apply(&control, [unit("lb", 1, ""), unit("web", 2, "")]).await;
    assert_eq!(get(&control, "lb", "+/unit/web/healthy_private_ips"), "");
    converge(&control).await;
    for (query, expected) in [
        ("+/unit/web/healthy_private_ips", "10.97.0.3,10.97.0.4"),
        ("+/unit/web/host_ips", "198.18.0.3,198.18.0.4"),
        ("+/instance/self/gateway_ips", "10.97.0.1/16"),
        ("+/instance/self/timestamp", "1970-01-01 00:00:00.000 +0000 UTC"),
        ("+/instance/self/memory", "1024"),
        ("+/vpc/self/subnets", "10.97.0.0/22"),
    ] {
        assert_eq!(get(&control, "lb", query), expected);
    }
    control.destroy("acme", "web/0").await.unwrap();
    assert_eq!(get(&control, "lb", "+/unit/web/private_ips"), "10.97.0.4");
}

#[tokio::test]
async fn only_a_changed_count_overrides_scaling_and_it_makes_no_commit() {
    let control = fresh().await;
    let state = || {
        let world = control.world();
        let unit = world.select_unit("acme", "web").unwrap();
        (live(&control, "web").len(), world.commits_of(unit.id).len())
    };
    apply(&control, [unit("web", 1, "")]).await;
    control.scale("acme", "web", 3).await.unwrap();
    let first = live(&control, "web")[0].clone();
    for (file, expected) in [
        (unit("web", 1, ""), (3, 1)),
        (edited(unit("web", 1, ""), "\n", "\r\n"), (3, 1)),
        (unit("web", 1, "roles: [a]"), (3, 2)),
        (unit("web", 2, "roles: [a]"), (2, 2)),
        (unit("web", 2, ""), (2, 3)),
    ] {
        apply(&control, [file]).await;
        assert_eq!(state(), expected);
    }
    assert_eq!(live(&control, "web")[0], first, "the oldest stays, on its own commit");
    control.destroy("acme", "web/0").await.unwrap();
    converge(&control).await;
    assert_eq!(state(), (1, 3));
    let grown = control.scale("acme", "web", 2).await.unwrap();
    assert_eq!(changes(&grown), ["update unit web", "create instance web/1"]);
    assert_ne!(live(&control, "web")[1].commit, first.commit);
}

#[tokio::test]
async fn a_unit_without_a_file_goes_unless_the_upload_is_partial() {
    let control = fresh().await;
    apply(&control, [unit("web", 1, ""), unit("db", 1, "")]).await;
    let db = live(&control, "db")[0].clone();
    let mut partial = shop([unit("web", 1, "")]);
    partial.partial = true;
    assert_eq!(control.apply("acme", &partial).await.unwrap().changes, []);
    let removed = apply(&control, [unit("web", 1, "")]).await;
    assert_eq!(changes(&removed), ["destroy unit db", "destroy instance db/0"]);
    converge(&control).await;
    let world = control.world();
    assert!(world.unit(db.unit).is_none() && world.commit(db.commit).is_none());
    assert!(world.deployment(db.id).is_none() && world.report(db.id).is_none());
}

#[tokio::test]
async fn delete_protection_holds_until_it_is_lifted() {
    let control = fresh().await;
    let revision = apply(&control, [unit("db", 1, "deleteProtection: true")]).await.revision;
    assert_eq!(control.destroy("acme", "db").await.unwrap_err().code(), "delete_protected");
    assert_eq!(control.scale("acme", "db", 0).await.unwrap_err().code(), "delete_protected");
    let removal = control.apply("acme", &shop([unit("web", 0, "")])).await.unwrap_err();
    assert!(format!("{removal:?}").contains("delete_protected"));
    assert_eq!(control.world().revision(), revision);
    apply(&control, [unit("db", 1, "deleteProtection: false")]).await;
    control.destroy("acme", "db").await.unwrap();
}

#[tokio::test]
async fn a_name_or_port_in_two_pods_is_a_warning() {
    let control = fresh().await;
    assert_eq!(apply(&control, [unit("web", 2, PORT)]).await.warnings, []);
    let blog = PodSource::new("blog", vec![unit("web", 1, PORT)]);
    let warnings = control.apply("acme", &blog).await.unwrap().warnings;
    let codes = Vec::from_iter(warnings.iter().map(|it| &it.diagnostic.code));
    assert_eq!(codes, ["unit_name_shared", "node_port_shared"]);
    assert_eq!(control.reboot("acme", "web").await.unwrap_err().code(), "unit_ambiguous");
    let rebooted = control.reboot("acme", "shop:web/1").await.unwrap();
    assert_eq!(changes(&rebooted), ["reboot instance web/1"]);
}

#[tokio::test]
async fn organisations_are_isolated() {
    let control = fresh().await;
    apply(&control, [unit("web", 1, ""), resources("kind: secret\nname: db\ndata: {a: b}")]).await;
    assert_eq!(control.destroy("rival", "web").await.unwrap_err().code(), "not_found");
    for grant in ["secrets: [+/secret/db]", "pods: [+/pod/shop]"] {
        let spy = PodSource::new("spy", vec![unit("spy", 1, grant)]);
        let error = control.apply("rival", &spy).await.unwrap_err();
        assert!(format!("{error:?}").contains("reference_unknown"));
    }
    assert_eq!(control.apply("rival", &shop([unit("web", 1, "")])).await.unwrap().warnings, []);
    let world = control.world();
    assert_ne!(
        world.select("rival", "web").unwrap().deployments[0].vpc,
        live(&control, "web")[0].vpc
    );
}
