//! Images from a real registry, which `umoci` made and `skopeo` pushed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::images::{busybox_root, cached, start_daemon, unit_on};
use crate::lab::{Lab, Running, host, run};

const TINY: &str = "127.0.0.1:5000/tiny";
/// `ada`, with the password `open sesame`.
const PASSWORDS: &str = "ada:$2b$04$ybF/jpxix3FcgxR.8Kc6D.zjWVBXwaylM27559HZ5pGbQgc6CAjtS\n";
const LOGIN: &str = "credentials: +/secret/login\n---\n\
    kind: secret\nname: login\ndata: {username: ada, password: open sesame}";

fn sh(lab: &Lab, script: &str) -> String {
    host(&format!("cd {}; {script}", lab.path("").display()))
}

/// `more` goes into its configuration, just after `http.addr`.
fn serve(lab: &Lab, more: &str) -> Running {
    let config = "version: 0.1\nstorage: {filesystem: {rootdirectory: registry}}\n\
        log: {level: info}\nhttp:\n  addr: 127.0.0.1:5000\n";
    lab.write("registry.yaml", format!("{config}{more}"));
    let script = "docker-registry serve registry.yaml > access.log 2> registry.log & trap 'kill $!' TERM
        until grep -qs listening registry.log || ! kill -0 $!; do sleep 0.05; done; cat registry.log; wait; wait";
    let mut registry =
        Running::start(Command::new("sh").args(["-c", script]).current_dir(lab.path("")));
    registry.read_until("listening");
    registry
}

/// The layout `oci`, whose `one` has one layer and whose `two` has another that removes a file.
fn make_images(lab: &Lab) {
    busybox_root(lab, "one");
    sh(
        lab,
        "umoci init --layout oci; umoci new --image oci:one; touch one/doomed
         umoci insert --image oci:one one / ; umoci unpack --image oci:one bundle
         rm bundle/rootfs/doomed; printf two > bundle/rootfs/etc/release
         umoci repack --image oci:two bundle",
    );
}

fn push(lab: &Lab, options: &str, from: &str, tag: &str) {
    let copy = "skopeo copy -q --insecure-policy --dest-tls-verify=false";
    sh(lab, &format!("{copy} {options} oci:oci:{from} docker://{TINY}:{tag}"));
}

fn manifest(lab: &Lab, tag: &str) -> Value {
    serde_json::from_str(&sh(lab, &format!("skopeo inspect --raw oci:oci:{tag}"))).unwrap()
}

fn declare(lab: &Lab, rest: &str) {
    lab.write("pod/resources.yaml", format!("kind: image\nname: tiny\nregistry: {rest}"));
}

#[test]
fn each_policy_asks_the_registry_when_it_says_and_one_download_serves_all() {
    let Some(lab) = Lab::as_root() else { return };
    let mut registry = serve(&lab, "");
    make_images(&lab);
    push(&lab, "", "one", "stable");
    start_daemon(&lab);
    unit_on(&lab, "pod/app", "tiny:stable", "count: 4\n", "");
    declare(&lab, TINY);
    lab.pods("apply pod --wait").ok();
    let layer = manifest(&lab, "one")["layers"][0]["digest"].as_str().unwrap().to_owned();

    push(&lab, "--dest-compress-format zstd", "two", "stable");
    let release_under = |policy: &str| {
        declare(&lab, &format!("{TINY}\npullPolicy: {policy}"));
        lab.pods("apply pod").ok();
        lab.pods("destroy app --wait").ok();
        lab.pods("scale app 1 --wait").ok();
        lab.pods_with_input("exec app -- sh", b"cat /etc/release; ls /doomed").stdout
    };
    assert_eq!(release_under("IfNotPresent"), "one/doomed\n");
    assert_eq!(sh(&lab, &format!("grep -c 'GET /v2/tiny/blobs/{layer}.*pods/' access.log")), "1\n");
    assert_eq!(release_under("always"), "two");

    // A deployment's image comes back by its digest, wherever the tag has gone.
    push(&lab, "", "one", "stable");
    lab.pods("down").ok();
    fs::remove_dir_all(lab.home().join("images")).unwrap();
    lab.pods("up pod --detach").ok();
    assert_eq!(lab.pods("exec app -- cat /etc/release").ok(), "two");

    declare(&lab, &format!("{TINY}\npullPolicy: Never"));
    lab.pods("apply pod").ok();
    lab.pods("scale app 2 --wait").fails(&["its policy is `Never`"]);
    lab.pods("image pull tiny:stable").ok();
    registry.end(Signal::TERM);
    lab.pods("retry app --wait").ok();
    lab.pods("--org rival apply pod --wait").fails(&["its policy is `Never`"]);
}

#[test]
fn an_index_gives_this_platforms_image_and_an_archive_the_same() {
    let Some(lab) = Lab::as_root() else { return };
    let _registry = serve(&lab, "");
    make_images(&lab);
    sh(&lab, "umoci config --image oci:one --architecture riscv64");
    let mut top: Value =
        serde_json::from_slice(&fs::read(lab.path("oci/index.json")).unwrap()).unwrap();
    let member = |tag: &str, architecture| {
        let mut all = top["manifests"].as_array().unwrap().iter();
        let mut found = all
            .find(|it| it["annotations"]["org.opencontainers.image.ref.name"] == tag)
            .unwrap()
            .clone();
        found["platform"] = json!({"os": "linux", "architecture": architecture});
        found
    };
    let (kind, ours) = ("application/vnd.oci.image.index.v1+json", member("two", "amd64"));
    let index = json!({"schemaVersion": 2, "mediaType": kind, "manifests": [member("one", "riscv64"), ours]}).to_string();
    let hex = run(&mut Command::new("sha256sum"), index.as_bytes()).ok()[..64].to_owned();
    lab.write(&format!("oci/blobs/sha256/{hex}"), &index);
    top["manifests"].as_array_mut().unwrap().push(json!({
        "mediaType": kind, "digest": format!("sha256:{hex}"), "size": index.len(),
        "annotations": {"org.opencontainers.image.ref.name": "both"},
    }));
    lab.write("oci/index.json", top.to_string());
    push(&lab, "--all", "both", "both");
    push(&lab, "", "one", "foreign");
    push(&lab, "--format v2s2", "two", "docker");
    sh(&lab, "skopeo copy -q --insecure-policy oci:oci:two oci-archive:two.tar");

    start_daemon(&lab);
    for request in [
        format!("pull {TINY}:both"),
        format!("pull {TINY}@sha256:{hex}"),
        "import x two.tar --format oci".into(),
    ] {
        let said = lab.pods(&format!("image {request}")).ok();
        assert_eq!(said.split_whitespace().last(), ours["digest"].as_str());
    }
    assert_eq!((lab.json("image list")["images"].as_array().unwrap().len(), cached(&lab)), (3, 1));
    lab.pods(&format!("image pull {TINY}:docker")).ok();
    lab.pods(&format!("image pull {TINY}:foreign")).fails(&["not for linux/amd64", "riscv64"]);
    lab.pods(&format!("image pull {TINY}:none")).fails(&["404", "check the name and the tag"]);
    lab.pods("image import x two.tar").fails(&["its format is `oci`"]);
    lab.pods("image import x oci --format oci").fails(&["several images"]);
    lab.pods("image import host two.tar --format oci").fails(&["choose another name"]);
}

#[test]
fn a_damaged_download_leaves_the_cache_as_it_was() {
    let Some(lab) = Lab::as_root() else { return };
    let _registry = serve(&lab, "");
    make_images(&lab);
    ["one", "two"].iter().for_each(|tag| push(&lab, "", tag, tag));
    start_daemon(&lab);
    lab.pods(&format!("image pull {TINY}:one")).ok();
    let state = || (lab.json("image list"), sh(&lab, "cd state*/home/images; find . | sort"));
    let before = state();

    let hex = manifest(&lab, "two")["layers"][1]["digest"].as_str().unwrap()[7..].to_owned();
    let blob: PathBuf =
        lab.path(&format!("registry/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]));
    let whole = fs::read(&blob).unwrap();
    // A gzip header's time is under no checksum but the digest.
    let altered = [&whole[..4], &[!whole[4]], &whole[5..]].concat();
    for (bytes, expected) in
        [(&altered[..], "its digest is wrong"), (&whole[..20], "it ends after 20 of")]
    {
        fs::write(&blob, bytes).unwrap();
        lab.pods(&format!("image pull {TINY}:two")).fails(&[&hex, expected]);
        assert_eq!(state(), before);
    }
    fs::write(&blob, whole).unwrap();
    lab.pods(&format!("image pull {TINY}:two")).ok();
}

#[test]
fn a_login_goes_to_a_token_service_or_over_verified_tls() {
    let Some(lab) = Lab::as_root() else { return };
    let mut open = serve(&lab, "");
    make_images(&lab);
    push(&lab, "", "two", "latest");
    let mut front =
        Running::start(Command::new("python3").args(["-c", include_str!("token_service.py")]));
    front.read_until("listening");
    start_daemon(&lab);
    lab.pods("image pull 127.0.0.1:5001/tiny").fails(&["401", "give the image `credentials`"]);
    declare(&lab, &format!("127.0.0.1:5001/tiny\n{LOGIN}"));
    lab.pods("apply pod").ok();
    lab.pods("image pull tiny").ok();
    open.end(Signal::TERM);

    lab.write("passwords", PASSWORDS);
    sh(
        &lab,
        "rm registry.log; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=lab \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem",
    );
    let _closed = serve(
        &lab,
        "  tls: {certificate: cert.pem, key: key.pem}\nauth: {htpasswd: {realm: lab, path: passwords}}",
    );
    declare(&lab, &format!("https://{TINY}\n{LOGIN}"));
    lab.pods("apply pod").ok();
    lab.pods("image pull tiny").fails(&["certificate"]);
    lab.pods("down").ok();
    run(lab.command("up pod --detach").env("SSL_CERT_FILE", lab.path("cert.pem")), b"").ok();
    lab.pods("image pull tiny").ok();
    lab.pods_with_input("secret set login", br#"{"username": "ada", "password": "x"}"#).ok();
    lab.pods("image pull tiny").fails(&["401", "check the name and the `credentials`"]);
    assert_eq!(sh(&lab, "grep -rl -e sesame -e YWRhOm9w state* || true"), "");
}

#[test]
fn a_manifests_image_is_pulled_with_its_service_accounts_login() {
    let Some(lab) = Lab::as_root() else { return };
    lab.write("passwords", PASSWORDS);
    let _registry = serve(&lab, "auth: {htpasswd: {realm: test, path: passwords}}\n");
    make_images(&lab);
    sh(&lab, "umoci config --image oci:one --config.env FILE=release --config.workingdir /etc");
    push(&lab, "--dest-creds 'ada:open sesame'", "one", "stable");
    let unit = |name: &str, more: &str| {
        format!(
            "apiVersion: kubirds.com/v1\nkind: Unit\nmetadata: {{name: {name}}}\nspec:\n  {more}\n  schedule: daily\n  startDate: 2999-01-01\n  \
            image: {{name: '{TINY}:stable', pullPolicy: Always, command: 'cat ${{FILE:-/etc/release}}; echo :$FILE'}}\n---\n"
        )
    };
    let account = r#"{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: login}]}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {"127.0.0.1:5000": {"auth": "YWRhOm9wZW4gc2VzYW1l"}}}'
"#;
    lab.write(
        "checks.yaml",
        unit("known", "serviceAccountName: puller") + &unit("stranger", "") + account,
    );
    lab.pods("up checks.yaml --detach").ok();
    assert_eq!(lab.pods("run default:known").ok(), "one:release\n");
    lab.pods("run stranger").fails(&["cannot start", TINY]);
    push(&lab, "--dest-creds 'ada:open sesame'", "two", "stable");
    assert_eq!(lab.pods("run known").ok(), "two:\n");
}
