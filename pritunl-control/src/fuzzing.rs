//! Entry points for the fuzz targets. Not part of the API.

use pritunl_spec::Sensitive;

use crate::records::Record;
use crate::world::provisions;
use crate::{
    PortRanges, SealingKey, Share, Traffic, World, Write, codec, credentials, logins, store,
};

/// Lines of JSON as the store's records, and the same bytes as whatever else a request or etcd sends.
pub fn records(bytes: &[u8]) {
    let (key, mut world) = (SealingKey::from_bytes([7; 32]), World::default());
    let text = String::from_utf8_lossy(bytes);
    for record in text.lines().flat_map(serde_json::from_str::<Record>) {
        let Ok(write) = codec::encode(&key, record.key(), Some(&record)) else { continue };
        let read = codec::decode(&key, &[write]).expect("what was stored must open");
        assert_eq!(read[0].0, record.key());
        world.absorb(1, read);
    }
    let (name, value) = text.split_once('\n').unwrap_or_default();
    drop(codec::decode(&key, &[Write::put(name, value)]));

    world.authenticate(name);
    drop((world.select("default", name), credentials::certificate(&text)));
    drop((name.parse::<Share>(), name.parse::<Traffic>()));
    drop(credentials::secret_data(value));
    if let Ok(ranges) = name.parse::<PortRanges>() {
        assert_eq!(ranges.to_string().parse().ok(), Some(ranges));
    }
    store::etcd::fuzzing::values(bytes);
}

/// Any bytes, as etcd's answers.
pub fn replies(bytes: &[u8]) {
    store::etcd::fuzzing::replies(bytes);
}

/// Any bytes, as Docker's configuration, a variable's value and PEM.
pub fn files(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    logins::from_docker_config(&text, "a.test");
    let earlier = [("A".to_owned(), Sensitive::new("$(A)".repeat(8)))].into();
    assert!(provisions::expand(&text, &earlier, 100).len() <= 100 + 32 + text.len());
    assert_eq!(provisions::expand(&text.replace('$', "$$"), &earlier, usize::MAX), text);
    store::etcd::fuzzing::pem(bytes);
}
