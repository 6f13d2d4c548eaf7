use pritunl_api::ClientError;
use pritunl_control::Condition::{self, Failed, Failing, Healthy, Recovering, Unknown};
use pritunl_control::{Report, Stage};

use crate::{Rig, rig};

async fn report(rig: &Rig, conditions: [Condition; 2]) {
    let world = rig.control.world();
    let deployments = rig.ids.iter().map(|id| world.deployment(id.parse().unwrap()).unwrap());
    let reports = deployments.zip(conditions).map(|(it, condition)| {
        let stage = if it.destroying { Stage::Destroyed } else { Stage::Running };
        Report::new(it, stage, condition).with_detail("why")
    });
    rig.control.report(&Vec::from_iter(reports)).await.unwrap();
}

/// Waits for `web/0`, and reports `later` once the wait has seen its first status.
async fn verdict(rig: &Rig, later: Option<[Condition; 2]>) -> String {
    let seen = tokio::sync::Notify::new();
    let mut first = pritunl_api::Outcome::default();
    first.deployments.push(rig.ids[0].clone());
    let (result, ()) = tokio::join!(rig.client.wait(&first, |_| seen.notify_one()), async {
        if let Some(later) = later {
            seen.notified().await;
            report(rig, later).await;
        }
    });
    match result {
        Ok(status) => status.units[0].deployments[0].status.to_string(),
        Err(error @ ClientError::Unhealthy(_)) => error.to_string(),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_wait_ends_as_soon_as_its_result_is_certain() {
    let unhealthy = "web/0 is unhealthy: why";
    for (first, later, expected) in [
        ([Healthy, Failed], None, "healthy"),
        ([Healthy, Unknown], None, "healthy"),
        ([Failed, Unknown], None, unhealthy),
        ([Failing, Healthy], None, unhealthy),
        ([Unknown, Healthy], Some([Failed, Healthy]), unhealthy),
        ([Recovering, Healthy], Some([Healthy, Healthy]), "healthy"),
        ([Failing, Unknown], Some([Healthy, Healthy]), "healthy"),
    ] {
        let rig = rig().await;
        report(&rig, first).await;
        assert_eq!(verdict(&rig, later).await, expected, "{first:?}");
    }
}

#[tokio::test]
async fn a_wait_does_not_take_the_health_from_before_a_request() {
    let rig = rig().await;
    report(&rig, [Failed, Healthy]).await;
    rig.client.retry("web/0").await.unwrap();
    assert_eq!(verdict(&rig, Some([Healthy; 2])).await, "healthy");
    rig.client.reboot("web/0").await.unwrap();
    assert_eq!(verdict(&rig, Some([Failed; 2])).await, "web/0 is unhealthy: why");
    rig.client.destroy("web/0").await.unwrap();
    assert_eq!(verdict(&rig, Some([Unknown, Healthy])).await, "healthy", "only the other is left");
}
