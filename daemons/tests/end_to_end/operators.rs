//! What other programs read from a daemon, checked with their own parsers.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::browser::request;
use crate::lab::{Lab, Running, run};

/// Debian's Python has the packages.
fn python(script: &str, input: &str) -> String {
    run(Command::new("/usr/bin/python3").args(["-c", script]), input.as_bytes()).ok()
}

/// Returns a function that gets a path of the API.
fn getter(lab: &Lab) -> impl Fn(&str) -> (u16, String) {
    let origin = lab.pods("console").ok().split("/#").next().unwrap().to_owned();
    let token = format!("Bearer {}", lab.pods("token create all --cluster").ok().trim());
    move |path| request("GET", &format!("{origin}{path}"), &[("Authorization", &token)], "")
}

#[test]
fn prometheus_reads_the_metrics_and_the_log_and_trail_have_no_secret() {
    let lab = Lab::new();
    lab.unit("pod/app", "count: 2\n", "");
    lab.pods("up pod --detach --log-format json").ok();
    lab.pods_with_input("secret set db", br#"{"password": "hunter2"}"#).ok();
    lab.pods("scale nobody 1").fails(&[]);
    let parse = "import json, sys
from prometheus_client.openmetrics.parser import text_fd_to_metric_families as parse
for family in parse(sys.stdin):
    for it in family.samples: print(it.name, it.labels.get('health', ''), it.value)";
    let samples = python(parse, &getter(&lab)("/metrics").1);
    let values = |start: &str| {
        let found = samples.lines().filter_map(|it| it.strip_prefix(start));
        Vec::from_iter(found.map(|it| it.trim().parse::<f64>().unwrap()))
    };
    assert_eq!(values("pods_unit_deployments healthy"), [2.0]);
    assert_eq!(values("pods_deployment_memory_bytes").iter().filter(|it| **it > 1e5).count(), 2);
    assert!(values("pods_api_requests_total").iter().sum::<f64>() > 4.0);

    lab.pods("down").ok();
    let log = fs::read_to_string(lab.home().join("daemon.log")).unwrap();
    let lines = Vec::from_iter(log.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    assert!(lines.iter().any(|it| it["target"] == "audit" && it["error"] == "not_found"), "{log}");
    lab.pods("up pod --detach").ok();
    let trail = lab.pods("audit").ok();
    assert!(trail.contains("PUT /v1/organizations/default/secrets/db"), "{trail}");
    assert!(!(log + &trail).contains("hunter2"));
}

#[test]
fn every_reply_to_a_get_is_as_the_openapi_document_says() {
    let lab = Lab::new();
    lab.copy_example("appliance");
    lab.write("pod/check.md", "```yaml\nname: check\nkind: job\n```\n```shell\necho fine\n```");
    lab.pods("up pod --detach").ok();
    lab.pods("run check").ok();
    lab.pods("template add appliance").ok();
    lab.pods("apply appliance --wait").ok();
    let (get, id) = (getter(&lab), lab.deployment("balancer/0").id);
    let document: Value = serde_json::from_str(&get("/v1/openapi.json").1).unwrap();
    assert_eq!(document, serde_json::from_str::<Value>(&lab.pods("schema openapi").ok()).unwrap());

    let mut replies = Vec::new();
    for (route, methods) in document["paths"].as_object().unwrap() {
        let schema = &methods["get"]["responses"]["200"]["content"]["application/json"]["schema"];
        let (unit, query) = match route.rsplit('/').next().unwrap() {
            _ if !schema.is_object() => continue,
            "runs" => ("check", ""),
            "explain" => ("backend", "?reference=%2B/vpc/vpc"),
            "reach" => ("balancer", "?to=backend&port=80"),
            _ => ("backend", ""),
        };
        let values = [
            ("{organization}", "default"),
            ("{pod}", &lab.deployment("backend/0").unit.replace(":backend", "")),
            ("{target}", unit),
            ("{commit}", "1"),
            ("{name}", "guestbook"),
            ("{disk}", "data%2F0"),
            ("{id}", &id),
        ];
        let path = values.iter().fold(route.clone(), |it, (name, value)| it.replace(name, value));
        let (status, text) = get(&(path + query));
        assert_eq!(status, 200, "{route}: {text}");
        replies.push(json!([schema, serde_json::from_str::<Value>(&text).unwrap()]));
    }
    let validate = "import json, sys
from jsonschema import Draft202012Validator as Validator
components, replies = json.load(sys.stdin)
for schema in components['schemas'].values(): Validator.check_schema(schema)
for schema, reply in replies: Validator({**schema, 'components': components}).validate(reply)
print(sum(not Validator({**it, 'components': components}).is_valid({}) for it, _ in replies))";
    let strict = python(validate, &json!([document["components"], replies]).to_string());
    assert!(strict.trim().parse::<usize>().unwrap() > 25, "{strict}");
}

#[test]
fn a_log_flood_with_a_stalled_reader_holds_up_nobody() {
    let lab = Lab::new();
    lab.unit("pod/loud", "", "```shell {service=flood}\nexec yes flooding\n```");
    lab.unit("pod/calm", "count: 0\n", "```shell\necho still here\n```");
    lab.pods("up pod --detach").ok();
    let mut stalled = Running::start(&mut lab.command("logs --follow loud"));
    stalled.read_until("flooding");
    lab.pods("scale calm 1 --wait").ok();
    assert!(lab.pods("logs calm").ok().contains("still here"));
    assert_eq!(lab.sh("loud", "echo answered"), "answered");
    assert_eq!(lab.pods("logs loud --tail 1").ok().lines().count(), 1);
    lab.pods("destroy loud --wait").ok();
}
