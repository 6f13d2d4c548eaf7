//! What a release kept in etcd opens whole. A sample is an archive with a file for each key.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use pritunl_control::{Batch, EtcdStore, Store, Write};

use super::{Etcd, connect, running};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/control/etcd/1.tar.xz");

fn long(key: &str, kibibytes: usize) -> Write {
    Write::put(key, Vec::from_iter((0..251).cycle().take(kibibytes << 10)))
}

/// The first becomes a snapshot in three parts, the second is inline, and the third has a part.
fn commits() -> [Vec<Write>; 3] {
    [
        vec![long("a", 1100), Write::put("b", "old"), Write::put("c", "gone")],
        vec![Write::put("b", "new"), Write::delete("c")],
        vec![long("d", 200)],
    ]
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn record(folder: &Path) {
    let (etcd, store) = running().await;
    for (base, writes) in (0..).zip(commits()) {
        store.commit(base, writes).await.unwrap();
        while etcd.control(&["get", "--keys-only", "/pods/snapshot"]).is_empty() {
            tokio::task::yield_now().await;
        }
    }
    let all = etcd.control(&["get", "--prefix", "/pods/", "--write-out", "json"]);
    for pair in all.parse::<serde_json::Value>().unwrap()["kvs"].as_array().unwrap() {
        let bytes = |field| BASE64_STANDARD.decode(pair[field].as_str().unwrap()).unwrap();
        let file = folder.join(str::from_utf8(&bytes("key")[1..]).unwrap());
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes("value")).unwrap();
    }
    output(Command::new("tar").current_dir(folder).args([
        "--numeric-owner",
        "-cJf",
        SAMPLE,
        "pods",
    ]));
}

fn put_back(etcd: &Etcd, folder: &Path) {
    let names = output(Command::new("tar").current_dir(folder).args(["-xvf", SAMPLE]));
    for key in names.lines().filter(|it| !it.ends_with('/')) {
        let arguments = ["--endpoints", &etcd.url(), "put", &format!("/{key}")];
        output(
            Command::new("etcdctl").args(arguments).stdin(File::open(folder.join(key)).unwrap()),
        );
    }
}

#[tokio::test]
async fn layout_1_opens_and_takes_more() {
    let folder = tempfile::tempdir().unwrap();
    if std::env::var_os("PODS_TEST_RECORD").is_some() && !Path::new(SAMPLE).exists() {
        record(folder.path()).await;
    }
    let (etcd, store) = running().await;
    drop(store);
    put_back(&etcd, folder.path());
    // What the snapshot has must come from there.
    etcd.control(&["del", "--prefix", "/pods/log-parts/00000000000000000001/"]);

    let store = connect(EtcdStore::builder([etcd.url()])).await;
    let all = vec![long("a", 1100), Write::put("b", "new"), long("d", 200)];
    assert!(store.load().await.unwrap() == Batch::new(3, all));
    let [_, second, _] = commits();
    assert_eq!(store.watch(1).await.unwrap(), Batch::new(2, second));
    assert_eq!(store.commit(3, vec![Write::put("e", "later")]).await.unwrap(), 4);
}
