//! What a run of a job, and of its reactor, is given.

use crate::lab::Lab;

const MANIFESTS: &str = r#"
apiVersion: kubirds.com/v1
kind: Unit
metadata:
  name: probe
  namespace: ops
  labels: {notify-sms: "true"}
  annotations: {example.com/kind: "a; `b`"}
spec:
  schedule: FREQ=YEARLY
  startDate: 2999-01-01
  image:
    name: +/image/host
    command: |
      test ! -e /root/mark
      touch /root/mark
      echo "$URL $TOKEN $DB_USER $(cat /etc/app/token /etc/conf/HOST)" >> /results/seen
      stat -L -f -c %T /etc/app/token >> /results/seen
      seq 1000
      (exit "$(cat /etc/conf/CODE)") && echo fine
  envFrom:
    - configMapRef: {name: settings}
    - {secretRef: {name: db}, prefix: DB_}
  env:
    - {name: URL, value: "http://$(HOST)/$$(HOST)"}
    - {name: TOKEN, valueFrom: {secretKeyRef: {name: db, key: token}}}
  volumes:
    - {name: app, mountPath: /etc/app, secret: {name: db}}
    - {name: conf, mountPath: /etc/conf, configMap: {name: settings}}
    - {name: results, mountPath: /results, persistentVolumeClaim: {claimName: results}}
---
apiVersion: kubirds.com/v1
kind: Reactor
metadata: {name: tell, namespace: ops}
spec:
  unitSelector: {notify-sms: "true"}
  triggers: {success: no, failure: yes}
  image:
    name: +/image/host
    command: |
      env | grep ^UNIT_ | sort
      wc -c < "$UNIT_OUTPUT"; tail -n 1 "$UNIT_OUTPUT"
      cat /results/seen
      mount -o remount,rw /results 2> /dev/null || :
      touch /results/other 2> /dev/null || echo read-only
  volumes:
    - {name: results, path: /results, persistentVolumeClaim: {claimName: results, readOnly: yes}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: ops}
data: {HOST: site, CODE: "7"}
---
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: ops}
data: {token: aHVudGVyMg==}
stringData: {USER: ada}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: results, namespace: ops}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Mi}}}
"#;

const TOLD: &str = r#"UNIT_ANNOTATIONS_JSON={"example.com/kind":"a; `b`"}
UNIT_ANNOTATION_EXAMPLE_COM_KIND=a; `b`
UNIT_LABELS_JSON={"notify-sms":"true"}
UNIT_LABEL_NOTIFY_SMS=true
UNIT_NAME=probe
UNIT_NAMESPACE=ops
UNIT_OUTPUT=/tmp/unit-output
UNIT_STATE=7
2048
1000
http://site/$(HOST) hunter2 ada hunter2site
tmpfs
read-only
"#;

#[test]
fn a_reactor_gets_the_result_and_the_volume() {
    Lab::as_root().iter().for_each(hands_on_its_result);
}

pub(crate) fn hands_on_its_result(lab: &Lab) {
    lab.write("checks.yaml", MANIFESTS);
    lab.pods("up checks.yaml --detach").ok();
    lab.pods("run probe").fails(&["run 1 of `probe`: Failed", "exit status 7"]);
    assert_eq!(lab.pods("logs ops:tell").ok(), TOLD);
    assert_eq!(lab.json("runs tell")["runs"][0]["trigger"], "ops:probe#1");

    lab.edit("checks.yaml", r#"CODE: "7""#, r#"CODE: "0""#);
    lab.pods("apply checks.yaml").ok();
    assert!(lab.pods("run probe").ok().ends_with("1000\nfine\n"));
    let (probe, tell) = (lab.json("runs probe"), lab.json("runs tell"));
    assert_eq!([&probe["lastState"], &tell["lastState"]], ["Succeeded"; 2]);
    assert_eq!([&probe["runs"][0]["number"], &tell["runCount"]], [2, 1]);
    assert_eq!(lab.status_when(|_| true).deployments().count(), 0);
}
