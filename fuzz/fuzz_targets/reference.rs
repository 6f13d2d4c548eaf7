//! Any text that parses as a reference, a query, an image's name or a plan's statement is
//! written back the same.

#![no_main]

use pritunl_spec::{Query, Reference, RegistryImage, Statement};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(reference) = text.parse::<Reference>() {
        assert_eq!(reference.to_string(), text);
    }
    if let Ok(statement) = text.parse::<Statement>() {
        assert_eq!(statement.to_string().parse(), Ok(statement));
    }
    if let Ok(image) = text.parse::<RegistryImage>() {
        assert_eq!(image.to_string().parse(), Ok(image));
    }
    if let Ok(query) = text.parse::<Query>() {
        let written = query.to_string();
        assert_eq!(written.strip_prefix('+'), Some(text.strip_prefix('+').unwrap_or(text)));
        assert_eq!(written.parse(), Ok(query));
    }
});
