//! Any bytes, as an answer from etcd, QEMU, the daemon, a guest's block or its server.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pritunl_agent::fuzzing::replies(bytes);
    pritunl_api::fuzzing::replies(bytes);
    pritunl_control::fuzzing::replies(bytes);
    pritunl_node::fuzzing::replies(bytes);
});
