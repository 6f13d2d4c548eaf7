//! One process of a daemon, wired as `podsd` is, which can die between any two steps.

use std::sync::{Arc, Mutex};

use pritunl_control::{Control, ControlError, MemoryStore, SealingKey};
use pritunl_node::{DiskStore, Node};
use tokio::sync::watch;

use crate::fate::lock;
use crate::host::{Host, Hypervisor};
use crate::line::Line;

pub(crate) fn sealing_key() -> SealingKey {
    SealingKey::from_bytes([7; 32])
}

pub(crate) struct Life {
    pub(crate) host: Arc<Host>,
    /// Once it has started.
    pub(crate) control: Mutex<Option<Control>>,
    /// How many more steps it takes, if it is doomed.
    steps_left: watch::Sender<Option<u32>>,
}

impl Life {
    pub(crate) fn begin(host: &Arc<Host>, store: &Arc<MemoryStore>) -> Arc<Self> {
        let (control, steps_left) = Default::default();
        let life = Arc::new(Self { host: Arc::clone(host), control, steps_left });
        let (own, store) = (Arc::clone(&life), Arc::clone(store));
        tokio::spawn(async move {
            let why = tokio::select! {
                biased;
                () = own.death() => "it was killed".to_owned(),
                Err(error) = own.serve(store) => error.to_string(),
            };
            own.doom(0);
            lock(&own.control).take();
            own.host.fate.tell(format_args!("{}: the daemon ends: {why}", own.host.name));
        });
        life
    }

    async fn serve(
        self: &Arc<Self>,
        store: Arc<MemoryStore>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let host = &self.host;
        let control =
            Control::builder(Arc::new(Line { life: Arc::clone(self), store }), sealing_key())
                .clock(Arc::clone(host) as _)
                .seed(host.fate.roll(0..u32::MAX).into())
                .open()
                .await?;
        let runtime = Arc::new(Hypervisor(Arc::clone(self)));
        let node = Node::builder(
            control.clone(),
            runtime,
            Arc::clone(&host.network) as _,
            host.folder.join("logs"),
        )
        .name(host.name)
        .disks(DiskStore::new(host.folder.join("disks")))
        .start()
        .await?;
        host.fate.tell(format_args!("{}: the daemon has started", host.name));
        *lock(&self.control) = Some(control.clone());
        let error: ControlError = tokio::select! {
            error = control.follow() => panic!("following the store failed: {error}"),
            error = control.participate(node.id()) => error,
        };
        node.shut_down().await?;
        Err(error.into())
    }

    /// Kills it after that many more calls and answers.
    pub(crate) fn doom(&self, steps: u32) {
        self.steps_left.send_modify(|left| *left = Some(left.unwrap_or(steps).min(steps)));
    }

    pub(crate) fn is_dead(&self) -> bool {
        *self.steps_left.borrow() == Some(0)
    }

    pub(crate) fn is_doomed(&self) -> bool {
        self.steps_left.borrow().is_some()
    }

    pub(crate) async fn death(&self) {
        let _ = self.steps_left.subscribe().wait_for(|left| *left == Some(0)).await;
    }

    /// Stands before and after each effect on the world. Nothing of a dead process gets past it.
    pub(crate) async fn step(&self) {
        self.steps_left.send_if_modified(|left| {
            *left = left.map(|it| it.saturating_sub(1));
            *left == Some(0)
        });
        if self.is_dead() {
            std::future::pending::<()>().await;
        }
    }
}
