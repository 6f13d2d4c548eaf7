//! What an editor is offered. `‸` is the cursor.

use pritunl_spec::{Cursor, SourceFile, Span};
use proptest::prelude::*;

const DB: &str = "# Données\n\n```yaml\nname: db\nkind: job\n```\n";
const RESOURCES: &str = "kind: secret\nname: login\n---\nkind: disk\nname: data\nsize: 1\n";

fn at<T>(path: &str, marked: &str, ask: impl Fn(Cursor) -> T) -> Option<T> {
    let before = Vec::from_iter(marked.split('‸').next().unwrap().split('\n'));
    let (line, column) = (before.len(), before.last().unwrap().chars().count() + 1);
    let files = [(path, &*marked.replace('‸', "")), ("db.md", DB), ("resources.yaml", RESOURCES)];
    let files = files.map(|(path, text)| SourceFile::new(path, text));
    Cursor::new(&files, path, line.try_into().unwrap(), column.try_into().unwrap()).map(ask)
}

fn offered_in(path: &str, marked: &str) -> String {
    let all = at(path, marked, |it| it.completions()).unwrap_or_default();
    Vec::from_iter(all.into_iter().map(|it| it.text)).join(" ")
}

fn unit(yaml: &str) -> String {
    format!("# Web\n```yaml\nname: web\nkind: instance\n{yaml}\n```\n")
}

#[test]
fn keys_and_values_follow_the_place() {
    let firewall = "---\nkind: firewall\ningress:\n";
    for (yaml, expected) in [
        ("nodePorts:\n  - ‸", "protocol externalPort internalPort"),
        ("nodePorts:\n- protocol: tcp\n  ‸\n  internalPort: 1", "externalPort"),
        ("nodePorts:\n  - protocol: tcp\n  - externalPort: 1\n    in‸", "protocol internalPort"),
        ("nodePorts:\n  - protocol: ‸", "tcp udp"),
        ("nodePorts: [{externalPort: 1}, {externalPort: 2, protocol: u‸", "tcp udp"),
        ("mounts:\n  - path: /a\n    disks: [‸]", "+/disk/data"),
        ("secrets:\n  - +/s‸", "+/secret/login"),
        ("secrets:\n- ‸", "+/secret/login"),
        ("tpm: ‸", "true false"),
        ("env:\n  - name: A\n    valueFrom:\n      secretKeyRef:\n        ‸", "name key optional"),
        ("---\n‸", "name kind"),
        ("---\nkind: ‸", "instance image job reactor inhibitor firewall domain journal"),
        ("---\n‸\nkind: Firewall # open", "name ingress egress"),
        (&format!("{firewall}  - port: 80\n    source:\n      - ‸"), "+/unit/web +/unit/db"),
        ("# a comment ‸", ""),
        ("unknown:\n  ‸", ""),
    ] {
        assert_eq!(offered_in("web.md", &unit(yaml)), expected, "{yaml}");
        assert_eq!(offered_in("web.md", &unit(yaml).replace('\n', "\r\n")), expected, "{yaml}");
    }
    let top = offered_in("web.md", &unit("mounts:\n  - path: /a\n‸"));
    assert!(top.starts_with("zone node") && top.contains("count") && !top.contains("mounts"));
    assert!(!offered_in("web.md", "```yaml\nkind: job\n‸").contains(" count"));
    assert_eq!(
        offered_in("resources.yaml", "kind: subnet\nname: a\n‸"),
        "vpc network min_networks"
    );
}

#[test]
fn blocks_complete_their_attributes_and_queries() {
    let offered = |rest: &str| offered_in("web.md", &(unit("") + rest));
    assert_eq!(offered("```shell {‸}\n```"), "phase service timeout");
    assert_eq!(offered("```shell {timeout=1s, phase=r‸}\n```"), "initial reboot reload stop test");
    assert!(
        offered("```shell\npci get +/‸")
            .starts_with("+/unit/web +/unit/db +/secret/login +/instance/self")
    );
    assert!(offered("```shell\npci get +/unit/db/‸").contains(" +/unit/db/healthy_private_ips "));
    assert_eq!(offered("Some prose ‸"), "");
}

#[test]
fn a_reference_leads_to_its_declaration() {
    let both =
        |marked: &str| at("web.md", marked, |it| (it.definition(), it.hover().unwrap())).unwrap();
    let (target, about) = both(&(unit("") + "```shell\necho é $(pci get +/unit/d‸b/id)\n```"));
    assert_eq!(target, Some(("db.md".to_owned(), Span::new(4, 7, 2))));
    assert_eq!(about, "The unit in `db.md`, of kind `job`.");
    let target = both(&unit("secrets: [+/secret/login‸]")).0;
    assert_eq!(target, Some(("resources.yaml".to_owned(), Span::new(2, 7, 5))));
    assert!(
        matches!(both(&unit("after: [+/unit/‸far]")), (None, it) if it.contains("organisation"))
    );
    assert_eq!(both(&unit("cou‸nt: 1")), (None, "`count`: How many deployments to keep.".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_place_panics(a in "(- |  |é|:|[\\[\\]{},#\n]|ingress|---|\\+/){0,20}", b in "[é:\n ]{0,4}") {
        for (path, text) in [("web.md", unit(&format!("{a}‸{b}"))), ("resources.yaml", format!("{a}‸{b}"))] {
            let word = at(path, &text, |it| (it.completions(), it.hover(), it.definition(), it.word()).3);
            prop_assert!(word.is_none_or(|it| it.column > 0));
        }
    }
}
