use pritunl_control::EmbeddedStore;
use pritunl_spec::{MAX_SECRET_BYTES, Sensitive};

use crate::*;

const CHAIN: &str = "-----BEGIN CERTIFICATE-----\nQ0hBSU4=\n-----END CERTIFICATE-----\n";
const KEY: &str = "-----BEGIN PRIVATE KEY-----\nUFJJVkFURUtFWQ==\n-----END PRIVATE KEY-----\n";

#[tokio::test]
async fn secrets_are_sealed_in_the_file_and_need_their_key() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let store = || Arc::new(EmbeddedStore::open(&path).unwrap());
    let control = with_node(builder(store())).await;
    control.set_secret("acme", "set", &Sensitive::new(r#"{"a":"by-command"}"#)).await.unwrap();
    control.set_certificate("acme", "tls", &Sensitive::new([KEY, CHAIN].concat())).await.unwrap();
    let grants = "secrets: [+/secret/set, +/secret/filed]\ncertificates: [+/certificate/tls]";
    let filed = resources("kind: secret\nname: filed\ndata: {a: in-the-file}");
    apply(&control, [unit("web", 1, grants), filed]).await;
    let debug = format!("{:?}", control.world());
    drop(control);

    let stored = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
    assert!(stored.contains("+/secret/filed"), "what is not sealed can be found");
    for secret in ["by-command", "in-the-file", "UFJJVkFURUtFWQ"] {
        assert!(!stored.contains(secret) && !debug.contains(secret), "{secret}");
    }
    let wrong = Control::builder(store(), SealingKey::from_bytes([8; 32])).open().await;
    assert!(wrong.unwrap_err().to_string().contains("sealed with another key"));
    let control = builder(store()).open().await.unwrap();
    assert_eq!(get(&control, "web", "+/secret/set/data.a"), "by-command");
    assert_eq!(get(&control, "web", "+/secret/filed/data.a"), "in-the-file");
    assert_eq!(get(&control, "web", "+/certificate/tls/certificate"), CHAIN);
    assert_eq!(get(&control, "web", "+/certificate/tls/key"), KEY);
}

#[tokio::test]
async fn a_value_set_by_command_holds_until_the_file_changes() {
    let control = fresh().await;
    let files = |value| {
        let secret = resources(&format!("kind: secret\nname: db\ndata: {{a: {value}}}"));
        [unit("web", 1, "secrets: [+/secret/db]"), secret]
    };
    apply(&control, files("first")).await;
    let set = async |json| control.set_secret("acme", "db", &Sensitive::new(json)).await.unwrap();
    assert_eq!(changes(&set(r#"{"a":"set"}"#).await), ["update secret db"]);
    assert_eq!(set(r#"{ "a": "set" }"#).await.changes, []);
    for (value, expected) in [("first", "set"), ("second", "second")] {
        apply(&control, files(value)).await;
        assert_eq!(get(&control, "web", "+/secret/db/data.a"), expected);
    }
}

#[tokio::test]
async fn bad_credentials_are_refused_without_being_quoted() {
    let control = fresh().await;
    let revision = control.world().revision();
    let secret =
        async |name, text: &str| control.set_secret("acme", name, &Sensitive::new(text)).await;
    let pem = async |text: &str| control.set_certificate("acme", "a", &Sensitive::new(text)).await;
    for (result, code) in [
        (secret("a", r#""hunter2""#).await, "secret_invalid"),
        (secret("a", &" ".repeat(MAX_SECRET_BYTES + 1)).await, "too_large"),
        (secret("self", "{}").await, "name_invalid"),
        (secret("shop:a", "{}").await, "not_found"),
        (pem("hunter2").await, "certificate_invalid"),
        (pem(&[CHAIN, KEY, KEY].concat()).await, "certificate_invalid"),
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.code(), code);
        assert!(!format!("{error:?}").contains("hunter2"));
    }
    assert_eq!(control.world().revision(), revision);
}
