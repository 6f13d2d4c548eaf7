//! Who gets which disk, and that none is ever lost.

use pritunl_control::RolloutOptions;

use crate::*;

/// `more` starts on line 5.
fn pool(count: u32, more: &str) -> SourceFile {
    resources(&format!("kind: disk\nname: data\ncount: {count}\nsize: 2\n{more}"))
}

/// The number of each live deployment's disk.
fn held(control: &Control, unit: &str) -> Vec<Option<u32>> {
    let number = |it: Deployment| Some(control.world().disk(*it.disks.first()?)?.number);
    live(control, unit).into_iter().map(number).collect()
}

#[tokio::test]
async fn one_claim_too_many_is_refused_and_a_leaving_holder_is_waited_for() {
    let control = fresh().await;
    apply(&control, [unit("db", 2, MOUNT), pool(2, "")]).await;
    assert_eq!(held(&control, "db"), [Some(0), Some(1)]);
    let error = control.scale("acme", "db", 3).await.unwrap_err().to_string();
    assert!(error.contains("data/0 is held by db/0, data/1 is held by db/1"), "{error}");

    control.destroy("acme", "db/0").await.unwrap();
    control.scale("acme", "db", 2).await.unwrap();
    assert_eq!(held(&control, "db"), [Some(1)]);
    converge(&control).await;
    assert_eq!(held(&control, "db"), [Some(1), Some(0)]);
}

#[tokio::test]
async fn a_replacement_starts_after_its_predecessor_and_gets_its_disk() {
    let control = fresh().await;
    apply(&control, [unit("db", 2, MOUNT), pool(4, "")]).await;
    control.destroy("acme", "db/0").await.unwrap();
    converge(&control).await;
    apply(&control, [with_block(unit("db", 2, MOUNT), "", "new"), pool(4, "")]).await;
    control.rollout("acme", "db", &RolloutOptions::default()).await.unwrap();
    assert_eq!(held(&control, "db"), []);
    converge(&control).await;
    assert_eq!((held(&control, "db"), commits(&control, "db")), (vec![Some(1)], vec![2]));
}

#[tokio::test]
async fn a_restore_prefers_its_old_disk() {
    let control = fresh().await;
    apply(&control, [unit("db", 2, MOUNT), pool(2, "")]).await;
    control.archive("acme", "db").await.unwrap();
    assert_eq!(held(&control, "db"), [Some(0), Some(1)], "they have not stopped yet");
    converge(&control).await;
    control.restore("acme", "db/1").await.unwrap();
    assert_eq!(held(&control, "db"), [None, Some(1)]);

    control.scale("acme", "db", 2).await.unwrap();
    assert_eq!(control.restore("acme", "db/0").await.unwrap_err().code(), "disk_unavailable");
    control.destroy("acme", "db/1").await.unwrap();
    converge(&control).await;
    let outcome = control.restore("acme", "db/0").await.unwrap();
    assert_eq!(outcome.changes[0].detail, "disk data/1, as its old disk is not free");
}

#[tokio::test]
async fn a_disk_outlives_its_pod_and_is_found_by_name_or_tag() {
    let control = fresh().await;
    let files = || [unit("db", 1, MOUNT), pool(1, "discoveryTag: orders")];
    apply(&control, files()).await;
    let disks = live(&control, "db")[0].disks.clone();
    let elsewhere = PodSource::new("blog", files().map(|it| edited(it, "data", "moved")).into());
    assert!(format!("{:?}", control.apply("acme", &elsewhere).await).contains("still declared"));

    for pod in [shop(files()), elsewhere] {
        control.delete_pod("acme", "shop").await.unwrap();
        converge(&control).await;
        control.apply("acme", &pod).await.unwrap();
        assert_eq!(live(&control, "db")[0].disks, disks);
    }
    control.apply("rival", &shop(files())).await.unwrap();
    assert_ne!(control.world().disks_of("rival")[0].id, disks[0]);
}

#[tokio::test]
async fn only_a_shared_disk_crosses_pods() {
    let control = fresh().await;
    let borrower = PodSource::new("blog", vec![unit("db", 1, MOUNT)]);
    apply(&control, [pool(1, "")]).await;
    control.apply("acme", &borrower).await.unwrap_err();
    apply(&control, [pool(1, "shared: true")]).await;
    control.apply("acme", &borrower).await.unwrap();
}

#[tokio::test]
async fn a_disk_is_destroyed_only_when_vacant_and_unprotected() {
    let control = fresh().await;
    apply(&control, [unit("db", 1, MOUNT), pool(1, "")]).await;
    let disk = live(&control, "db")[0].disks[0];
    let refusal = async || control.destroy_disk("acme", "data").await.unwrap_err();
    assert_eq!(refusal().await.code(), "disk_in_use");
    apply(&control, [unit("other", 0, "")]).await;
    converge(&control).await;
    assert_eq!(refusal().await.code(), "delete_protected");
    control.protect_disk("acme", "data", false).await.unwrap();
    control.destroy_disk("acme", "data").await.unwrap();
    control.disk_erased(disk).await.unwrap();
    assert_eq!(control.world().disk(disk), None);
}

#[tokio::test]
async fn what_a_disk_cannot_be_is_refused_with_the_reason() {
    let control = fresh().await;
    let refusal = async |pool| {
        format!("{:?}", control.apply("acme", &shop([unit("db", 1, MOUNT), pool])).await)
    };
    for (more, expected) in [
        ("class: fast", "--disk-class fast=FOLDER"),
        ("iops: 100", "the microvm runtime"),
        ("filesystem: xfs", "xfsprogs"),
        ("encryptionKey: +/secret/none", "reference_unknown"),
        ("zone: +/zone/far\n---\nkind: zone\nname: far", "belongs in another zone"),
    ] {
        let found = refusal(pool(1, more)).await;
        assert!(found.contains(expected), "{found}");
    }
    apply(&control, [unit("db", 1, MOUNT), pool(1, "")]).await;
    assert!(refusal(edited(pool(1, ""), "size: 2", "size: 1")).await.contains("cannot shrink"));
    assert!(refusal(pool(1, "filesystem: xfs")).await.contains("is formatted as ext4"));
}
