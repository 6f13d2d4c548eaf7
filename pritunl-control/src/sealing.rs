//! The key that encrypts the store's secrets, and the file that it is kept in.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use crate::ControlError;
use crate::codec::random;

const NONCE_BYTES: usize = 24;
/// The version of the key file, and a guard against taking some other file for it.
const FILE_HEADER: &[u8] = b"pods sealing key 1\n";

/// The key that secrets and certificates are encrypted with in the store.
///
/// ```
/// use pritunl_control::SealingKey;
///
/// let (folder, key) = (tempfile::tempdir()?, SealingKey::generate()?);
/// let file = folder.path().join("sealing.key");
/// key.save(&file)?;
/// assert!(SealingKey::generate()?.save(&file).is_err());
/// assert_eq!(SealingKey::load(&file)?.fingerprint(), key.fingerprint());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SealingKey([u8; 32]);

impl SealingKey {
    /// A new random key.
    pub fn generate() -> Result<Self, ControlError> {
        random().map(Self)
    }

    /// A key that was kept.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The bytes to keep.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> io::Result<Self> {
        let bytes = fs::read(path)?;
        let key = bytes.strip_prefix(FILE_HEADER).and_then(|key| key.try_into().ok());
        let other = || io::Error::new(io::ErrorKind::InvalidData, "it is not a version 1 key");
        key.map(Self).ok_or_else(other)
    }

    /// Makes a file for its owner only, whole or not at all. It never replaces one.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let folder = std::path::absolute(&path)?.with_file_name("");
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&[FILE_HEADER, &self.0].concat())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        File::open(folder)?.sync_all()
    }

    /// Names the key without giving it away.
    pub fn fingerprint(&self) -> String {
        hex::encode(
            &Sha256::new().chain_update("pods sealing key").chain_update(self.0).finalize()[..8],
        )
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0.into())
    }

    pub(crate) fn seal(&self, name: &str, plain: &[u8]) -> Result<Vec<u8>, ControlError> {
        let nonce = random::<NONCE_BYTES>()?;
        let payload = Payload { msg: plain, aad: name.as_bytes() };
        let sealed = self.cipher().encrypt(&XNonce::from(nonce), payload);
        Ok([&nonce[..], &sealed.map_err(|_| ControlError::Unwritable(name.to_owned()))?].concat())
    }

    pub(crate) fn open(&self, name: &str, stored: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = stored.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload { msg: sealed, aad: name.as_bytes() };
        self.cipher().decrypt(&XNonce::from(*nonce), payload).ok()
    }
}

impl fmt::Debug for SealingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SealingKey(..)")
    }
}
