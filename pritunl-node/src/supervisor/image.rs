//! Gets a guest its image, and says how that is going.

use std::pin::pin;
use std::time::Duration;

use pritunl_control::{Condition, Deployment, Stage};
use tokio::time::{Instant, interval_at};

use super::Supervisor;
use crate::RootImage;
use crate::error::chain;
use crate::health::Health;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

impl Supervisor {
    /// It gives up, though the pull does not, once the guest is no longer wanted.
    pub(super) async fn fetch_image(
        &mut self,
        deployment: &Deployment,
    ) -> Result<Option<RootImage>, String> {
        let Some(image) = deployment.wanted_image.clone() else { return Ok(None) };
        let store = self.services.images.clone().ok_or("this node keeps no images")?;
        let (name, format) = (image.cache_name(), image.source.disk.as_ref().map(|it| it.format));
        let (progress, root) = store.root_of(deployment, image);
        let mut root = pin!(root);
        let mut ticks = interval_at(Instant::now() + PROGRESS_INTERVAL, PROGRESS_INTERVAL);
        while !self.must_stop() {
            tokio::select! {
                root = &mut root => return match root.map_err(|error| chain(&error))? {
                    root if root.disk == format => Ok(Some(root)),
                    _ => Err(format!("image `{name}` is not of its declared `format`")),
                },
                () = self.orders_changed() => {}
                _ = ticks.tick() => {
                    // In tenths, so that a long pull is few writes to the store.
                    let (done, total) = progress.bytes();
                    let tenths = done.saturating_mul(10).checked_div(total);
                    let share = tenths.map(|it| format!(": {}% of {} MB", it.min(10) * 10, total.div_ceil(1_000_000)));
                    let detail = format!("pulling {name}{}", share.unwrap_or_default());
                    self.report(Health::new(Stage::Starting, Condition::Unknown, detail)).await;
                }
            }
        }
        Err("it is no longer wanted".to_owned())
    }
}
