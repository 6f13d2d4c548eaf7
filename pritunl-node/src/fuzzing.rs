//! Entry points for the fuzz targets. Not part of the API.

use std::path::Path;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use crate::host::image::etc;
use crate::host::{cgroup, ids, process, user_namespace};
use crate::microvm::kernel::{self, Drivers};
use crate::microvm::kernel_build;
use crate::qemu::qmp::Qmp;

/// Any file, imported as an image of each format. Nothing may come to lie outside the cache.
pub fn image(bytes: &[u8]) {
    crate::images::fuzzing::image(bytes);
    crate::host::guest::last_words(&String::from_utf8_lossy(bytes));
}

/// Any bytes, as a file of the host's `/proc` or `/etc`, or one that describes a kernel.
pub fn system(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    process::numbers_in(bytes);
    assert_eq!(process::numbers_in(&[b"1 (", bytes, b") S 7\n"].concat())[4..], [7]);
    for controller in ["", "cpu"] {
        let own = cgroup::own_folder(Path::new("/tree"), &text, controller);
        assert!(own.is_none_or(|it| it.starts_with("/tree")));
    }
    ids::mapped_from_zero(&text);
    user_namespace::largest_range(&text, &["me".to_owned()]);
    assert!(etc::system_entries(&text, 7).all(|it| it.len() == 7));
    etc::has_login(bytes);

    let (first, second) = text.split_once('\0').unwrap_or((&text, &text));
    drop(kernel::load_order(first, second, &Drivers { needed: &[], cure: "" }, None));
    assert!(kernel_build::overruled(first, second).iter().all(|it| first.contains(it)));
    kernel_build::tarball_version(Path::new(first));
}

/// Any bytes, as all that QEMU says before it hangs up.
pub fn replies(bytes: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let saying = async { drop((theirs.write_all(bytes).await, theirs.shutdown().await)) };
        let hearing = async {
            match Qmp::greet(ours).await {
                Ok(mut qmp) => while qmp.next().await.is_ok() {},
                Err(error) => assert!(!error.to_string().contains(char::is_control)),
            }
        };
        tokio::join!(saying, hearing);
    });
}

/// Any bytes, as a deployment's logs.
pub fn files(bytes: &[u8]) {
    crate::logs::fuzzing::segments(bytes);
}
