//! Entry points for the fuzz targets. Not part of the API.

mod devices;
mod loader;

pub use devices::{queues, registers, vsock};
pub use loader::loader;
