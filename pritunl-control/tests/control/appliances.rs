//! Templates, and the pods that are deployed from them.

use pritunl_control::{
    Condition, Control, ControlError, Outcome, PodSource, Readiness, RolloutOptions, Settings,
};
use pritunl_spec::{SourceFile, Values};
use serde_json::{Value, json};

use crate::cluster::{offer, with_nodes};
use crate::{apply, changes, converge, converge_as, edited, fresh, get, live, resources, unit};

const FORM: &str = r#"
name: wiki
requires_ssh_key: false
parameters:
  - {name: replicas, kind: integer, default: 1, options: {min: 0}}
  - {name: colour, kind: string, required: false}
  - {name: password, kind: string, default: swordfish, options: {secret: true}}
  - {name: peer, kind: cloud.cluster, required: false, options: {tag: wiki}}
services:
  - {name: web, when: replicas > 0}
  - {name: admin, internal: true}
usage_template: "{{ cluster.status }} {{ (cluster | service('web')).url }}{{ cluster.parameter_values.password }}"
"#;

fn values(json: Value) -> Values {
    serde_json::from_value(json).unwrap()
}

fn settings(parameters: Value) -> Settings {
    serde_json::from_value(json!({"parameters": parameters})).unwrap()
}

fn template(yaml: &str) -> PodSource {
    let web = edited(
        edited(unit("web", 1, yaml), "count: 1", "count: '{{ replicas }}'"),
        "/host",
        "/base",
    );
    let images = resources("kind: image\nname: base\nregistry: registry.example/base");
    PodSource::new("wiki", vec![SourceFile::new("appliance.yaml", FORM), web, images])
}

async fn update(control: &Control, parameters: Value) -> Result<Outcome, ControlError> {
    control.install("acme", "wiki", None, &settings(parameters)).await
}

/// Plays the node, whose registry has this digest, until nothing is left to do.
async fn boot(control: &Control, digest: &str, condition: impl Fn(&str) -> Condition) {
    for _ in 0..12 {
        for it in control.world().deployments() {
            control.image_chosen(it.id, digest).await.unwrap();
        }
        converge_as(control, |it| condition(it.image_digest.as_ref().unwrap())).await;
    }
}

fn digests(control: &Control) -> String {
    Vec::from_iter(live(control, "web").into_iter().filter_map(|it| it.image_digest)).join(" ")
}

#[tokio::test]
async fn later_sources_of_variables_win() {
    let control = fresh().await;
    let all = |value: &str, names: &[&str]| {
        names.iter().map(|it| (it.to_string(), json!(value))).collect()
    };
    control.set_site_variables(&all("site", &["a", "b", "colour", "cluster_name"])).await.unwrap();
    control
        .register_template("acme", &template(""), &all("template", &["b", "colour", "password"]))
        .await
        .unwrap();
    let mut given = settings(json!({"colour": "user"}));
    given.overrides = all("override", &["password", "cluster_type"]);
    let refused = control.tenant().install("acme", "one", Some("wiki"), &given).await;
    assert_eq!(refused.unwrap_err().code(), "forbidden");
    control.install("acme", "one", Some("wiki"), &given).await.unwrap();

    control.set_site_variables(&values(json!({"a": "later"}))).await.unwrap();
    control.install("acme", "one", None, &settings(json!({}))).await.unwrap();
    let names =
        ["a", "b", "colour", "password", "cluster_name", "cluster_type", "cluster_services"];
    let seen = names.map(|it| get(&control, "web", &format!("+/appliance/self/{it}")));
    assert_eq!(seen, ["site", "template", "user", "override", "one", "wiki", "web,admin"]);
}

#[tokio::test]
async fn an_update_keeps_the_revision_and_the_digest_and_a_patch_takes_the_current_ones() {
    let control = fresh().await;
    control.apply("acme", &template("")).await.unwrap();
    boot(&control, "old", |_| Condition::Healthy).await;
    let outcome = control.apply("acme", &template("roles: [new]")).await.unwrap();
    assert_eq!(changes(&outcome), ["update template wiki"]);
    for replicas in [0, 2] {
        update(&control, json!({"replicas": replicas})).await.unwrap();
        boot(&control, "new", |_| Condition::Healthy).await;
    }
    let roles = || get(&control, "web", "+/instance/self/roles");
    assert_eq!([digests(&control), roles()], ["old old", ""]);

    control.patch("acme", "wiki", &Settings::default(), &RolloutOptions::default()).await.unwrap();
    let upgrades =
        |target| get(&control, target, "+/appliance/self/cluster_upgrade_system_packages");
    assert_eq!([upgrades("web/0"), upgrades("web/2")], ["false", "true"]);
    assert_eq!(update(&control, json!({})).await.unwrap_err().code(), "rollout_active");
    boot(&control, "new", |_| Condition::Healthy).await;
    update(&control, json!({"replicas": 3})).await.unwrap();
    boot(&control, "newer", |_| Condition::Healthy).await;
    assert_eq!([digests(&control), roles(), upgrades("web")], ["new new new", "new", "false"]);
}

#[tokio::test]
async fn a_patch_that_fails_goes_back_and_so_does_the_next_update() {
    let control = fresh().await;
    control.apply("acme", &template("")).await.unwrap();
    let health =
        |digest: &str| if digest == "good" { Condition::Healthy } else { Condition::Failed };
    boot(&control, "good", health).await;
    let summary = || control.world().summary("acme", "wiki").unwrap();
    let revision = summary().revision;
    control.register_template("acme", &template("roles: [new]"), &Values::new()).await.unwrap();
    control.patch("acme", "wiki", &Settings::default(), &RolloutOptions::default()).await.unwrap();
    boot(&control, "bad", health).await;
    assert_eq!((digests(&control), summary().status), ("good".into(), Readiness::Error));
    update(&control, json!({"replicas": 2})).await.unwrap();
    boot(&control, "bad", health).await;
    assert_eq!(
        (digests(&control), summary().status, summary().revision),
        ("good good".into(), Readiness::Ready, revision)
    );
}

#[tokio::test]
async fn what_is_refused_changes_nothing_and_repeats_no_secret() {
    let control = fresh().await;
    control.apply("acme", &template("")).await.unwrap();
    let named = |name: &str, mut source: PodSource, parameters| {
        (source.name, source.settings) = (name.to_owned(), settings(parameters));
        source
    };
    let mut keyed = template("");
    keyed.files[0].text = FORM.replace("requires_ssh_key: false", "");
    let revision = control.world().revision();
    for (source, expected) in [
        (
            named("b", template(""), json!({"replicas": "swordfish", "peer": "wiki"})),
            "is ready\\n`replicas`",
        ),
        (named("b", template("roles: ['{{ password }}']"), json!({})), "`password` is secret"),
        (named("b", template("roles: ['{{ color }}']"), json!({})), "did you mean `colour`"),
        (
            named("b", template("memory: '{{ colour }}'"), json!({"colour": "1\nuefi: true"})),
            "a whole number",
        ),
        (named("b", keyed, json!({})), "requires a public SSH key"),
        (PodSource::new("wiki", vec![unit("web", 1, "")]), "is an appliance"),
        (
            named("b", PodSource::new("", vec![unit("web", 1, "")]), json!({"a": 1})),
            "only an appliance",
        ),
    ] {
        let error = format!("{:?}", control.apply("acme", &source).await.unwrap_err());
        assert!(error.contains(expected) && !error.contains("swordfish"), "{error}");
    }
    assert_eq!(
        control.remove_template("acme", "wiki").await.unwrap_err().code(),
        "template_in_use"
    );
    assert_eq!(control.world().revision(), revision);
    converge(&control).await;
    control.apply("acme", &named("b", template(""), json!({"peer": "wiki"}))).await.unwrap();
}

#[tokio::test]
async fn outputs_reach_services_and_the_usage_text_and_go_with_their_pod() {
    let control = fresh().await;
    control.apply("acme", &template("")).await.unwrap();
    let (guest, summary) =
        (live(&control, "web")[0].id, || control.world().summary("acme", "wiki"));
    for (url, usage) in
        [("javascript:alert(1)", "CONFIGURING "), ("http://a:1/b", "CONFIGURING http://a:1/b")]
    {
        control.set_outputs(guest, &values(json!({"web_url": url}))).await.unwrap();
        assert_eq!(summary().unwrap().usage, usage);
    }
    assert_eq!(summary().unwrap().services.len(), 1);
    let flood = values(json!({"big": "x".repeat(300_000)}));
    assert_eq!(control.set_outputs(guest, &flood).await.unwrap_err().code(), "too_large");

    control.delete_pod("acme", "wiki").await.unwrap();
    assert_eq!(summary().unwrap().status, Readiness::Deleting);
    assert_eq!(control.apply("acme", &template("")).await.unwrap_err().code(), "pod_deleting");
    converge(&control).await;
    control.remove_template("acme", "wiki").await.unwrap();
    let left = serde_json::to_string(&control.backup().await.unwrap()).unwrap();
    assert!(["template/", "installation/", "outputs/"].iter().all(|it| !left.contains(it)));
}

#[tokio::test]
async fn cloud_parameters_name_what_exists_and_the_key_reaches_the_guests() {
    let control = with_nodes([offer("a")]).await;
    let declared = resources(
        "kind: disk\nname: data\nsize: 5\n---\nkind: block\nname: pool\nnetwork: 203.0.113.0/28\n---\n\
        kind: address\nname: front\nblock: +/block/pool",
    );
    apply(&control, [declared, unit("db", 1, "")]).await;
    let mut source = template("addresses: ['+/address/{{ ip }}']");
    source.files[0].text =
        "name: wiki\nparameters:\n- {name: replicas, kind: integer, default: 1}\n\
        - {name: ip, kind: cloud.ip}\n- {name: host, kind: cloud.machine}\n\
        - {name: disk, kind: cloud.volume, options: {min_size: 5}}\n\
        - {name: big, kind: cloud.volume, required: false, options: {min_size: 6}}"
            .to_owned();
    let key = "ssh-ed25519 AAAAC3Nz user";
    source.settings = settings(json!({"ip": "front", "host": "db/0", "disk": "data"}));
    source.settings.ssh_key = Some(format!("{key}\r\n"));
    // The second time, the address is held, but by this pod.
    for _ in 0..2 {
        control.apply("acme", &source).await.unwrap();
    }
    assert_eq!(control.world().ssh_keys(&live(&control, "web")[0]), [key]);
    assert_eq!(control.world().ssh_keys(&live(&control, "db")[0]), [""; 0]);

    source.name = "other".to_owned();
    source.settings.parameters =
        values(json!({"ip": "front", "host": "db/1", "disk": "none", "big": "data"}));
    let said = control.apply("acme", &source).await.unwrap_err().to_string();
    let expected = [
        "`big` must name a disk of at least 6 GiB",
        "`disk` must name a disk that exists",
        "`host` must name a machine that exists",
        "`ip` must name an address that is free",
    ];
    assert_eq!(Vec::from_iter(said.lines().skip(1)), expected);
}
