//! Any writes to a device's registers.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pritunl_vmm::fuzzing::registers(bytes));
