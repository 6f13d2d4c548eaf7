//! `pods cluster`.

mod trial;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use pritunl_api::Authority;
use pritunl_control::{SealingKey, Store, StoreFolder};
use pritunl_node::Membership;

use super::Context;
use super::output::tell;
use crate::daemon::etcd::Etcd;
use crate::home::Home;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Cluster {
    /// Make a cluster's authority and sealing key; the key is this host's, if it has one
    Init {
        /// A new folder, to be kept safe
        folder: PathBuf,
    },
    /// Make FOLDER/NAME, with a node's `--tls` files, or those of a member of etcd
    Certify {
        /// The folder of `pods cluster init`
        folder: PathBuf,
        name: String,
        /// The addresses that it is reached at
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<IpAddr>,
    },
    /// Move this host's state into an empty etcd; no daemon may be running
    #[command(mut_arg("etcd", |it| it.required(true)))]
    Import {
        /// This node's folder, from `pods cluster certify`
        #[arg(long, env = "PODS_TLS", value_name = "FOLDER")]
        tls: PathBuf,
        #[command(flatten)]
        etcd: Etcd,
    },
    /// Start a trial cluster in network namespaces of this host, or whatever of it has stopped
    Up(Box<trial::Up>),
    /// Stop the trial cluster and its guests; its state stays
    Down,
}

impl Cluster {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        context.require_local("cluster")?;
        match self {
            Self::Init { folder } => init(&folder, &context.home).map(|()| {
                tell(format_args!(
                    "Next, `pods cluster certify {} NAME ADDRESS`.",
                    folder.display()
                ));
            }),
            Self::Certify { folder, name, addresses } => {
                let made = certify(&folder, &name, &addresses)?;
                tell(format_args!("Copy {} to `{name}`, for its `--tls`.", made.display()));
                tell("If that is a member of etcd, copy only ca.pem, node.pem and node.key.");
                Ok(())
            }
            Self::Import { tls, etcd } => import(&context.home, &tls, &etcd).await,
            Self::Up(up) => up.run(context).await,
            Self::Down => trial::down(context).await,
        }
    }
}

fn init(folder: &Path, home: &Home) -> Result<()> {
    let (keys, own) = (StoreFolder::new(folder), home.store());
    ensure!(!keys.key_file().exists(), "{} has a sealing key already", folder.display());
    let key = if own.key_file().exists() { own.key()? } else { SealingKey::generate()? };
    Authority::generate()?.save(folder)?;
    Ok(keys.save_key(&key)?)
}

fn certify(folder: &Path, name: &str, addresses: &[IpAddr]) -> Result<PathBuf> {
    let (authority, key) = (Authority::load(folder)?, StoreFolder::new(folder).key()?);
    let (identity, own) = (authority.issue(name, addresses)?, folder.join(name));
    ensure!(!own.exists(), "{} exists; remove it to make another", own.display());
    identity.save(&own)?;
    StoreFolder::new(&own).save_key(&key)?;
    Ok(own)
}

async fn import(home: &Home, folder: &Path, etcd: &Etcd) -> Result<()> {
    ensure!(home.has_store(), "{} has no state to move", home.path().display());
    let _lock = home.lock()?;
    let control = home.control()?.open().await?;
    let (key, store) = (StoreFolder::new(folder).key()?, etcd.connect(folder).await?);
    ensure!(
        store.load().await?.revision == 0,
        "etcd already has a cluster under {}",
        etcd.etcd_prefix
    );
    let restored = control.backup().await?.restore(&store, &key).await;
    restored.context("cannot move the state; run `pods cluster init` on this host, for its key")?;

    let (world, retired) = (control.world(), home.store().retire()?);
    // A cluster's backup has nodes too, but they are elsewhere.
    let own = world.nodes().find(|it| it.offer.identity.is_none());
    own.map(|it| Membership::join(home.path(), &world, Some(&it.offer.name))).transpose()?;
    tell(format_args!("Moved the state to etcd, and kept the old store as {}.", retired.display()));
    tell("Start podsd with `--etcd`, `--listen` and `--tls` from now on.");
    Ok(())
}
