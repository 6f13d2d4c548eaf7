//! What runtimes need of the Linux host: its processes, cgroups, ids and files.

pub(crate) mod cgroup;
mod consumption;
pub(crate) mod ext4;
pub(crate) mod folder;
pub(crate) mod fork;
pub(crate) mod guest;
pub(crate) mod ids;
pub(crate) mod image;
pub(crate) mod machines;
pub(crate) mod process;
mod program;
pub(crate) mod shares;
pub(crate) mod user_namespace;

pub use program::StaticProgram;
pub use user_namespace::UserNamespace;
