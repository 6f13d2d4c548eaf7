//! What [`sync`] counts on from a [`DnsProvider`], as a check that a backend's own tests can call.
//!
//! ```
//! use pritunl_net::dns::{MemoryDns, conformance};
//!
//! # #[tokio::main]
//! # async fn main() {
//! conformance::provider(&MemoryDns::new("example.com".parse().unwrap())).await;
//! # }
//! ```

use std::collections::BTreeSet;

use super::{Claim, DnsProvider, Owner, Record, Text, Value, sync};

/// Adds, changes and removes records below `conformance` in the provider's zone, as two owners. It
/// panics at the first promise that is broken.
pub async fn provider(provider: &dyn DnsProvider) {
    let record = |(label, value): (&str, &str)| {
        let name =
            format!("{label}.conformance.{}", provider.root()).parse().expect("it is a name");
        let text = |_| Value::Text(Text::new(value).expect("it is short"));
        Record::new(name, value.parse().map_or_else(text, Value::Address))
    };
    let records = |all: &[(&str, &str)]| BTreeSet::from_iter(all.iter().copied().map(record));
    let [us, them] =
        ["conformance-a", "conformance-b"].map(|it| it.parse().expect("it is an owner"));
    let make = async |owner: &Owner, wanted: &BTreeSet<Record>, ttl| {
        let synced = sync(provider, owner, wanted, ttl).await.expect("it takes changes");
        let entries = provider.list(owner).await.expect("it lists").entries.into_iter();
        let own = entries.filter(|it| it.claim == Claim::Ours).map(|it| (it.record, it.ttl));
        assert_eq!(BTreeSet::from_iter(own), wanted.iter().map(|it| (it.clone(), ttl)).collect());
        (synced.added, synced.removed)
    };

    let theirs = records(&[("web", "192.0.2.9")]);
    assert_eq!(make(&them, &theirs, 60).await, (1, 0));
    let text = "\" \"; \\065\r\nweb A 192.0.2.1";
    let first = records(&[("web", "192.0.2.1"), ("*.web", "2001:db8::1"), ("note", text)]);
    assert_eq!(make(&us, &first, 60).await, (3, 0));
    assert_eq!(make(&us, &first, 60).await, (0, 0), "what it lists is what it was given");
    let second = records(&[("web", "192.0.2.1"), ("web", "192.0.2.2")]);
    assert_eq!(make(&us, &second, 60).await, (1, 2));
    assert_eq!(make(&us, &BTreeSet::new(), 60).await, (0, 2));
    assert_eq!(make(&them, &theirs, 60).await, (0, 0), "another owner's records are left alone");
    assert_eq!(make(&them, &theirs, 120).await, (1, 1), "a time to live can change");
    assert_eq!(make(&them, &BTreeSet::new(), 60).await, (0, 1));
}
