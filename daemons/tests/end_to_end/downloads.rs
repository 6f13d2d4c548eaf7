//! Disk images from a web server, which `qemu-img` made.

use std::process::Command;

use crate::images::{cached, start_daemon, unit_on};
use crate::lab::{Lab, Running, host};

/// Serves the working folder, but only half of a file that is asked for with `?cut`.
const SERVER: &str = r#"
import http.server
class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        output.write(source.read(999 if self.path.endswith("?cut") else -1))
    def log_message(self, *_): pass
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
"#;

const FILES: &str = r"
    truncate -s 510 a.raw; printf '\125\252' >> a.raw; truncate -s 64M a.raw
    qemu-img convert -f raw -O qcow2 a.raw a-latest.qcow2; qemu-img create -q -f qcow2 a-2601.qcow2 1G
    qemu-img create -q -f qcow2 -F raw -b a.raw backed.qcow2
    qemu-img create -q -f qcow2 -o data_file=data.raw split.qcow2 1M
    xz -0 -k a.raw; for n in 1 2 3 4 5 6; do cat a.raw.xz; done > bomb.xz
    sha512sum *.* > SUMS; sha256sum a-latest.qcow2";

#[test]
fn a_disk_is_fetched_by_tag_and_checked_and_a_bad_one_leaves_nothing() {
    let Some(lab) = Lab::as_root() else { return };
    let folder = lab.write("site/index", "").with_file_name("");
    let sum = host(&format!("cd {}; {FILES}", folder.display()))[..64].to_owned();
    let mut server =
        Running::start(Command::new("python3").args(["-c", SERVER]).current_dir(folder));
    server.read_until("listening");
    start_daemon(&lab);
    let site = "http://127.0.0.1:8000";
    let pull = |(file, format): (&str, &str), checksum: &str, tag: &str| {
        let keys = format!("url: {site}/{file}\nformat: {format}\nchecksum: {checksum}");
        lab.write("pod/resources.yaml", format!("kind: image\nname: vendor\n{keys}"));
        lab.pods("apply pod").ok();
        lab.pods(&format!("image pull vendor{tag}"))
    };
    let (list, digest) = (format!("{site}/SUMS"), format!("SHA256:{}", sum.to_uppercase()));

    for (disk, checksum, expected) in [
        (("a-2601.qcow2", "qcow2"), &digest, "its checksum is"),
        (("a-latest.qcow2?cut", "qcow2"), &digest, "cut short"),
        (("index", "raw"), &list, "no SHA-256 or SHA-512 of index"),
        (("absent", "raw"), &digest, "404"),
        (("backed.qcow2", "qcow2"), &list, "names a backing file"),
        (("split.qcow2", "qcow2"), &list, "names a data file"),
        (("a-latest.qcow2", "raw"), &list, "declared `raw`"),
        (("a.raw", "qcow2"), &list, "not a qcow2 file"),
        (("bomb.xz", "raw"), &list, "100 times"),
    ] {
        pull(disk, checksum, "").fails(&[expected]);
    }
    lab.pods("image import mine site/backed.qcow2 --format qcow2").fails(&["backing file"]);
    assert_eq!(cached(&lab), 0);

    let said = pull(("a-{tag}.qcow2", "qcow2"), &digest, "").ok();
    assert_eq!(said, format!("{site}/a-latest.qcow2 is sha256:{sum}\n"));
    pull(("a-{tag}.qcow2", "qcow2"), &list, ":2601").ok();
    pull(("a.raw.xz", "raw"), &list, "").ok();
    let images = lab.json("image list")["images"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(images.iter().map(|it| &it["bytes"])), [1 << 30, 64 << 20, 64 << 20]);

    lab.pods(&format!("image rm {site}/a-2601.qcow2")).ok();
    assert_eq!(cached(&lab), 2);
    pull(("a.raw", "raw\nregistry: 127.0.0.1:8000/absent"), &list, " --disk").ok();

    // It is refused before it has all been sent.
    lab.pods("image import vendor site/a.raw --format raw").fails(&["choose another name"]);
    unit_on(&lab, "pod/app", "vendor:2601", "vnc: true\n", "");
    lab.pods("apply pod").fails(&["has no `{tag}`"]);
}
