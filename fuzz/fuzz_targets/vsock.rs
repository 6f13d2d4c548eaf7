//! Any packets from the guest, while the host does anything with its sockets.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pritunl_vmm::fuzzing::vsock(bytes));
