//! Any file, offered as a kernel.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pritunl_vmm::fuzzing::loader(bytes));
