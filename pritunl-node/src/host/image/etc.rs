//! The guest's `/etc`: what the programs in `/usr` need, and nothing of the host's own affairs.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Tree;

/// Copied from the host's `/etc`, as far as every user may read them.
const COPIED: &str = "alternatives ld.so.cache ld.so.conf ld.so.conf.d \
    os-release debian_version services protocols rpc mime.types terminfo shells \
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates ca-certificates.conf crypto-policies \
    pki/ca-trust pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf \
    pam.d security login.defs adduser.conf default/useradd debconf.conf dpkg \
    apt/apt.conf.d apt/keyrings apt/preferences.d apt/sources.list apt/sources.list.d \
    apt/trusted.gpg apt/trusted.gpg.d";

const GENERATED: [(&str, &str); 5] = [
    ("hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"),
    ("nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n"),
    (
        "profile",
        "for file in /etc/profile.d/*.sh; do [ -r \"$file\" ] && . \"$file\"; done\ntrue\n",
    ),
    ("fstab", ""),
    ("timezone", "Etc/UTC\n"),
];

/// The ids below this, and `nobody`, belong to packages rather than to people.
const FIRST_PERSON: u32 = 1000;
const NOBODY: u32 = 65_534;

/// When each source last changed. Installing a package changes at least one.
pub(super) fn last_changes() -> Vec<Option<SystemTime>> {
    let sources = COPIED.split_whitespace().chain(["passwd", "group"]).map(host_path);
    sources.map(|path| fs::metadata(path).and_then(|it| it.modified()).ok()).collect()
}

fn host_path(name: impl AsRef<Path>) -> PathBuf {
    Path::new("/etc").join(name)
}

pub(super) fn generate(tree: &Tree<'_>) -> io::Result<()> {
    for name in COPIED.split_whitespace() {
        copy(tree, Path::new(name))?;
    }
    for (name, content) in GENERATED {
        tree.file(format!("etc/{name}"), content, 0o644)?;
    }
    tree.folder("etc/profile.d")?;
    tree.link("etc/mtab", "../proc/self/mounts")?;

    let host_file =
        |name| fs::read(host_path(name)).map(|it| String::from_utf8_lossy(&it).into_owned());
    let (users, groups) = (host_file("passwd")?, host_file("group")?);
    let users = || system_entries(&users, 7);
    let passwd =
        users().map(|it| format!("{0}:x:{1}:{2}:{0}:{3}:{4}\n", it[0], it[2], it[3], it[5], it[6]));
    tree.file("etc/passwd", String::from_iter(passwd), 0o644)?;
    let shadow = users().map(|user| format!("{}:*:::::::\n", user[0]));
    tree.file("etc/shadow", String::from_iter(shadow), 0o644)?;
    let group = system_entries(&groups, 4).map(|group| format!("{}:x:{}:\n", group[0], group[2]));
    tree.file("etc/group", String::from_iter(group), 0o644)
}

/// The fields of each line of `passwd` or `group` whose id is a package's.
pub(crate) fn system_entries(text: &str, fields: usize) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split(':').collect::<Vec<_>>()).filter(move |entry| {
        entry.len() == fields
            && entry[2].parse().is_ok_and(|id: u32| id < FIRST_PERSON || id == NOBODY)
    })
}

fn copy(tree: &Tree<'_>, name: &Path) -> io::Result<()> {
    let (source, target) = (host_path(name), Path::new("etc").join(name));
    let Ok(metadata) = source.symlink_metadata() else { return Ok(()) };
    let mode = metadata.permissions().mode() & 0o755;
    if mode & 0o004 == 0 {
        Ok(())
    } else if metadata.is_symlink() {
        tree.link(target, source.read_link()?)
    } else if metadata.is_dir() {
        tree.folder(target)?;
        source.read_dir()?.try_for_each(|entry| copy(tree, &name.join(entry?.file_name())))
    } else if metadata.is_file() {
        let content = fs::read(source)?;
        let private = name.starts_with("apt") && has_login(&content);
        if private { Ok(()) } else { tree.file(target, content, mode) }
    } else {
        Ok(())
    }
}

/// Whether the text has an address such as `https://user:password@host/`.
pub(crate) fn has_login(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    let mut addresses = text.split("://").skip(1);
    addresses.any(|rest| rest.split(['/', ' ', '\n']).next().is_some_and(|it| it.contains('@')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_are_left_out() {
        let passwd = "root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/home/ada:/bin/sh\n\
            nobody:x:65534:65534::/:/bin/false\n+::\n";
        let names: Vec<_> = system_entries(passwd, 7).map(|entry| entry[0]).collect();
        assert_eq!(names, ["root", "nobody"]);
    }

    #[test]
    fn a_source_with_a_login_is_recognised() {
        assert!(has_login(b"deb https://me:word@packages.example/ stable main"));
        assert!(!has_login(b"# me@example.org\ndeb https://packages.example/a@b stable main"));
    }
}
