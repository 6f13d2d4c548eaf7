use pritunl_node::{Membership, NodeError};

use crate::Rig;

fn refusal(result: Result<Membership, NodeError>) -> String {
    match result {
        Err(NodeError::Identity(reason)) => reason,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_folder_keeps_its_cluster_and_its_name() {
    let ((ours, _), (theirs, _)) = (Rig::new().await, Rig::new().await);
    let folder = tempfile::tempdir().unwrap();
    let join = |rig: &Rig, name| Membership::join(folder.path(), &rig.control.world(), name);
    assert!(refusal(join(&ours, Some("a b"))).contains("cannot name a node"));
    assert!(Membership::read(folder.path()).unwrap().is_none());

    assert_eq!(join(&ours, Some("a")).unwrap().cluster(), ours.control.world().cluster_id());
    assert_eq!(join(&ours, Some("b")).unwrap().name(), "a");
    assert!(refusal(join(&theirs, Some("a"))).contains("belongs to the cluster"));
}

#[tokio::test(start_paused = true)]
async fn only_its_own_folder_can_be_a_node_again() {
    let (rig, _) = Rig::new().await;
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for _ in 0..2 {
        let member = Membership::join(first.path(), &rig.control.world(), Some("a")).unwrap();
        rig.builder().member(&member).start().await.unwrap();
    }
    let late = Membership::join(second.path(), &rig.control.world(), Some("a"));
    assert!(refusal(late).contains("another host is node `a`"));
    assert!(Membership::read(second.path()).unwrap().is_none());
}

#[test]
fn a_stored_membership_of_format_1_opens() {
    let (folder, cluster) = (tempfile::tempdir().unwrap(), "0123456789abcdef01234567");
    let write = |format: u32| {
        let text =
            format!(r#"{{"format":{format},"cluster":"{cluster}","node":"a","identity":"x"}}"#);
        std::fs::write(folder.path().join("cluster.json"), text).unwrap();
        Membership::read(folder.path())
    };
    let member = write(1).unwrap().unwrap();
    assert_eq!((&*member.cluster().to_string(), member.name()), (cluster, "a"));
    assert!(format!("{:?}", write(2).unwrap_err()).contains("in format 2"));
}
