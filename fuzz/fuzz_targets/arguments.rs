//! Any text, as an option's value and as a file in an editor.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    pods::fuzzing::arguments(text);
});
