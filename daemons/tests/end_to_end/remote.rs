//! The command line against a daemon's TCP port.

use std::process::Command;

use pritunl_api::Authority;

use crate::lab::{Lab, Ran, host, run};

/// Returns the URL of a daemon that runs `pod/app`.
fn serve(lab: &Lab) -> String {
    let identity = Authority::generate().unwrap().issue("local", &[[127, 0, 0, 1].into()]);
    identity.unwrap().save(lab.path("tls")).unwrap();
    lab.unit("pod/app", "", "```shell\necho booted\n```\n");
    lab.pods("up pod --listen 127.0.0.2:0 --tls tls").fails(&["is not for 127.0.0.2"]);
    lab.pods("up pod --listen 127.0.0.1:0 --tls pod").fails(&["cannot read", "ca.pem"]);
    lab.pods("up pod --detach --listen 127.0.0.1:0 --tls tls").ok();
    format!("https://{}", lab.json("node list")["nodes"][0]["api"].as_str().unwrap())
}

fn remote(lab: &Lab, url: &str, token: &str, arguments: &str) -> Command {
    let mut command = lab.command(arguments);
    command.env("PODS_HOME", lab.path("elsewhere")).env("PODS_CA", "tls/ca.pem");
    command.env("PODS_URL", url).env("PODS_TOKEN", token);
    command
}

#[test]
fn a_token_opens_its_own_organisation_until_it_is_revoked() {
    let lab = Lab::new();
    let url = serve(&lab);
    let pods = |token: &str, arguments: &str| -> Ran {
        run(&mut remote(&lab, &url, token, arguments), b"{}")
    };
    let [writer, reader, rival, root] =
        ["writer", "reader --read-only", "rival --org rival", "root --cluster"]
            .map(|it| lab.pods(&format!("token create {it}")).ok());

    pods(&writer, "scale app 2 --wait").ok();
    pods(&writer, "secret set db").ok();
    assert_eq!(pods(&writer, "exec app/1 -- cat").ok(), "{}");
    assert!(pods(&reader, "logs app/1").ok().contains("booted"));
    pods(&reader, "exec app -- true").fails(&["`token reader` is read-only"]);
    pods(&rival, "status").fails(&["only for the organisation `rival`"]);
    pods(&rival, "--org rival logs app").fails(&["there is no unit"]);
    pods(&writer, "token create more --cluster").fails(&["only for the organisation `default`"]);
    assert!(pods(&root, "node list").ok().contains(&url));
    assert!(pods(&root, "token list").ok().contains("read-only"));
    pods(&root, "down").fails(&["unset PODS_URL"]);
    assert!(!lab.path("elsewhere").exists());

    pods(&root, "token revoke writer").ok();
    pods(&writer, "status").fails(&["unknown, or has been revoked"]);
    pods("", "status").fails(&["needs PODS_TOKEN"]);
    Authority::generate().unwrap().save(lab.path("other")).unwrap();
    run(&mut remote(&lab, &url, &root, "status --ca other/ca.pem"), b"").fails(&["not signed by"]);
    let kept = format!("cd '{}'; cat store.redb daemon.log", lab.home().display());
    assert!(!host(&kept).contains(root.trim()));
}

#[test]
fn a_drained_node_takes_nothing_until_it_is_resumed() {
    let lab = Lab::new();
    crate::images::start_daemon(&lab);
    let state = || lab.json("node list")["nodes"][0]["state"].clone();
    lab.pods("node drain local --dry-run").ok();
    assert_eq!(state(), "ready");
    lab.pods("node drain local").ok();
    assert_eq!(state(), "drained");
    lab.pods("scale idle 1").fails(&["drain"]);
    lab.pods("node resume local").ok();
    lab.pods("scale idle 1 --wait").ok();
    lab.pods("node remove local").fails(&["local"]);
    lab.pods("node drain none").fails(&["no node"]);
}

#[test]
fn a_manifest_alone_gets_nobody_another_organisations_image() {
    let Some(lab) = Lab::as_root() else { return };
    crate::images::start_daemon(&lab);
    let root = crate::images::busybox_root(&lab, "root");
    host(&format!(
        "cd {root}/..; umoci init --layout oci; umoci new --image oci:one; umoci insert --image oci:one root /
         umoci gc --layout oci; cp -r oci hollow; find hollow/blobs -type f -size +100k -delete"
    ));
    lab.pods("image import tiny oci --format oci").ok();
    lab.pods("--org rival image import tiny hollow --format oci")
        .fails(&["not a whole OCI archive"]);
    lab.pods("--org rival image import tiny oci --format oci").ok();
}
