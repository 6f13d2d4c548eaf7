//! Any use of any device's queues.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pritunl_vmm::fuzzing::queues(bytes));
