//! Makes the Linux kernel match a wanted guest network.
