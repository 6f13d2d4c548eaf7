//! Resolves references such as `+/secret/database`, and builds the [`View`]: all that one
//! deployment may read.
//!
//! What exists comes from an [`Inventory`]. A [`Resolver`] searches it on behalf of one pod.
//!
//! ```
//! use pritunl_resolve::{Entry, MemoryInventory, Resolver};
//! use pritunl_spec::Kind;
//!
//! let mut inventory = MemoryInventory::default();
//! inventory.add("acme", Entry::new("id-1", Kind::Secret, "token").in_pod("shop"));
//! inventory.add("acme", Entry::new("id-2", Kind::Secret, "token").in_pod("blog"));
//! let token = "+/secret/token".parse()?;
//!
//! // A pod's own resources come first; from anywhere else the name is ambiguous.
//! assert_eq!(Resolver::new(&inventory, "acme").in_pod("blog").resolve(&token)?.id, "id-2");
//! assert!(Resolver::new(&inventory, "acme").in_pod("wiki").resolve(&token).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod conformance;
mod error;
mod inventory;
mod provisions;
mod query;
mod records;
mod resolver;
mod unit;
mod value;
mod view;

pub use error::ResolveError;
pub use inventory::{Entry, Inventory, MemoryInventory};
pub use provisions::Provisions;
pub use query::NotFound;
pub use records::{
    Addresses, Certificate, Instance, Member, Node, Pod, Secret, Subnet, Surroundings, Unit, Vpc,
};
pub use resolver::Resolver;
pub use unit::{ResolvedUnit, Unresolved};
pub use value::Value;
pub use view::View;
