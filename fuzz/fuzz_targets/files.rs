//! Any bytes, as logs, the audit trail, PEM and what a secret holds.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pritunl_api::fuzzing::files(bytes);
    pritunl_control::fuzzing::files(bytes);
    pritunl_node::fuzzing::files(bytes);
});
