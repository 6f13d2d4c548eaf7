//! Resolves one reference from three pods.

#![allow(clippy::print_stdout)]

use pritunl_resolve::{Entry, MemoryInventory, Resolver};
use pritunl_spec::Kind;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut inventory = MemoryInventory::default();
    inventory.add("acme", Entry::new("id-1", Kind::Secret, "token").in_pod("shop"));
    inventory.add("acme", Entry::new("id-2", Kind::Secret, "token").in_pod("blog"));

    let token = "+/secret/token".parse()?;
    for pod in ["shop", "blog", "wiki"] {
        match Resolver::new(&inventory, "acme").in_pod(pod).resolve(&token) {
            Ok(entry) => println!("{pod}: {}", entry.id),
            Err(error) => println!("{pod}: {error}; {}", error.help()),
        }
    }
    Ok(())
}
