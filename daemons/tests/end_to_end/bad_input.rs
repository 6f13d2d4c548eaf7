//! Bad input gets a clear error with its line, and the whole apply changes nothing.

use std::net::TcpListener;

use crate::lab::Lab;

#[test]
fn a_refused_apply_changes_nothing() {
    let lab = Lab::new();
    lab.unit("pod/good", "", "");
    lab.pods("up pod --detach").ok();
    let before = lab.json("status");
    lab.unit("pod/good", "count: 2\n", "");

    let _taken = TcpListener::bind("0.0.0.0:30703").unwrap();
    let cases = [
        ("memory: lots\n", &["bad.md:10:9", "memory: lots"][..]),
        ("secrets: [+/secret/none]\n", &["bad.md:10:11", "no secret named `none`"]),
        (
            "nodePorts: [{protocol: tcp, externalPort: 30703, internalPort: 1}]\n",
            &["bad.md:10:43", "30703/tcp is taken"],
        ),
        ("gui: true\n", &["bad.md:10:", "`gui`", "`vnc: true`"]),
        ("count: 5000\n", &["bad.md:10:8", "5000 deployments"]),
    ];
    for (yaml, expected) in cases {
        lab.unit("pod/bad", yaml, "");
        lab.pods("plan pod").fails(expected);
        lab.pods("apply pod").fails(expected);
    }

    lab.unit("pod/bad", "count: 6\n", "");
    let text = std::fs::read_to_string(lab.path("pod/bad.md")).unwrap();
    lab.write("pod/bad.md", text.replace("subnet/primary", "subnet/tiny"));
    lab.write(
        "pod/resources.yaml",
        "kind: subnet\nname: tiny\nvpc: +/vpc/vpc\nnetwork: 10.97.9.0/29",
    );
    lab.pods("apply pod").fails(&["subnet `tiny` (10.97.9.0/29) is full"]);

    lab.pods("scale goood 2").fails(&["did you mean `good`"]);
    lab.pods("reboot good/4").fails(&["no deployment `good/4`"]);
    lab.pods_with_input("secret set db", b"hunter2").fails(&["JSON object"]);
    lab.pods_with_input("secret set db", &vec![b' '; 2 << 20]).fails(&["1 MiB"]);
    lab.pods_with_input("certificate set web", b"hello").fails(&["PEM"]);
    assert_eq!(lab.json("status"), before);
}

#[test]
fn a_refused_up_leaves_no_daemon() {
    let lab = Lab::new();
    lab.unit("pod/app", "", "```shell\nnever closed\n");
    lab.pods("up pod --detach").fails(&["app.md:11:1"]);
    assert!(!lab.home().exists());

    lab.unit("pod/app", "pods: [+/pod/none]\n", "");
    lab.pods("up pod --detach").fails(&["no pod named `none`"]);
    lab.pods("status").fails(&["no daemon is running"]);
}

#[test]
fn an_error_beside_a_secret_does_not_show_it() {
    let lab = Lab::new();
    lab.write(
        "pod/resources.yaml",
        "kind: secret\nname: db\ndata: hunter2\n---\nkind: vpc\nname: v\nnetwork: wide",
    );
    let ran = lab.pods("check pod");
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    ran.fails(&["resources.yaml:3:7", "network: wide"]);
}
