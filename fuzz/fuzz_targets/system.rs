//! Any bytes, as a file of `/proc`, `/etc` or a kernel, and as a superblock.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pritunl_agent::fuzzing::system(bytes);
    pritunl_net::fuzzing::system(bytes);
    pritunl_node::fuzzing::system(bytes);
});
