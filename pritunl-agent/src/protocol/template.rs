//! How a virtual machine becomes a template, and each of its clones a machine of its own.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The kernel parameter that makes a virtual machine a template, whatever its value.
///
/// Its init closes the host's first connection once it is ready to be saved. On the next, a clone
/// reads an [`Individuality`] as a line of JSON, and answers with an empty line when it has taken
/// that on. From then on it is as a guest that has just booted.
pub const TEMPLATE: &str = "PODS_TEMPLATE";

/// What sets a clone apart before anything runs in it.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Individuality {
    /// For its kernel's random numbers.
    pub seed: [u8; 32],
    /// The hardware address of `eth0`.
    pub mac: [u8; 6],
}

impl Individuality {
    /// One from its parts.
    pub fn new(seed: [u8; 32], mac: [u8; 6]) -> Self {
        Self { seed, mac }
    }
}

impl fmt::Debug for Individuality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Individuality").field("mac", &self.mac).finish_non_exhaustive()
    }
}
