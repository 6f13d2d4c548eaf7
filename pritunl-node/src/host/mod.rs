//! What runtimes need of the Linux host: its processes, cgroups, ids and files.

mod agent_binary;
pub(crate) mod cgroup;
pub(crate) mod files;
pub(crate) mod process;
pub(crate) mod user_namespace;

pub use agent_binary::AgentBinary;
pub use user_namespace::UserNamespace;
