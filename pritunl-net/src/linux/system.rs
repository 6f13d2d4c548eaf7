//! Small dealings with the host: error context and sysctls.

use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

use crate::NetError;

pub(super) trait Context<T> {
    /// Names the step that failed, to follow "cannot".
    fn context(self, action: impl Display) -> Result<T, NetError>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T, NetError> {
        self.map_err(|source| NetError::System {
            action: action.to_string(),
            source: source.into(),
        })
    }
}

/// The network sysctls of the calling thread's namespace.
pub(super) const SYSCTL: &str = "/proc/sys/net";

pub(super) fn sysctl_is_on(name: &str) -> bool {
    fs::read_to_string(Path::new(SYSCTL).join(name)).is_ok_and(|value| value.trim() != "0")
}

pub(super) fn set_sysctl(name: &str, on: bool) -> Result<(), NetError> {
    fs::write(Path::new(SYSCTL).join(name), if on { "1" } else { "0" })
        .context(format_args!("set {SYSCTL}/{name}"))
}

pub(super) fn has_ipv6() -> bool {
    Path::new(SYSCTL).join("ipv6/conf").exists()
}

pub(super) fn forwards_ipv6() -> bool {
    sysctl_is_on("ipv6/conf/all/forwarding")
}

pub(super) fn has_bridge_filter() -> bool {
    Path::new(SYSCTL).join("bridge/bridge-nf-call-iptables").exists()
}
