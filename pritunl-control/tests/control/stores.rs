use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pritunl_control::{Batch, EmbeddedStore, MemoryStore, Store, StoreError, Write, conformance};

use crate::{apply, builder, live, unit, with_node};

#[tokio::test]
async fn the_memory_store_conforms() {
    let store = MemoryStore::default();
    conformance::store(&store).await;
    assert!(matches!(store.watch(0).await, Err(StoreError::Compacted)));
}

#[tokio::test]
async fn the_embedded_store_conforms_and_reopens() {
    let folder = tempfile::tempdir().unwrap();
    let open = || EmbeddedStore::open(folder.path().join("store"));
    let store = open().unwrap();
    conformance::store(&store).await;
    assert!(open().is_err(), "it is in use");
    drop(store);
    let store = open().unwrap();
    assert_eq!(store.load().await.unwrap(), Batch::new(70, vec![Write::put("b", "69")]));
    assert_eq!(store.commit(70, vec![Write::delete("b")]).await.unwrap(), 71);
}

#[tokio::test(start_paused = true)]
async fn local_leases_follow_the_clock_of_tokio() {
    let (store, start) = (MemoryStore::default(), tokio::time::Instant::now());
    let names = |names: &[&str]| names.iter().map(|it| it.to_string()).collect::<BTreeSet<_>>();
    let (none, both, ttl) = (names(&[]), names(&["a", "b"]), Duration::from_secs(10));
    let (seen, _) = tokio::join!(store.leases(Some(&none)), store.renew("a", ttl));
    assert_eq!(seen.unwrap(), names(&["a"]));
    store.renew("b", Duration::MAX).await.unwrap();
    let extend = async {
        tokio::time::sleep(ttl / 2).await;
        store.renew("a", ttl).await
    };
    let (seen, _) = tokio::join!(store.leases(Some(&both)), extend);
    assert_eq!((seen.unwrap(), start.elapsed()), (names(&["b"]), ttl + ttl / 2));
    store.release("b").await.unwrap();
    assert_eq!(store.leases(None).await.unwrap(), none);
    assert_eq!(store.load().await.unwrap().revision, 0);
}

#[tokio::test]
async fn two_controls_share_a_store() {
    let store = Arc::new(MemoryStore::default());
    let first = with_node(builder(store.clone())).await;
    let second = builder(store).open().await.unwrap();
    apply(&first, [unit("web", 1, "")]).await;
    apply(&second, [unit("web", 1, ""), unit("db", 1, "")]).await;
    assert_eq!(live(&second, "web"), live(&first, "web"), "the late writer starts again");

    // One commit behind, and then more than the store remembers.
    for reboots in [0, 70] {
        for _ in 0..reboots {
            second.reboot("acme", "db").await.unwrap();
        }
        tokio::select! {
            error = first.follow() => panic!("{error}"),
            _ = first.world_after(second.world().revision() - 1) => {}
        }
        assert_eq!(live(&first, "db"), live(&second, "db"));
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let store = Arc::new(MemoryStore::default());
    store.commit(0, vec![Write::put("format", "2"), Write::put("a/b", "")]).await.unwrap();
    let error = builder(store.clone()).open().await.unwrap_err();
    assert!(error.to_string().contains("it is in format 2"), "{error}");
    assert_eq!(store.load().await.unwrap().revision, 1);
}
