use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pritunl_control::{Batch, EmbeddedStore, MemoryStore, Store, StoreError, Write, conformance};

use crate::{MOUNT, apply, builder, converge, live, resources, unit, with_node};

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

#[tokio::test]
async fn an_address_that_changes_hands_in_one_commit_is_still_taken_on_other_nodes() {
    let store = Arc::new(MemoryStore::default());
    let first = with_node(builder(store.clone())).await;
    let pool = resources("kind: disk\nname: data\ncount: 1\nsize: 1");
    apply(&first, [unit("db", 1, MOUNT), unit("web", 0, ""), pool]).await;
    converge(&first).await;
    let (second, old) = (builder(store).open().await.unwrap(), live(&first, "db").remove(0));
    // The replacement waits for the disk, and so is made by the report that frees the address.
    first.destroy("acme", "db/0").await.unwrap();
    first.scale("acme", "db", 1).await.unwrap();
    converge(&first).await;
    let new = live(&first, "db").remove(0);
    assert!(new.id != old.id && (new.address, new.host_slot) == (old.address, old.host_slot));

    second.scale("acme", "web", 1).await.unwrap();
    let web = live(&second, "web").remove(0);
    assert!(web.address != new.address && web.host_slot != new.host_slot);
}

#[tokio::test]
async fn a_request_that_changes_nothing_in_an_old_world_is_not_lost() {
    let store = Arc::new(MemoryStore::default());
    let first = with_node(builder(store.clone())).await;
    apply(&first, [unit("web", 1, "")]).await;
    let behind = builder(store.clone()).open().await.unwrap();
    first.scale("acme", "web", 3).await.unwrap();
    behind.scale("acme", "web", 1).await.unwrap();
    assert_eq!(live(&builder(store).open().await.unwrap(), "web").len(), 1);
}

/// Says that it is out of reach while it has room for a commit, which it then keeps back.
#[derive(Default)]
struct Tardy(MemoryStore, Mutex<Option<Option<Batch>>>);

#[async_trait::async_trait]
impl Store for Tardy {
    async fn commit(&self, base: u64, writes: Vec<Write>) -> Result<u64, StoreError> {
        if let Some(room @ None) = &mut *self.1.lock().unwrap() {
            *room = Some(Batch::new(base, writes));
            return Err(StoreError::Unavailable { action: "write".into(), source: "late".into() });
        }
        self.0.commit(base, writes).await
    }

    async fn load(&self) -> Result<Batch, StoreError> {
        self.0.load().await
    }

    async fn watch(&self, after: u64) -> Result<Batch, StoreError> {
        self.0.watch(after).await
    }

    async fn renew(&self, name: &str, ttl: Duration) -> Result<(), StoreError> {
        self.0.renew(name, ttl).await
    }

    async fn release(&self, name: &str) -> Result<(), StoreError> {
        self.0.release(name).await
    }

    async fn leases(
        &self,
        known: Option<&BTreeSet<String>>,
    ) -> Result<BTreeSet<String>, StoreError> {
        self.0.leases(known).await
    }
}

#[tokio::test]
async fn a_late_commit_undoes_neither_a_later_request_nor_a_restart() {
    for restarts in [false, true] {
        let store = Arc::new(Tardy::default());
        let control = with_node(builder(store.clone())).await;
        apply(&control, [unit("web", 1, "")]).await;
        *store.1.lock().unwrap() = Some(None);
        control.scale("acme", "web", 3).await.unwrap_err();
        match restarts {
            true => drop(with_node(builder(store.clone())).await),
            false => drop(control.scale("acme", "web", 1).await.unwrap()),
        }
        let late = store.1.lock().unwrap().take().flatten().unwrap();
        assert!(matches!(
            store.commit(late.revision, late.writes).await,
            Err(StoreError::Conflict)
        ));
    }
}
