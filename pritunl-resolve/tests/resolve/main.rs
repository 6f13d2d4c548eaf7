//! References and views, through the public API.

mod references;
mod views;

use pritunl_spec::{UnitSpec, parse_unit};

/// A unit whose machine has these keys besides its name and kind.
fn spec(keys: &str) -> UnitSpec {
    let file = parse_unit(&format!("```yaml\nname: web\nkind: instance\ncount: 1\n{keys}\n```\n"));
    file.spec.unwrap_or_else(|| panic!("{:?}", file.diagnostics))
}

fn place(zone: &str, vpc: &str, subnet: &str) -> String {
    format!(
        "zone: +/zone/{zone}\nshape: +/shape/small\nvpc: +/vpc/{vpc}\nsubnet: +/subnet/{subnet}\n\
         image: +/image/linux\n"
    )
}
