use futures_util::{StreamExt, TryStreamExt, stream};
use pritunl_api::{
    Client, ClientError, ExecInput, ExecOutput, ExecRequest, LogLine, LogOptions,
    MAX_REQUEST_BYTES, Outcome, Problem,
};
use pritunl_spec::{Sensitive, SourceFile};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{rig, web};

pub(crate) fn problem<T>(result: Result<T, ClientError>) -> Problem {
    match result.map(drop) {
        Err(ClientError::Refused(problem)) => problem,
        other => panic!("{other:?}"),
    }
}

pub(crate) fn cat() -> ExecRequest {
    ExecRequest::new(vec!["cat".to_owned()])
}

#[tokio::test]
async fn each_request_reports_its_last_change() {
    let rig = rig().await;
    let client = &rig.client;
    let pem = Sensitive::new("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for (result, expected) in [
        (client.dry_run().apply("blog", &web("")).await, "create deployment web/1"),
        (client.apply("shop", &web("roles: [a]")).await, "update unit web"),
        (client.scale("web", 3).await, "create deployment web/2"),
        (client.reboot("shop:web/0").await, "reboot deployment web/0"),
        (client.retry("web").await, "retry deployment web/2"),
        (client.destroy("web/1").await, "update unit web"),
        (client.set_secret("db", &Sensitive::new("{}")).await, "create secret db"),
        (client.set_certificate("tls", &pem).await, "create certificate tls"),
    ] {
        let Outcome { mut changes, .. } = result.unwrap();
        let last = changes.pop().unwrap();
        assert_eq!(format!("{} {} {}", last.action, last.kind, last.name), expected);
    }
    let commits = client.commits("web").await.unwrap().commits;
    assert_eq!(
        Vec::from_iter(commits.iter().map(|it| (it.index, it.deployments))),
        [(1, 2), (2, 1)]
    );
}

#[tokio::test]
async fn status_has_the_promised_fields() {
    let rig = rig().await;
    let status = rig.client.status().await.unwrap();
    let json = json!(status);
    for (pointer, expected) in [
        ("/daemon/pid", json!(std::process::id())),
        ("/units/0/pod", json!("shop")),
        ("/units/0/kind", json!("instance")),
        ("/units/0/deployments/1/id", json!(rig.ids[1])),
        ("/units/0/deployments/1/node", json!("local")),
        ("/units/0/deployments/1/runtime", json!("memory")),
        ("/units/0/deployments/1/state", json!("reserved")),
        ("/units/0/deployments/1/status", json!("unknown")),
        ("/units/0/deployments/1/private_ips", json!(["10.97.0.3"])),
    ] {
        assert_eq!(json.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert_eq!(rig.client.daemon().await.unwrap(), status.daemon);
    assert_eq!(
        rig.client.unit("web/1").await.unwrap().deployments,
        status.units[0].deployments[1..]
    );
    let (newer, _) =
        tokio::join!(rig.client.status_after(status.revision), rig.client.scale("web", 3));
    assert_eq!(newer.unwrap().deployments().count(), 3);
}

#[tokio::test]
async fn refusals_have_codes() {
    let rig = rig().await;
    let invalid = problem(rig.client.apply("shop", &web("pods: [+/pod/none]")).await);
    let found = &invalid.findings[0];
    assert_eq!(
        (&*invalid.code, &*found.path, found.diagnostic.line),
        ("pod_invalid", "web.md", 10)
    );
    assert_eq!(problem(rig.client.unit("a b?/..").await).code, "not_found");
    let huge = Sensitive::new(" ".repeat(MAX_REQUEST_BYTES + 1));
    assert_eq!(problem(rig.client.set_secret("db", &huge).await).code, "too_large");
    let nobody = Client::new(rig.socket.with_extension("none"), "acme");
    assert!(matches!(nobody.status().await, Err(ClientError::NoDaemon)));

    rig.client.shut_down().await.unwrap();
    rig.server.shutdown_requested().await;
    assert_eq!(problem(rig.client.scale("web", 1).await).code, "shutting_down");
}

#[tokio::test]
async fn requests_that_no_client_would_send_have_codes_too() {
    let rig = rig().await;
    let exec = format!("deployments/{}/exec", rig.ids[0]);
    let huge = " ".repeat(MAX_REQUEST_BYTES + 1);
    for (method, path, body, status, code) in [
        ("GET", "nothing", "", 404, "route_unknown"),
        ("DELETE", "status", "", 405, "route_unknown"),
        ("GET", "status?after=x", "", 400, "request_invalid"),
        ("GET", "units?limit=0", "", 400, "request_invalid"),
        ("GET", "units/web/deployments?cursor=x", "", 400, "request_invalid"),
        ("GET", "units/%ff", "", 400, "request_invalid"),
        ("GET", "units/web/reach?to=web&port=65536", "", 400, "port_invalid"),
        ("GET", "units/web/explain", "", 400, "request_invalid"),
        ("PUT", "pods/shop", &"[".repeat(100_000), 422, "request_invalid"),
        ("PUT", "pods/shop", "{", 400, "request_invalid"),
        ("PUT", "units/web/count", r#"{"count":-1}"#, 422, "request_invalid"),
        ("POST", "units/web/destroy?dryrun=true", "", 400, "request_invalid"),
        ("POST", "disks/a/snapshots/b/restore?dry_run=true", "", 400, "request_invalid"),
        ("PUT", "pods/shop", &huge, 413, "too_large"),
        ("POST", &exec, r#"{"command":["cat"]}"#, 426, "upgrade_required"),
    ] {
        let request = format!(
            "{method} /v1/organizations/acme/{path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = tokio::net::UnixStream::connect(&rig.socket).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
        let problem: Problem =
            serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        assert_eq!(problem.code, code);
    }
}

#[tokio::test]
async fn another_organisation_sees_nothing() {
    let rig = rig().await;
    let rival = Client::new(&rig.socket, "rival");
    assert_eq!(rival.status().await.unwrap().units, []);
    for refusal in [
        problem(rival.logs(&rig.ids[0], &LogOptions::default()).await),
        problem(rival.exec(&rig.ids[0], &cat(), stream::empty().boxed()).await),
        problem(rival.destroy("web").await),
    ] {
        assert_eq!(refusal.code, "not_found");
    }
}

#[tokio::test]
async fn a_disks_contents_have_no_limit_and_only_its_organisation_gets_them() {
    let rig = rig().await;
    let client = &rig.client;
    let mut pod = web("");
    pod.files.push(SourceFile::new("resources.yaml", "kind: disk\nname: data\nsize: 1"));
    client.apply("shop", &pod).await.unwrap();
    let contents = |length| stream::iter([Ok(vec![7; length].into())]).boxed();
    client.import_disk("data", contents(MAX_REQUEST_BYTES + 1)).await.unwrap();
    client.take_snapshot("shop:data/0", "big").await.unwrap();
    client.import_disk("data", contents(1)).await.unwrap();
    client.restore_snapshot("data", "big").await.unwrap();
    let parts: Vec<_> = client.export_disk("data").await.unwrap().try_collect().await.unwrap();
    assert_eq!(parts.concat().len(), MAX_REQUEST_BYTES + 1);
    assert_eq!(
        problem(Client::new(&rig.socket, "rival").export_disk("data").await).code,
        "not_found"
    );
}

#[tokio::test]
async fn an_image_is_known_by_its_whole_name_and_to_its_organisation_only() {
    let rig = rig().await;
    let pulled = rig.client.pull_image("team/app", |_, _| {}).await.unwrap();
    assert_eq!(pulled.name, "docker.io/team/app:latest");
    assert_eq!(Client::new(&rig.socket, "rival").images().await.unwrap(), []);
    assert_eq!(problem(rig.client.pull_image("undeclared", |_, _| {}).await).code, "not_found");
    assert_eq!(rig.client.images().await.unwrap(), [pulled]);
    rig.client.remove_image("team/app:latest").await.unwrap();
    assert_eq!(rig.client.images().await.unwrap(), []);
}

#[tokio::test]
async fn logs_keep_any_text() {
    let rig = rig().await;
    let lines = ["first", "\"é\"\r\n\0", ""].map(|it| LogLine::new(Default::default(), "pci", it));
    for line in &lines {
        rig.guests.log(rig.ids[0].parse().unwrap(), line.clone());
    }
    let mut options = LogOptions::default();
    options.tail = Some(2);
    let read = rig.client.logs(&rig.ids[0], &options).await.unwrap();
    assert_eq!(read.try_collect::<Vec<_>>().await.unwrap(), lines[1..]);
}

#[tokio::test]
async fn exec_carries_any_bytes_at_any_length() {
    let rig = rig().await;
    let sent = Vec::from_iter((0..=255).cycle().take((3 << 20) + 1));
    let input =
        [ExecInput::Resize(24, 80), ExecInput::Stdin(sent.clone().into()), ExecInput::Close];
    let output = rig.client.exec(&rig.ids[0], &cat(), stream::iter(input).boxed()).await.unwrap();
    let mut frames: Vec<_> = output.collect().await;
    assert_eq!(frames.pop(), Some(ExecOutput::Exited(0)));
    let received = frames.into_iter().flat_map(|frame| match frame {
        ExecOutput::Stdout(data) => data,
        other => panic!("{other:?}"),
    });
    assert!(received.eq(sent));
}
