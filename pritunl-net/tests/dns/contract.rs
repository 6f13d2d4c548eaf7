//! What every provider must do. Each `sync` has a new provider, as after a restart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use pritunl_net::dns::{
    Change, Claim, DnsError, DnsProvider, Listing, MAX_VALUES, MemoryDns, Name, Owner, Record, sync,
};

use crate::servers::cloudflare::CloudflareApi;
use crate::servers::knot::Knot;
use crate::{assert_says, name, record, records, us};

enum Backend {
    Memory(Arc<MemoryDns>),
    Knot(Knot),
    Cloudflare(CloudflareApi),
}

impl Backend {
    fn provider(&self) -> Arc<dyn DnsProvider> {
        match self {
            Self::Memory(memory) => memory.clone(),
            Self::Knot(knot) => Arc::new(knot.provider()),
            Self::Cloudflare(api) => Arc::new(api.provider()),
        }
    }

    fn add_by_hand(&self, short: &str, address: &str) {
        match self {
            Self::Memory(memory) => memory.insert_foreign(record(short, address), 3600),
            Self::Knot(knot) => knot.edit(&format!("add {short} 3600 A {address}")),
            Self::Cloudflare(api) => api.add(&format!("{short} 3600 A {address}")),
        }
    }

    /// How many were added and removed.
    async fn sync(&self, wanted: &BTreeSet<Record>, ttl: u32) -> (usize, usize) {
        let synced = sync(&*self.provider(), &us(), wanted, ttl).await.unwrap();
        (synced.added, synced.removed)
    }

    async fn claimed(&self, owner: &Owner, claim: Claim) -> Vec<(Record, u32)> {
        let entries = self.provider().list(owner).await.unwrap().entries.into_iter();
        let entries = entries.filter(|it| it.claim == claim && it.record.name != name("ns"));
        Vec::from_iter(BTreeSet::from_iter(entries.map(|it| (it.record, it.ttl))))
    }
}

fn with_ttl(records: &BTreeSet<Record>, ttl: u32) -> Vec<(Record, u32)> {
    records.iter().map(|it| (it.clone(), ttl)).collect()
}

async fn conforms(backend: Backend) {
    pritunl_net::dns::conformance::provider(&*backend.provider()).await;
}

async fn follows_what_is_wanted(backend: Backend) {
    let first = records(&[("@", "192.0.2.1"), ("*.web", "192.0.2.2"), ("web", "2001:db8::1")]);
    assert_eq!(backend.sync(&first, 60).await, (3, 0));
    assert_eq!(backend.claimed(&us(), Claim::Ours).await, with_ttl(&first, 60));
    assert_eq!(backend.sync(&first, 60).await, (0, 0));
    let second = records(&[("@", "192.0.2.1"), ("*.web", "192.0.2.3")]);
    assert_eq!(backend.sync(&second, 60).await, (1, 2));
    assert_eq!(backend.sync(&second, 120).await, (2, 2));
    assert_eq!(backend.claimed(&us(), Claim::Ours).await, with_ttl(&second, 120));
    assert_eq!(backend.sync(&BTreeSet::new(), 60).await, (0, 2));
    assert_eq!(backend.claimed(&us(), Claim::Foreign).await, []);
}

async fn leaves_what_a_person_made(backend: Backend) {
    let theirs = [("web", "192.0.2.1"), ("web", "192.0.2.2"), ("mail", "192.0.2.3")];
    theirs.iter().for_each(|(short, address)| backend.add_by_hand(short, address));
    let wanted = records(&[("web", "192.0.2.1"), ("web", "192.0.2.9")]);
    assert_eq!(backend.sync(&wanted, 60).await, (1, 0));
    assert_eq!(backend.sync(&wanted, 60).await, (0, 0));
    assert_eq!(backend.sync(&BTreeSet::new(), 60).await, (0, 1));
    assert_eq!(backend.claimed(&us(), Claim::Foreign).await, with_ttl(&records(&theirs), 3600));
}

async fn leaves_what_another_owner_made(backend: Backend) {
    let (other, theirs) = ("us2".parse().unwrap(), records(&[("web", "192.0.2.1")]));
    sync(&*backend.provider(), &other, &theirs, 60).await.unwrap();
    let wanted = records(&[("web", "192.0.2.1"), ("web", "192.0.2.2")]);
    assert_eq!(backend.sync(&wanted, 60).await, (1, 0));
    assert_eq!(backend.sync(&BTreeSet::new(), 60).await, (0, 1));
    assert_eq!(backend.claimed(&other, Claim::Ours).await, with_ttl(&theirs, 60));
}

/// Has a person add a record just after the first listing.
struct Overtaken(Backend, Name, AtomicBool);

#[async_trait]
impl DnsProvider for Overtaken {
    fn root(&self) -> &Name {
        &self.1
    }

    async fn list(&self, owner: &Owner) -> Result<Listing, DnsError> {
        let listing = self.0.provider().list(owner).await;
        if !self.2.swap(true, Ordering::Relaxed) {
            self.0.add_by_hand("web", "192.0.2.1");
        }
        listing
    }

    async fn apply(&self, owner: &Owner, changes: &[Change]) -> Result<(), DnsError> {
        self.0.provider().apply(owner, changes).await
    }
}

async fn never_claims_a_record_that_appears_meanwhile(backend: Backend) {
    let provider = Overtaken(backend, name("@"), AtomicBool::new(false));
    let wanted = records(&[("web", "192.0.2.1"), ("web", "192.0.2.2")]);
    assert_eq!(sync(&provider, &us(), &wanted, 60).await.unwrap().added, 1);
    assert_eq!(provider.0.sync(&BTreeSet::new(), 60).await, (0, 1));
    let left = provider.0.claimed(&us(), Claim::Foreign).await;
    assert_eq!(left, [(record("web", "192.0.2.1"), 3600)]);
}

async fn keeps_text_as_text(backend: Backend) {
    let long = "é".repeat(1024);
    let wanted = records(&[("a", "\" \"; \\065\r\nweb A 192.0.2.1"), ("a", &long), ("b", "")]);
    assert_eq!(backend.sync(&wanted, 60).await, (3, 0));
    assert_eq!(backend.claimed(&us(), Claim::Ours).await, with_ttl(&wanted, 60));
    assert_eq!(backend.claimed(&us(), Claim::Foreign).await, []);
}

async fn takes_more_than_fits_in_one_request(backend: Backend) {
    let mut wanted = BTreeSet::from_iter((0..600).map(|n| record(&format!("n{n}"), "192.0.2.1")));
    let crowded = ["x".repeat(63).as_str(); 3].join(".");
    wanted.extend((0..=MAX_VALUES).map(|n| record(&crowded, &format!("2001:db8::{n}"))));
    let error = sync(&*backend.provider(), &us(), &wanted, 60).await.unwrap_err();
    assert_says(error, "has only its first 200 AAAA records");
    assert_eq!(backend.claimed(&us(), Claim::Ours).await.len(), 800);
    assert_eq!(backend.sync(&BTreeSet::new(), 60).await, (0, 800));
    assert_eq!(backend.claimed(&us(), Claim::Ours).await, []);
}

async fn refuses_a_name_outside_its_root(backend: Backend) {
    let stray = Record::new("notexample.test".parse().unwrap(), record("a", "192.0.2.1").value);
    let wanted = BTreeSet::from([record("a", "192.0.2.1"), stray]);
    let error = sync(&*backend.provider(), &us(), &wanted, 60).await.unwrap_err();
    assert_says(error, "notexample.test: it is not in example.test");
    assert_eq!(backend.claimed(&us(), Claim::Ours).await, []);
}

macro_rules! on_each_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn memory() {
                $test(Backend::Memory(Arc::new(MemoryDns::new(name("@"))))).await;
            }

            #[tokio::test]
            async fn knot() {
                $test(Backend::Knot(Knot::start())).await;
            }

            #[tokio::test]
            async fn cloudflare() {
                $test(Backend::Cloudflare(CloudflareApi::start().await)).await;
            }
        }
    )*};
}

on_each_backend!(
    conforms,
    follows_what_is_wanted,
    leaves_what_a_person_made,
    leaves_what_another_owner_made,
    never_claims_a_record_that_appears_meanwhile,
    keeps_text_as_text,
    takes_more_than_fits_in_one_request,
    refuses_a_name_outside_its_root,
);
