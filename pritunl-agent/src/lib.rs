//! The phase engine, guest init and host-guest protocol of Pods.
