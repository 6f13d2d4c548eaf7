//! What the control plane counts on from a [`Store`], as a check that a backend's own tests can call.
//!
//! ```
//! use pritunl_control::{MemoryStore, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! conformance::store(&MemoryStore::default()).await;
//! # }
//! ```

use std::time::Duration;

use crate::{Batch, Store, StoreError, Write};

/// Makes 70 commits to an empty store, and takes and releases a lease. It panics at the first
/// promise that is broken.
pub async fn store(store: &dyn Store) {
    let load = async || store.load().await.expect("it loads");
    let watch = async |after| store.watch(after).await.expect("it remembers a recent commit");
    let commit = async |base, writes| store.commit(base, writes).await.expect("it commits");
    assert_eq!(load().await, Batch::new(0, vec![]), "it must start out empty");
    let writes = vec![Write::put("a", "1"), Write::put("b", [0, 255])];
    let (watched, first) = tokio::join!(watch(0), commit(0, writes.clone()));
    assert!(first > 0, "a commit raises the revision");
    assert_eq!(watched, Batch::new(first, writes.clone()));

    let later = vec![Write::delete("a"), Write::delete("absent"), Write::put("b", "2")];
    for base in [0, first + 1] {
        let refused = store.commit(base, later.clone()).await;
        assert!(
            matches!(refused, Err(StoreError::Conflict)),
            "only the present revision is a base"
        );
    }
    assert_eq!(load().await, Batch::new(first, writes.clone()), "a conflict changes nothing");
    let (a, b) =
        tokio::join!(store.commit(first, later.clone()), store.commit(first, later.clone()));
    assert!(a.is_ok() != b.is_ok(), "one of two racing commits wins");
    let mut revision = a.or(b).unwrap_or_default();
    assert_eq!(load().await, Batch::new(revision, vec![Write::put("b", "2")]));
    assert_eq!((watch(0).await.writes, watch(first).await.writes), (writes.clone(), later));

    for number in 2..70 {
        let (base, writes) = (revision, vec![Write::put("b", number.to_string())]);
        revision = commit(base, writes.clone()).await;
        assert_eq!(watch(base).await, Batch::new(revision, writes));
        assert_eq!(store.revision().await.expect("it tells its revision"), revision);
    }
    match store.watch(0).await {
        Ok(oldest) => assert_eq!(oldest.writes, writes),
        forgotten => assert!(matches!(forgotten, Err(StoreError::Compacted))),
    }

    let none = store.leases(None).await.expect("it lists leases");
    let (live, renewed) =
        tokio::join!(store.leases(Some(&none)), store.renew("n", Duration::from_secs(600)));
    let live = renewed.and(live).expect("it takes a lease");
    assert_eq!(Vec::from_iter(&live), ["n"]);
    store.release("n").await.expect("it ends a lease");
    assert_eq!(store.leases(Some(&live)).await.expect("it lists leases"), none);
    assert_eq!(load().await.revision, revision, "leases never move the revision");
}
