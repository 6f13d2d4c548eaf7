//! The store on a real etcd.

mod formats;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use pritunl_control::{
    Batch, Control, EtcdStore, EtcdStoreBuilder, SealingKey, Store, StoreError, Write,
};
use tempfile::TempDir;

use crate::cluster::{Member, homes};
use crate::{apply, builder, fresh, live, unit};

/// One member, on a loopback address of its own. It is killed when dropped.
struct Etcd {
    address: Ipv4Addr,
    ports: [u16; 2],
    scheme: &'static str,
    options: Vec<String>,
    process: Option<Child>,
    folder: TempDir,
}

impl Etcd {
    fn new() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(2);
        let [.., high, low] = std::process::id().to_be_bytes();
        let address = Ipv4Addr::new(127, high | 128, low, NEXT.fetch_add(1, Ordering::Relaxed));
        let free = [(); 2].map(|()| TcpListener::bind((address, 0)).unwrap());
        let ports = free.each_ref().map(|it| it.local_addr().unwrap().port());
        let folder = tempfile::tempdir().unwrap();
        Self { address, ports, scheme: "http", options: Vec::new(), process: None, folder }
    }

    fn url(&self) -> String {
        format!("{}://{}:{}", self.scheme, self.address, self.ports[0])
    }

    fn peer(&self) -> String {
        format!("http://{}:{}", self.address, self.ports[1])
    }

    fn start(&mut self) {
        let log = File::create(self.folder.path().join("log")).unwrap();
        let mut command = Command::new("etcd");
        command.current_dir(&self.folder).stderr(log).args(["--name", &self.address.to_string()]);
        command.args(["--listen-client-urls", &self.url(), "--advertise-client-urls", &self.url()]);
        command.args(["--listen-peer-urls", &self.peer()]);
        command.args(["--initial-advertise-peer-urls", &self.peer()]).args(&self.options);
        self.process = Some(command.spawn().expect("these tests need etcd-server"));
    }

    fn kill(&mut self) {
        self.process.take().iter_mut().for_each(|it| _ = (it.kill(), it.wait()));
    }

    fn control(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("etcdctl");
        let output = command.args(["--endpoints", &self.url()]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Asks until etcd answers.
async fn patiently<T>(mut ask: impl AsyncFnMut() -> Result<T, StoreError>) -> T {
    for _ in 0..24 {
        match ask().await {
            Err(StoreError::Unavailable { .. }) => {}
            answer => return answer.unwrap(),
        }
    }
    panic!("etcd never answered")
}

async fn connect(builder: EtcdStoreBuilder) -> Arc<EtcdStore> {
    Arc::new(patiently(async || builder.clone().connect().await).await)
}

async fn running() -> (Etcd, Arc<EtcdStore>) {
    let mut etcd = Etcd::new();
    etcd.start();
    let store = connect(EtcdStore::builder([etcd.url()])).await;
    (etcd, store)
}

#[tokio::test]
async fn it_conforms_and_keeps_to_its_prefix() {
    let (etcd, store) = running().await;
    pritunl_control::conformance::store(&*store).await;
    pritunl_control::conformance::store(
        &*connect(EtcdStore::builder([etcd.url()]).prefix("/pods2")).await,
    )
    .await;
    assert_eq!(store.load().await.unwrap().revision, 70);
    etcd.control(&["put", "/pods/format", "2"]);
    let newer = EtcdStore::builder([etcd.url()]).connect().await.unwrap_err();
    assert!(format!("{newer:?}").contains("format"), "{newer:?}");
}

#[tokio::test]
async fn a_commit_past_etcds_limits_is_whole_and_the_log_stays_short() {
    let (etcd, store) = running().await;
    let other = connect(EtcdStore::builder([etcd.url()])).await;
    // etcd takes 128 operations and 1.5 MiB at once.
    let many = Vec::from_iter((0..2000).map(|it| Write::put(format!("{it:04}"), [7; 2000])));
    let (seen, committed) = tokio::join!(other.watch(0), store.commit(0, many.clone()));
    assert_eq!((seen.unwrap(), committed.unwrap()), (Batch::new(1, many.clone()), 1));
    let (ours, theirs) = tokio::join!(store.commit(1, many.clone()), other.commit(1, many.clone()));
    assert!(ours.is_ok() != theirs.is_ok());

    let mut revision = 2;
    while etcd.control(&["get", "--keys-only", "/pods/log/00000000000000000001"]).contains("log") {
        revision = store.commit(revision, many.clone()).await.unwrap();
        assert!(revision < 100, "the log is never cut");
    }
    let late = connect(EtcdStore::builder([etcd.url()])).await;
    assert!(matches!(late.watch(0).await, Err(StoreError::Compacted)));
    assert_eq!(late.load().await.unwrap(), Batch::new(revision, many));
}

#[tokio::test]
async fn a_watch_outlasts_a_restart_and_a_compaction() {
    let (mut etcd, store) = running().await;
    store.commit(0, vec![Write::put("a", "1")]).await.unwrap();
    let watcher = Arc::clone(&store);
    let waiting = tokio::spawn(async move { watcher.watch(1).await });
    tokio::task::yield_now().await;
    etcd.kill();
    let refused = store.commit(1, vec![Write::put("a", "never")]).await;
    assert!(matches!(refused, Err(StoreError::Unavailable { .. })), "{refused:?}");

    // Elsewhere, so that the watcher misses all of this.
    let spare = TcpListener::bind((etcd.address, 0)).unwrap().local_addr().unwrap().port();
    let usual = std::mem::replace(&mut etcd.ports[0], spare);
    etcd.start();
    let other = connect(EtcdStore::builder([etcd.url()])).await;
    for base in 1..4 {
        other.commit(base, vec![Write::put("a", (base + 1).to_string())]).await.unwrap();
    }
    let fields = etcd.control(&["put", "unrelated", "", "--write-out", "fields"]);
    let newest = fields.lines().find_map(|it| it.strip_prefix("\"Revision\" : ")).unwrap();
    etcd.control(&["compaction", "--physical", newest]);
    etcd.kill();
    etcd.ports[0] = usual;
    etcd.start();
    assert_eq!(waiting.await.unwrap().unwrap(), Batch::new(2, vec![Write::put("a", "2")]));
    assert_eq!(store.watch(3).await.unwrap().revision, 4);
}

#[tokio::test]
async fn it_goes_on_when_any_one_member_is_lost() {
    let mut members = [(); 3].map(|()| Etcd::new());
    let peers = members.each_ref().map(|it| format!("{}={}", it.address, it.peer())).join(",");
    for member in &mut members {
        member.options = vec!["--initial-cluster".to_owned(), peers.clone()];
        member.start();
    }
    let urls = members.each_ref().map(Etcd::url);
    let store = connect(EtcdStore::builder(&urls)).await;
    for (base, member) in (0..).zip(&mut members) {
        member.kill();
        let commit = async || match store.commit(base, vec![Write::put("a", "1")]).await {
            // An earlier try, whose answer was lost.
            Err(StoreError::Conflict) => Ok(()),
            other => other.map(drop),
        };
        patiently(commit).await;
        assert_eq!(store.watch(base).await.unwrap().revision, base + 1);
        member.start();
        connect(EtcdStore::builder([member.url()])).await;
    }
}

#[tokio::test]
async fn tls_is_checked_both_ways() {
    let mut etcd = Etcd::new();
    let pair = || {
        let made = rcgen::generate_simple_self_signed([etcd.address.to_string()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    };
    let [server, client, stranger] = [pair(), pair(), pair()];
    for (option, text) in
        [("cert-file", &server.0), ("key-file", &server.1), ("trusted-ca-file", &client.0)]
    {
        fs::write(etcd.folder.path().join(option), text).unwrap();
        etcd.options.push(format!("--{option}={option}"));
    }
    etcd.options.push("--client-cert-auth".to_owned());
    etcd.scheme = "https";
    etcd.start();
    let with = |ca: &String, own: Option<&(String, String)>| {
        EtcdStore::builder([etcd.url()]).tls(ca.clone(), own.cloned())
    };
    let as_saved = format!("\u{feff}{}", server.0.replace('\n', " \r\n"));
    pritunl_control::conformance::store(&*connect(with(&as_saved, Some(&client))).await).await;
    for (builder, part) in [
        (with(&stranger.0, Some(&client)), "certificate"),
        (with(&server.0, Some(&stranger)), "certificate"),
        (with(&server.0, None), "certificate"),
        (with(&server.1, None), "not a certificate"),
    ] {
        let said = format!("{:?}", builder.connect().await.unwrap_err());
        assert!(said.to_lowercase().contains(part) && !said.contains("PRIVATE"), "{said}");
    }
}

#[tokio::test]
async fn leases_end_by_themselves_or_when_released() {
    let (_etcd, store) = running().await;
    let names = |names: &[&str]| BTreeSet::from_iter(names.iter().map(|it| it.to_string()));
    store.renew("long", Duration::from_secs(3600)).await.unwrap();
    store.renew("short", Duration::from_secs(2)).await.unwrap();
    assert_eq!(store.leases(Some(&names(&["long", "short"]))).await.unwrap(), names(&["long"]));
    store.release("long").await.unwrap();
    assert_eq!(store.leases(None).await.unwrap(), names(&[]));
}

#[tokio::test]
async fn a_single_hosts_state_moves_in_and_a_new_leader_takes_over() {
    let ((_etcd, store), single) = (running().await, fresh().await);
    apply(&single, [unit("web", 2, "")]).await;
    let backup = single.backup().await.unwrap();
    backup.restore(&*store, &SealingKey::from_bytes([7; 32])).await.unwrap();
    assert_eq!(live(&builder(store.clone()).open().await.unwrap(), "web"), live(&single, "web"));
    let wrong = Control::builder(store.clone(), SealingKey::from_bytes([8; 32])).open().await;
    assert_eq!(wrong.unwrap_err().code(), "sealing_key");

    let first = Member::join(store.clone(), "local").await;
    first.sees(|world| world.leader() == Some(first.id)).await;
    let second = Member::join(store, "b").await;
    drop(first);
    second.sees_lost("local").await;
    assert_eq!(second.control.world().leader(), Some(second.id));
    assert_eq!(homes(&second.control, "web"), "bb");
}

#[tokio::test]
async fn a_watcher_is_told_that_etcd_has_gone_back() {
    let (mut etcd, store) = running().await;
    for base in 0..2 {
        store.commit(base, vec![Write::put("a", "b")]).await.unwrap();
        store.watch(base).await.unwrap();
    }
    etcd.control(&["put", "/pods/revision", "1"]);
    etcd.kill();
    etcd.start();
    let error = store.watch(2).await.unwrap_err();
    assert!(!error.is_transient() && format!("{error:?}").contains("gone back"), "{error:?}");
}
