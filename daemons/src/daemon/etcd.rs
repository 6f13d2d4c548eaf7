//! Reaching a cluster's store.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pritunl_api::Identity;
use pritunl_control::{Control, ControlBuilder, EtcdStore, Store, StoreFolder};
use pritunl_node::Membership;

use crate::home::Home;

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Etcd {
    /// The members of the etcd that holds the cluster's state, such as https://10.0.0.1:2379
    #[arg(long, env = "PODS_ETCD", value_name = "URL", value_delimiter = ',', requires = "tls")]
    pub(crate) etcd: Vec<String>,
    /// The folder of etcd's keys that the cluster has to itself
    #[arg(long, env = "PODS_ETCD_PREFIX", value_name = "PREFIX", default_value = "/pods")]
    pub(crate) etcd_prefix: String,
    /// The authority that signed etcd's certificate [default: the cluster's own]
    #[arg(long, env = "PODS_ETCD_CA", value_name = "FILE")]
    pub(crate) etcd_ca: Option<PathBuf>,
    /// The certificate to show etcd [default: the node's own, unless --etcd-ca is given]
    #[arg(long, env = "PODS_ETCD_CERT", value_name = "FILE", requires_all = ["etcd_ca", "etcd_key"])]
    pub(crate) etcd_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "PODS_ETCD_KEY", value_name = "FILE", requires = "etcd_cert")]
    pub(crate) etcd_key: Option<PathBuf>,
}

impl Etcd {
    /// `folder` is the node's, as `pods cluster certify` made it.
    pub(crate) async fn connect(&self, folder: &Path) -> Result<EtcdStore> {
        let read = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let store = EtcdStore::builder(&self.etcd).prefix(&self.etcd_prefix);
        let is_plain = |url: &String| url.trim().to_ascii_lowercase().starts_with("http://");
        let store = if let Some(authority) = &self.etcd_ca {
            let [certificate, key] =
                [&self.etcd_cert, &self.etcd_key].map(|it| it.as_ref().map(read).transpose());
            store.tls(read(authority)?, certificate?.zip(key?))
        } else if self.etcd.iter().all(is_plain) {
            store
        } else {
            let own = Identity::load(folder)?;
            store.tls(own.authority_pem(), Some((own.certificate_pem(), own.key_pem().expose())))
        };
        Ok(store.connect().await?)
    }

    pub(super) async fn control(&self, home: &Home, folder: &Path) -> Result<ControlBuilder> {
        let name = home.path().display();
        ensure!(
            !home.has_store(),
            "{name} has the state of a single host; `pods cluster import` moves it to etcd"
        );
        let (key, store) = (StoreFolder::new(folder).key()?, self.connect(folder).await?);
        if let Some(cluster) = Membership::read(home.path())?.map(|it| it.cluster()) {
            ensure!(
                store.load().await?.revision > 0,
                "{name} belongs to the cluster {cluster}, and etcd has nothing under {}",
                self.etcd_prefix
            );
        }
        Ok(Control::builder(Arc::new(store), key))
    }
}
