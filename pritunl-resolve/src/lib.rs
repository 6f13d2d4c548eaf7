#![doc = include_str!("../README.md")]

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
