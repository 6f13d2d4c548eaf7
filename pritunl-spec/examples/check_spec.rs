//! Prints a unit or a `resources.yaml` as JSON, or says what is wrong with it.
//!
//! `cargo run -p pritunl-spec --example check_spec -- FILE`

use std::error::Error;
use std::io::{Write, stderr, stdout};

use pritunl_spec::{Diagnostic, parse_resources, parse_unit};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: check_spec FILE")?;
    let text = std::fs::read_to_string(&path)?;
    let (content, diagnostics) = if path.to_lowercase().ends_with(".yaml") {
        let file = parse_resources(&text);
        // Names only: serializing a secret shows its value.
        let names = file.declarations.iter().map(|it| format!("+/{}/{}", it.kind(), it.name));
        (names.collect(), file.diagnostics)
    } else {
        let file = parse_unit(&text);
        (serde_json::to_value(file.spec)?, file.diagnostics)
    };

    for diagnostic in &diagnostics {
        let help = diagnostic.help.as_deref().unwrap_or_default();
        writeln!(stderr(), "{path}:{diagnostic}\n  help: {help}")?;
    }
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err("the file has errors".into());
    }
    Ok(writeln!(stdout(), "{content:#}")?)
}
